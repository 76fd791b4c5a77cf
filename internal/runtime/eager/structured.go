package eager

import (
	"bytes"
	"cmp"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/internal/runtime/tree"
)

// Choose is Branch for functions that return trees. A failure poisons the tree.
func Choose[Out any](s *Scope, selector *tensor.Handle, indexed bool, count int, branch func(*Scope, int) Out) Out {
	var like *Out
	var key []byte
	var unlike error
	branches := make([]BranchFunc, count)
	for i := range branches {
		branches[i] = func(s *Scope) []*tensor.Handle {
			out := branch(s, i)
			flat, err := tree.Flatten(&out)
			if like == nil {
				like, key = &out, flat.Key
			} else if err == nil && !bytes.Equal(key, flat.Key) {
				err = status.Invalidf("branches 0 and %d return values that differ in more than their tensors", i)
			}
			unlike = cmp.Or(unlike, err)
			return flat.Tensors
		}
	}
	out, err := s.Branch(selector, indexed, branches)
	if err = cmp.Or(unlike, err); err == nil {
		return tree.Rebuild(*like, out, nil)
	}
	err = Locate(err, "If", []*tensor.Handle{selector})
	s.FailEffect(err)
	if like == nil { // no op runs on a failing scope, so this only gives the results their structure
		like = new(branch(s.Failing(err), 0))
	}
	return tree.Poisoned(*like, err)
}

// Repeat is Loop for a state that is a tree.
func Repeat[State any](
	s *Scope, state State, cond func(*Scope, State) *tensor.Handle, body func(*Scope, State) State,
) State {
	first, err := tree.Flatten(&state)
	if err != nil {
		s.FailEffect(err)
		return state
	}
	last := s.Loop(first.Tensors,
		func(s *Scope, tensors []*tensor.Handle) *tensor.Handle {
			return cond(s, tree.Rebuild(state, tensors, nil))
		},
		func(s *Scope, tensors []*tensor.Handle) []*tensor.Handle {
			next, err := tree.Flatten(new(body(s, tree.Rebuild(state, tensors, nil))))
			if err == nil && !bytes.Equal(next.Key, first.Key) {
				err = status.Invalidf("the body changes more of the state than its tensors")
			}
			if err != nil {
				return []*tensor.Handle{tensor.Failed(dense.Invalid, err)}
			}
			return next.Tensors
		})
	return tree.Rebuild(state, last, tensor.FirstFailure(last))
}
