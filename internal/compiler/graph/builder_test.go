package graph_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/op"
)

func TestBuilderFoldsOnlySmallConstants(t *testing.T) {
	b := graph.NewBuilder("f")
	b.MaxFolded = 4
	x := b.AddInput("x", dense.Float32, op.Dims(2, 3))
	doubled := b.Op("Mul", b.Op("Shape", x), b.Int32(2))
	g, err := b.Finish(doubled, b.Op("Fill", doubled, b.Number(1, dense.Float32)), b.OpWith("RandomUniform",
		op.Attrs{"dtype": dense.Float32}, b.Int64s(1)))
	if err != nil {
		t.Fatal(err)
	}
	if value, ok := doubled.Value(); !ok || !slices.Equal(value.Ints(), []int{4, 6}) {
		t.Errorf("the doubled shape is %v", doubled.Fact())
	}
	if got := graphtest.Count(g); !maps.Equal(got, map[string]int{"Fill": 1, "RandomUniform": 1}) {
		t.Errorf("the ops are %v", got)
	}
}

func TestBuilderKeepsWhatWrites(t *testing.T) {
	body := func(name string, write bool) *graph.Graph {
		b := graph.NewBuilder(name)
		v := b.Op("Identity", b.AddInput("v", dense.Resource, op.Dims()))
		value := b.OpWith("ReadVariableOp", op.Attrs{"dtype": dense.Float32}, v)
		if b.Op("Shape", v); write {
			b.Node("AssignAddVariableOp", nil, v, value)
		}
		return op.Must(b.Finish())
	}
	b := graph.NewBuilder("f")
	v := b.OpWith("VarHandleOp", op.Attrs{"dtype": dense.Float32, "shape": op.Dims()})
	b.Control("StatefulPartitionedCall", []*graph.Graph{body("reads", false)}, v)
	branch := b.Control("If", []*graph.Graph{body("then", false), body("else", true)}, b.Const(dense.Scalar(true)), v)
	b.Node("NoOp", nil)
	want := map[string]int{"VarHandleOp": 1, "If": 1, "Identity": 1, "ReadVariableOp": 1, "AssignAddVariableOp": 1}
	if got := graphtest.Count(op.Must(b.Finish())); !maps.Equal(got, want) {
		t.Errorf("the ops are %v, want %v", got, want)
	}
	if got := branch.Callees(); len(got) != 2 || got[0].Name != "then" || got[1].Name != "else" {
		t.Errorf("the callees are %v", got)
	}
}

func TestBuilderReportsItsFirstError(t *testing.T) {
	empty := func(name string) *graph.Graph { return &graph.Graph{Name: name} }
	for want, fail := range map[string]func(*graph.Builder, graph.Edge){
		`no op named "Mystery"`: func(b *graph.Builder, x graph.Edge) { b.Op("Mystery", x) },
		`Reshape (node "layer"`: func(b *graph.Builder, x graph.Edge) { b.Reshape(x, 5) },
		"NoOp has no output":    func(b *graph.Builder, _ graph.Edge) { b.Op("NoOp") },
		"cannot be a string":    func(b *graph.Builder, _ graph.Edge) { b.Number(1, dense.String) },
		`"g" takes []`: func(b *graph.Builder, x graph.Edge) {
			b.Control("PartitionedCall", []*graph.Graph{empty("g")}, x)
		},
		"cannot run 2 functions": func(b *graph.Builder, _ graph.Edge) {
			b.Control("PartitionedCall", []*graph.Graph{empty("g"), empty("h")})
		},
	} {
		b := graph.NewBuilder("f")
		b.Label = "layer"
		x := b.AddInput("x", dense.Float32, op.Dims(2, 3))
		fail(b, x)
		later := b.Node("Split", op.Attrs{"num_split": 3}, x, x)
		if _, err := b.Finish(b.Op("Neg", later.Out(2))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %s", err, want)
		}
	}
}

func TestCalleesFollowFromTheSignature(t *testing.T) {
	n := op.Must(op.Bind("MapDefun", op.Attrs{
		"f": op.Func{Name: "each"}, "output_types": []dense.DType{dense.Float32}, "output_shapes": []op.Shape{{}},
		"Targuments": []dense.DType{dense.Float32},
	}, []dense.DType{dense.Float32}))
	renamed := n.WithCallees([]op.Func{{Name: "other"}})
	if got := slices.Concat(n.Callees(), renamed.Callees()); len(got) != 2 || got[0].Name != "each" || got[1].Name != "other" {
		t.Errorf("the callees are %v", got)
	}
}
