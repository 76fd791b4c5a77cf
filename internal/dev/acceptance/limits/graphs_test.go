//go:build linux && !race

package limits

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/session"
)

type (
	builder = *graphtest.Builder
	edge    = graph.Edge
	edges   = []graph.Edge
)

// model is a GraphDef that takes a float32 matrix of width columns, and gives one tensor.
type model struct {
	def []byte
	cut graphdef.Cut
}

const width = 8

func export(t testing.TB, body func(b builder, x edge) edge) model {
	b := graphtest.New(t)
	b.Outputs = edges{body(b, b.Input(dense.Float32, op.Unknown, width))}
	def, cut, err := graphdef.Export(b.Graph, b.Library)
	if err != nil {
		t.Fatal(err)
	}
	return model{op.Must(proto.Marshal(def)), cut}
}

// load returns a function that runs the model.
func (m model) load(t testing.TB) (run func() error, err error) {
	g := session.NewGraph()
	_, err = g.Import(m.def)
	s, feeds := session.New(g), runnel.Named{m.cut.Feeds[0]: runnel.Zeros(runnel.Float32, 1, width)}
	return func() error {
		_, err := s.Run(t.Context(), feeds, m.cut.Fetches)
		return err
	}, err
}

func call(b builder, name string, args ...edge) edge {
	attrs := op.Attrs{"f": op.Func{Name: name}, "Tout": []dense.DType{dense.Float32}}
	return b.Apply("PartitionedCall", attrs, args...)[0]
}

// nested defines depth functions, of which each calls the next one a number of times, and calls the first.
func nested(b builder, x edge, depth, calls int) edge {
	for level := range depth {
		b.Define(fmt.Sprint("level", level), edges{x}, func(b builder, a edges) edges {
			y := b.Op("Sin", a[0])
			for i := 0; i < calls && level > 0; i++ {
				y = call(b, fmt.Sprint("level", level-1), y)
			}
			return edges{y}
		})
	}
	return call(b, fmt.Sprint("level", depth-1), x)
}

// chainSlope returns the gradient of a chain of n ops.
func chainSlope(n int) func(*runnel.Scope, *runnel.Tensor) *runnel.Tensor {
	return func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		_, dx := runnel.Grad(s, []*runnel.Tensor{x}, func(s *runnel.Scope) *runnel.Tensor {
			y := x
			for range n {
				y = ops.Sin(s, y)
			}
			return y
		})
		return dx[0]
	}
}

// recursive calls a function that calls itself a number of times, until it is depth deep.
func recursive(b builder, x edge, depth, calls int) edge {
	n := b.Edge(depth)
	b.Define("again", edges{x, n}, func(b builder, a edges) edges {
		return b.If(a[1], func(b builder, a edges) edges {
			y := b.Op("Sin", a[0])
			for range calls {
				y = call(b, "again", y, b.Op("Sub", a[1], 1))
			}
			return edges{y}
		}, func(_ builder, a edges) edges { return a[:1] }, a...)
	})
	return call(b, "again", x, n)
}
