package lift

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
)

// guard is the condition under which an edge is live: that its parent holds, and that a predicate has one value. Guards
// form a tree, whose root is nil.
type guard struct {
	parent    *guard
	predicate graph.Edge
	taken     int // the output of a Switch: 1 for true
}

func (g *guard) within(outer *guard) bool {
	for ; g != outer; g = g.parent {
		if g == nil {
			return false
		}
	}
	return true
}

// guards holds the guard of each node. That of a Merge is the one around its branches.
type guards struct {
	of     map[*graph.Node]*guard
	unique map[guard]*guard
}

func (gs *guards) edge(e graph.Edge) *guard {
	n := e.Node
	if n.Op != "Switch" {
		return gs.of[n]
	}
	g := guard{gs.of[n], origin(n.In[1]), e.Index}
	if gs.unique[g] == nil {
		gs.unique[g] = &g
	}
	return gs.unique[g]
}

// add works out the guard of n, and reports whether it has one: it must not mix unrelated branches.
func (gs *guards) add(n *graph.Node) bool {
	var all []*guard
	for _, e := range n.In {
		all = append(all, gs.edge(e))
	}
	var own *guard
	switch n.Op {
	case "ControlTrigger":
		return true
	case "Merge":
		if len(all) != 2 || slices.Contains(all, nil) ||
			*all[0] != (guard{all[1].parent, all[1].predicate, 1 - all[1].taken}) {
			return false
		}
		own, all = all[0].parent, nil
	}
	for _, c := range n.Control {
		all = append(all, gs.of[c])
	}
	for _, g := range all {
		if !own.within(g) {
			if !g.within(own) || n.Op == "Merge" {
				return false
			}
			own = g
		}
	}
	gs.of[n] = own
	return true
}

// origin returns the edge whose value e passes on.
func origin(e graph.Edge) graph.Edge {
	for e.Node.Is("Identity", "Switch") {
		e = e.Node.In[0]
	}
	return e
}
