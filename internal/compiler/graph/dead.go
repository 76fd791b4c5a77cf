package graph

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// IsDead reports whether n is skipped, so that its outputs are dead too. It is given how many of its inputs are live, and
// whether a node that it has a control edge from is dead.
func (n *Node) IsDead(live int, afterDead bool) bool {
	switch n.Op {
	case "Merge":
		return live == 0
	case "ControlTrigger":
		return false
	}
	return live < len(n.In) || afterDead
}

// SwitchOutput returns the output to which a Switch passes its data. The other is dead.
func SwitchOutput(predicate dense.Tensor) (int, error) {
	switch {
	case predicate.Rank() != 0:
		return 0, status.Invalidf("the predicate must be a scalar, but is %s", predicate.Type())
	case Truth(predicate):
		return 1, nil
	}
	return 0, nil
}

// Conditional returns the nodes whose outputs may be dead: each Switch, and all that depends on one.
func (g *Graph) Conditional() map[*Node]bool {
	first := slices.IndexFunc(g.Nodes, func(n *Node) bool { return n.Op == "Switch" })
	if first < 0 {
		return nil
	}
	found := map[*Node]bool{}
	for _, n := range g.Nodes[first:] {
		if n.Op == "Switch" || slices.ContainsFunc(n.Predecessors(), func(before *Node) bool { return found[before] }) {
			found[n] = true
		}
	}
	return found
}

// Transfers reports whether n passes a tensor, which may be dead, to or from another device's graph.
func (n *Node) Transfers() bool { return n.Is("_Send", "_HostSend", "_Recv", "_HostRecv") }
