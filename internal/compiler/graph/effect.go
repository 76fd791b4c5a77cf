package graph

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/op"
)

// Pure reports whether n's outputs depend on its inputs alone, so that it may be folded, merged with its like, or moved.
func (n *Node) Pure() bool {
	return n.Def != nil && n.Op != "Placeholder" && !n.IsEffect() && n.Callees() == nil
}

// MustRun reports whether n must run even if nothing reads its outputs: whether it, or a body of it, may write.
func (n *Node) MustRun() bool {
	if n.Form() != Plain && n.Bodies == nil || n.Form() == Plain && n.Effect() == op.Writes {
		return true
	}
	return slices.ContainsFunc(n.Bodies, func(g *Graph) bool { return len(g.Targets) > 0 })
}

// Effect returns the strongest effect of any node in g, or in the bodies that are linked into it.
func (g *Graph) Effect() (effect op.Effect) {
	g.Walk(func(g *Graph) {
		for _, n := range g.Nodes {
			effect = max(effect, n.Effect())
		}
	})
	return effect
}
