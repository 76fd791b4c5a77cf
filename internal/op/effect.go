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

// Effect returns the effect that the op's definition declares, or else the one that its signature suggests. It is the
// only place that decides. For a call, a branch or a loop it goes by the op alone: see graph.Node.MustRun.
//
// An op that takes a resource by name is marked stateful, so one that is not only passes the handle on, or looks at its
// shape, unless it gives it to a function.
func (n *Node) Effect() Effect {
	if effect := declaredEffect(n.Sig, n.Def); effect != NoEffect {
		return effect
	}
	if len(n.OutTypes) == 0 && len(n.InTypes) > 0 || slices.Contains(n.InTypes, dense.Resource) && n.Callees() != nil {
		return Writes
	}
	return NoEffect
}

// Effect is [Node.Effect] as far as it is known before the op is bound.
func (s *Signature) Effect() Effect { return declaredEffect(s, Lookup(s.Name)) }

func declaredEffect(sig *Signature, def *Def) Effect {
	switch {
	case def != nil && def.Effect != NoEffect:
		return def.Effect
	case sig.Stateful:
		return Writes
	}
	return NoEffect
}

// IsEffect reports whether the op must keep its place among side effects.
func (n *Node) IsEffect() bool { return n.Effect() != NoEffect }
