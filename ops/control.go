package ops

import (
	"bytes"
	"cmp"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/internal/runtime/tree"
	"github.com/runnel-ml/runnel/ops/raw"
)

// Cond returns the result of then if the predicate is true, and else that of otherwise. Only the ops of that branch
// run. It must issue them on the scope that it is given: under a trace, a side effect on the enclosing one is an error.
//
// Eagerly, Cond waits for the predicate and calls one function. Under a trace it traces both, and they must return the
// same structure and dtypes; a result may be anything that [runnel.Trace] takes.
func Cond[Out any](s *runnel.Scope, predicate *runnel.Tensor, then, otherwise func(*runnel.Scope) Out) Out {
	return choose(s, predicate, false, []func(*runnel.Scope) Out{then, otherwise})
}

// Switch is [Cond] for the branch that an int32 scalar names. An index that is out of range takes the last branch.
func Switch[Out any](
	s *runnel.Scope, index *runnel.Tensor, first func(*runnel.Scope) Out, rest ...func(*runnel.Scope) Out,
) Out {
	return choose(s, index, true, append([]func(*runnel.Scope) Out{first}, rest...))
}

// choose is eager's Branch for functions that return trees. A failure poisons the tree.
func choose[Out any](scope *runnel.Scope, by *runnel.Tensor, indexed bool, arms []func(*runnel.Scope) Out) Out {
	s, selector := (*eager.Scope)(scope).OrFailing(), (*tensor.Handle)(by)
	for i, arm := range arms {
		if arm == nil {
			s, arms[i] = s.Failing(status.Nil("branch")), func(*runnel.Scope) (none Out) { return none }
		}
	}
	var like *Out
	var key []byte
	var unlike error
	branches := make([]eager.BranchFunc, len(arms))
	for i := range branches {
		branches[i] = func(s *eager.Scope) []*tensor.Handle {
			out := arms[i]((*runnel.Scope)(s))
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
	err = eager.Locate(err, "If", []*tensor.Handle{selector})
	s.FailEffect(err)
	if like == nil { // no op runs on a failing scope, so this only gives the results their structure
		like = new(arms[0]((*runnel.Scope)(s.Failing(err))))
	}
	return tree.Poisoned(*like, err)
}

// While replaces the state by the result of body for as long as cond holds for it, and returns the last state.
//
// The state may be anything that [runnel.Trace] takes, but only its tensors may change, and not in dtype. Eagerly,
// While is a Go loop that waits for each condition. Under a trace it becomes one op; if body changes a shape, it is
// traced again with that size left open. If any part of the state is poisoned, the loop ends and all of it is.
func While[State any](
	s *runnel.Scope, state State, cond func(*runnel.Scope, State) *runnel.Tensor, body func(*runnel.Scope, State) State,
) State {
	if cond == nil || body == nil {
		return tree.Poisoned(state, status.Nil("loop's condition or body"))
	}
	scope := (*eager.Scope)(s).OrFailing()
	first, err := tree.Flatten(&state)
	if err != nil {
		scope.FailEffect(err)
		return state
	}
	last := scope.Loop(first.Tensors,
		func(s *eager.Scope, tensors []*tensor.Handle) *tensor.Handle {
			return (*tensor.Handle)(cond((*runnel.Scope)(s), tree.Rebuild(state, tensors, nil)))
		},
		func(s *eager.Scope, tensors []*tensor.Handle) []*tensor.Handle {
			next, err := tree.Flatten(new(body((*runnel.Scope)(s), tree.Rebuild(state, tensors, nil))))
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

// Assert fails with the message and the given tensors unless every element of the condition is true. It is a side
// effect, so it also runs on each call of a traced function.
func Assert(s *runnel.Scope, condition *runnel.Tensor, message string, show ...*runnel.Tensor) error {
	text := (*runnel.Tensor)(tensor.Literal(dense.Scalar(message)))
	return raw.Assert(s, All(s, condition), append([]*runnel.Tensor{text}, show...))
}
