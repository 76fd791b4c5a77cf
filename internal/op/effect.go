package op

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// Effect says what an op has to do with the world beyond its inputs and outputs.
type Effect uint8

// The effects. An op with either keeps its place in program order among the others.
const (
	NoEffect Effect = iota
	Reads           // its outputs depend on a variable, a file or the like; it need not run if nothing uses them
	Writes          // it may change something, so it must run
)

// Effect returns the effect that the op's definition declares, or else the one that its signature suggests. For a call,
// a branch or a loop that leaves out the bodies: see graph.Graph.Effect.
func (n *Node) Effect() Effect {
	switch {
	case n.Def != nil && n.Def.Effect != NoEffect:
		return n.Def.Effect
	case n.Sig.Stateful || len(n.OutTypes) == 0,
		slices.Contains(n.InTypes, dense.Resource) && n.Op != "Identity" && n.Op != "IdentityN":
		return Writes
	}
	return NoEffect
}

// IsEffect reports whether the op must keep its place among side effects.
func (n *Node) IsEffect() bool { return n.Effect() != NoEffect }
