package fuse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// PairDirections joins two recurrent layers on one sequence, as the directions of a bidirectional one are, into one op
// that runs where the first of them stood.
func PairDirections(o *rewrite.Engine, g *graph.Graph) {
	pairs, waiting, position := map[*node][]*node{}, map[edge]*node{}, map[*node]int{}
	var ready func(e edge, by *node) bool // whether e can be had before a node
	ready = func(e edge, by *node) bool {
		late := func(e edge) bool { return !ready(e, by) }
		return position[e.Node] < position[by] || e.Node.Is("Const", "Reshape", "Transpose", "ReverseV2", "Fill") &&
			o.Infallible(e.Node) && !slices.ContainsFunc(e.Node.In, late)
	}
	if !slices.ContainsFunc(g.Nodes, func(n *node) bool { return n.Op == "_Recurrent" }) {
		return
	}
	for i, n := range g.Nodes {
		if position[n] = i; n.Op != "_Recurrent" || !o.Infallible(n) {
			continue
		}
		first := waiting[n.In[0]]
		if first == nil || first.Int("N") != n.Int("N") || first.Int("M") != n.Int("M") ||
			slices.ContainsFunc(n.In, func(e edge) bool { return !ready(e, first) }) {
			waiting[n.In[0]] = n
		} else {
			pairs[first], waiting[n.In[0]] = []*node{first, n}, nil
		}
	}
	mergeGroups(g, pairs, func(pair []*node) *node {
		attrs := op.Attrs{"N": pair[0].Int("N"), "M": pair[0].Int("M")}
		attrs["recurrence"], attrs["other"] = fused.RecurrenceOf(pair[0].Node), fused.RecurrenceOf(pair[1].Node)
		both := rewrite.NewNode(pair[0], "_RecurrentPair", attrs, slices.Concat(pair[0].In, pair[1].In)...)
		both.Compiled, both.Facts = pair[0].Compiled, slices.Concat(pair[0].Facts, pair[1].Facts)
		return both
	})
}
