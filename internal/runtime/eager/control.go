package eager

import (
	"cmp"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// The Go functions that control flow is made of. Eagerly they are simply called; under a trace each becomes a graph.
type (
	// BranchFunc is one arm of a Branch.
	BranchFunc func(*Scope) []*tensor.Handle
	// CondFunc says whether a Loop goes on.
	CondFunc func(s *Scope, state []*tensor.Handle) *tensor.Handle
	// BodyFunc returns the next state of a Loop.
	BodyFunc func(s *Scope, state []*tensor.Handle) []*tensor.Handle
)

// Truth waits for a condition and reads it as If and While do.
func (s *Scope) Truth(h *tensor.Handle) (bool, error) {
	i, err := s.pick(h, false, 2)
	return i == 0, err
}

// pick waits for a selector, and returns the index of the branch that it selects.
func (s *Scope) pick(selector *tensor.Handle, indexed bool, branches int) (int, error) {
	if err := cmp.Or(s.Err(), selector.Await(s.env.Context)); err != nil {
		return 0, err
	}
	t, known := selector.Constant()
	if !known || !s.allowReleased {
		var err error
		if t, err = selector.Host(s.env.Context); err != nil {
			return 0, err
		}
		defer tensor.Drop(t)
	}
	return graph.Choose(t, indexed, branches)
}

// Branch runs one of the branches: by the truth of the selector, or by its value if indexed is set. It may return nil
// with an error, if no branch got as far as to say how many results there are.
func (s *Scope) Branch(selector *tensor.Handle, indexed bool, branches []BranchFunc) ([]*tensor.Handle, error) {
	if !selector.Symbolic() || s.tracer == nil || s.err != nil {
		i, err := s.pick(selector, indexed, len(branches))
		if err != nil {
			return nil, err
		}
		return branches[i](s), nil
	}
	return s.recorders[len(s.recorders)-1].Branch(s, selector, indexed, branches)
}

// Loop replaces the state by the body's results for as long as the condition holds, and returns the last state. Under
// a trace, the body is traced again if it changes a shape, with that size left open.
func (s *Scope) Loop(state []*tensor.Handle, cond CondFunc, body BodyFunc) []*tensor.Handle {
	out, err := s.TryLoop(xslices.Map(state, s.Densify), cond, body)
	if err != nil {
		err = Locate(err, "While", state)
		s.FailEffect(err)
		return tensor.FailAll(state, err)
	}
	return out
}

// TryLoop is Loop for a dense state, and for a caller that reports the failure itself.
func (s *Scope) TryLoop(state []*tensor.Handle, cond CondFunc, body BodyFunc) ([]*tensor.Handle, error) {
	if s.tracer != nil {
		return s.recorders[len(s.recorders)-1].Loop(s, state, cond, body)
	}
	for {
		if err := tensor.FirstFailure(state); err != nil {
			return nil, err
		}
		if again, err := s.Truth(cond(s, slices.Clone(state))); !again || err != nil {
			return state, err
		}
		next := body(s, slices.Clone(state))
		if err := CheckNext(state, next); err != nil {
			return nil, err
		}
		state = next
	}
}

// CheckNext returns why the results of a body cannot be the next state of its loop, if they cannot.
func CheckNext(state, next []*tensor.Handle) error {
	if err := tensor.FirstFailure(next); err != nil {
		return err
	}
	if a, b := tensor.DTypes(state), tensor.DTypes(next); !slices.Equal(a, b) {
		return status.Invalidf("the body takes %v but returns %v", a, b)
	}
	return nil
}
