package session_test

import (
	"context"
	"fmt"
	"testing/fstest"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/session"
)

const square = `
	node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
	node { name: "y" op: "Square" input: "x" attr { key: "T" value { type: DT_FLOAT } } }`

func Example() {
	g, err := session.Load(fstest.MapFS{"graph.pbtxt": {Data: []byte(square)}}, "graph.pbtxt")
	if err != nil {
		panic(err)
	}
	out, err := session.New(g).Run(context.Background(), runnel.Named{"x:0": runnel.Scalar[float32](3)}, []string{"y:0"})
	fmt.Println(out, err)
	// Output: [9] <nil>
}

func ExampleGraph_Gradients() {
	g := session.NewGraph()
	_, _ = g.Import([]byte(square))
	_, _ = g.Add(session.Def{Name: "z", Op: "Mul", Inputs: []string{"y", "x"}})
	first, _ := g.Gradients([]string{"z"}, []string{"x"})
	second, _ := g.Gradients(first, []string{"x"})
	feeds := runnel.Named{"x": runnel.Scalar[float32](2)}
	fmt.Println(session.New(g).Run(context.Background(), feeds, []string{"z", first[0], second[0]}))
	// Output: [8 12 12] <nil>
}
