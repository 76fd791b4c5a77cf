// Package graphtest builds graphs for tests.
package graphtest

import (
	"fmt"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	_ "github.com/runnel-ml/runnel/internal/kernels" // graphs may use any op
	"github.com/runnel-ml/runnel/internal/op"
)

// Builder adds nodes to a graph, and fails the test on an error.
type Builder struct {
	*graph.Builder
	Library graph.Bodies
	t       testing.TB
}

// New returns a builder of an empty graph with an empty library.
func New(t testing.TB) *Builder {
	return &Builder{Builder: graph.NewBuilder("main"), Library: graph.Bodies{}, t: t}
}

// Input adds an argument. Dimensions may be op.Unknown.
func (b *Builder) Input(dtype dense.DType, dims ...int) graph.Edge {
	return b.AddInput(fmt.Sprint("arg", len(b.Inputs)), dtype, op.Dims(dims...))
}

// Edge turns an operand into an edge. It is an edge, a tensor, a float64 for a float32, or an int or []int for int32.
func (b *Builder) Edge(operand any) graph.Edge {
	switch v := operand.(type) {
	case float64:
		return b.Edge(dense.Scalar(float32(v)))
	case int:
		return b.Edge(dense.Scalar(int32(v)))
	case []int:
		return b.Edge(dense.OfInts(dense.Int32, v))
	case dense.Tensor:
		return b.AddConst("const", v)
	}
	return operand.(graph.Edge)
}

// Node adds an op. Its arguments are operands, and optionally op.Attrs.
func (b *Builder) Node(name string, args ...any) *graph.Node {
	b.t.Helper()
	var attrs op.Attrs
	var in []graph.Edge
	for _, arg := range args {
		if a, ok := arg.(op.Attrs); ok {
			attrs = a
		} else {
			in = append(in, b.Edge(arg))
		}
	}
	b.Label = fmt.Sprint(name, "_", len(b.Nodes))
	n := b.Builder.Node(name, attrs, in...)
	if err := b.Err(); err != nil {
		b.t.Fatal(err)
	}
	return n
}

// Op is Node for an op with one output.
func (b *Builder) Op(name string, args ...any) graph.Edge {
	b.t.Helper()
	return b.Node(name, args...).Out(0)
}

// Define adds a function to the library, which takes arguments of the dtypes of like and of any shape.
func (b *Builder) Define(name string, like []graph.Edge, body func(b *Builder, args []graph.Edge) []graph.Edge) op.Func {
	inner := &Builder{Builder: graph.NewBuilder(name), Library: b.Library, t: b.t}
	args := make([]graph.Edge, len(like))
	for i, e := range like {
		args[i] = inner.AddInput(fmt.Sprint("arg", i), e.DType(), op.Shape{})
	}
	inner.Outputs = body(inner, args)
	b.Library[name] = inner.Graph
	return op.Func{Name: name}
}

// Body builds the outputs of a function from its arguments.
type Body = func(b *Builder, args []graph.Edge) []graph.Edge

func (b *Builder) fresh(like []graph.Edge, body Body) op.Func {
	name := fmt.Sprint("f", len(b.Library))
	b.Library[name] = nil // so that a nested function gets another name
	return b.Define(name, like, body)
}

// Apply adds an op whose inputs are a list of edges.
func (b *Builder) Apply(name string, attrs op.Attrs, in ...graph.Edge) []graph.Edge {
	b.t.Helper()
	args := []any{attrs}
	for _, e := range in {
		args = append(args, e)
	}
	return b.Node(name, args...).Outs()
}

// Call adds a call of body.
func (b *Builder) Call(body Body, args ...graph.Edge) []graph.Edge {
	f := b.fresh(args, body)
	return b.Apply("StatefulPartitionedCall", op.Attrs{"f": f, "Tout": graph.Types(b.Library[f.Name].Outputs)}, args...)
}

// If adds a branch.
func (b *Builder) If(condition graph.Edge, then, otherwise Body, args ...graph.Edge) []graph.Edge {
	f, g := b.fresh(args, then), b.fresh(args, otherwise)
	attrs := op.Attrs{"then_branch": f, "else_branch": g, "Tout": graph.Types(b.Library[f.Name].Outputs)}
	return b.Apply("If", attrs, append([]graph.Edge{condition}, args...)...)
}

// Repeat adds a loop that runs body a number of times. The body's first argument is the counter, which it does not
// return.
func (b *Builder) Repeat(times any, body Body, state ...graph.Edge) []graph.Edge {
	state = append([]graph.Edge{b.Edge(times), b.Edge(0)}, state...)
	condition := b.fresh(state, func(b *Builder, s []graph.Edge) []graph.Edge {
		return []graph.Edge{b.Op("Less", s[1], s[0])}
	})
	step := b.fresh(state, func(b *Builder, s []graph.Edge) []graph.Edge {
		return append([]graph.Edge{b.Op("Identity", s[0]), b.Op("AddV2", s[1], 1)}, body(b, s[1:])...)
	})
	return b.Apply("While", op.Attrs{"cond": condition, "body": step}, state...)[2:]
}

// Variable adds the handle of a named variable of env, which it sets to value.
func (b *Builder) Variable(env *op.Env, name string, value dense.Tensor) (graph.Edge, *op.Variable) {
	b.t.Helper()
	n := b.Node("VarHandleOp", op.Attrs{"shared_name": name, "dtype": value.DType(), "shape": value.Shape()})
	v := op.Must(op.VariableOf(op.Must(n.Eval(env, nil))[0]))
	if err := v.Assign(nil, value); err != nil {
		b.t.Fatal(err)
	}
	return n.Out(0), v
}

// Read adds a read of a float32 variable.
func (b *Builder) Read(handle graph.Edge) graph.Edge {
	return b.Op("ReadVariableOp", handle, op.Attrs{"dtype": dense.Float32})
}

// Count returns how many nodes of each op other than Const and Placeholder are in g and its bodies.
func Count(g *graph.Graph) map[string]int {
	counts := map[string]int{}
	g.Walk(func(g *graph.Graph) {
		for _, n := range g.Nodes {
			if !n.Is("Const", "Placeholder") {
				counts[n.Op]++
			}
		}
	})
	return counts
}
