package ops

import (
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

func choose[Out any](s *runnel.Scope, selector *runnel.Tensor, indexed bool, branches []func(*runnel.Scope) Out) Out {
	scope := (*eager.Scope)(s).OrFailing()
	for i, branch := range branches {
		if branch == nil {
			scope, branches[i] = scope.Failing(status.Nil("branch")), func(*runnel.Scope) (none Out) { return none }
		}
	}
	return eager.Choose(scope, (*tensor.Handle)(selector), indexed, len(branches),
		func(s *eager.Scope, i int) Out { return branches[i]((*runnel.Scope)(s)) })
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
	return eager.Repeat((*eager.Scope)(s).OrFailing(), state,
		func(s *eager.Scope, state State) *tensor.Handle {
			return (*tensor.Handle)(cond((*runnel.Scope)(s), state))
		},
		func(s *eager.Scope, state State) State { return body((*runnel.Scope)(s), state) })
}

// Assert fails with the message and the given tensors unless every element of the condition is true. It is a side
// effect, so it also runs on each call of a traced function.
func Assert(s *runnel.Scope, condition *runnel.Tensor, message string, show ...*runnel.Tensor) error {
	text := (*runnel.Tensor)(tensor.Literal(dense.Scalar(message)))
	return raw.Assert(s, All(s, condition), append([]*runnel.Tensor{text}, show...))
}
