// Package rewrite has the passes over graphs that only matter with several devices.
package rewrite

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// builder appends nodes to a graph. It fails by unwinding to rewrite.
type builder struct{ g *graph.Graph }

func (b builder) emit(device, name string, attrs op.Attrs, in ...graph.Edge) *graph.Node {
	n := op.Must(b.g.Add(name, name, attrs, in...))
	n.Device = device
	return n
}

func (b builder) constant(t dense.Tensor) graph.Edge { return b.g.AddConst("Const", t) }

func (b builder) scalar(v int) graph.Edge { return b.constant(dense.Scalar(int32(v))) }

func (b builder) ints(values ...int) graph.Edge { return b.constant(dense.OfInts(dense.Int32, values)) }

// rewrite returns a copy of g whose nodes pass has put back, or replaced.
func rewrite(g *graph.Graph, pass func(b builder, nodes []*graph.Node)) (_ *graph.Graph, err error) {
	defer status.Catch(&err)
	g = g.Clone()
	nodes := g.Nodes
	g.Nodes = nil
	pass(builder{g}, nodes)
	g.Prune()
	return g, g.Check()
}

func (b builder) add(n *graph.Node) { b.g.Nodes = append(b.g.Nodes, n) }

func usesAny(n *graph.Node, nodes []*graph.Node) bool {
	return slices.ContainsFunc(n.In, func(e graph.Edge) bool { return slices.Contains(nodes, e.Node) }) ||
		slices.ContainsFunc(n.Control, func(c *graph.Node) bool { return slices.Contains(nodes, c) })
}
