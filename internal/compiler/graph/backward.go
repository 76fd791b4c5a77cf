package graph

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/xslices"
)

// LinkBackward is [Link], except that the copy has the Backward passes of g, and at its end whatever else they name.
func LinkBackward(g *Graph, lib Library) (*Graph, error) {
	whole, index := *g, map[*Node]int{}
	whole.Nodes = nil
	var add func(n *Node)
	add = func(n *Node) {
		if _, ok := index[n]; ok || n == nil {
			return
		}
		for _, before := range n.Predecessors() {
			add(before)
		}
		index[n], whole.Nodes = len(whole.Nodes), append(whole.Nodes, n)
	}
	for _, n := range g.Nodes {
		add(n)
	}
	for _, b := range g.Backward {
		for _, e := range b.Targets {
			add(e.Node)
		}
		for _, source := range b.Gradients {
			add(source.Node)
		}
	}
	whole.Targets = slices.Concat(g.Targets, whole.Nodes) // so that each keeps its place
	linked, err := Link(&whole, lib)
	if err != nil {
		return nil, err
	}
	linked.Targets = linked.Targets[:len(g.Targets)]
	node := func(n *Node) *Node {
		if i, ok := index[n]; ok {
			return linked.Nodes[i]
		}
		return nil
	}
	edge := func(e Edge) Edge { return Edge{node(e.Node), e.Index} }
	for _, b := range g.Backward {
		copied := Backward{xslices.Map(b.Nodes, node), xslices.Map(b.Targets, edge), map[Edge]Edge{}}
		for gradient, source := range b.Gradients {
			copied.Gradients[edge(gradient)] = edge(source)
		}
		linked.Backward = append(linked.Backward, copied)
	}
	return linked, nil
}
