package eager

import (
	"runtime"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// A side effect that a traced function, branch or loop body issues on an enclosing scope would happen once, and
// whatever the condition; a variable would be read once for all calls. Other goroutines may use that scope meanwhile,
// so the call stack tells whether an op comes from inside the body.

var errOuterScope = status.Errorf(status.FailedPrecondition,
	"a traced function, branch or loop body reads or changes state on an enclosing scope, where that would not be "+
		"part of it: use the scope that it is given")

// traceBody traces the user's code in a new graph. Depth counts the calls of traceBody on the stack, this one included.
func (s *Scope) traceBody(name string, depth int, body func(inner *Scope) []*tensor.Handle) *traced {
	s.executor.bodies.Add(1)
	defer s.executor.bodies.Add(-1)
	inner := s.startTrace(name)
	inner.depth = depth
	return inner.finish(body(inner))
}

// bodiesOnStack returns the number of calls of traceBody that the goroutine is in.
func bodiesOnStack() (count int) {
	stack := make([]uintptr, 64)
	n := runtime.Callers(0, stack)
	for ; n == len(stack); n = runtime.Callers(0, stack) {
		stack = make([]uintptr, 4*n)
	}
	frames := runtime.CallersFrames(stack[:n])
	for f, more := frames.Next(); more; f, more = frames.Next() {
		if f.Function == Module+"/internal/runtime/eager.(*Scope).traceBody" {
			count++
		}
	}
	return count
}

// checkNesting fails for a side effect that comes from a body that s encloses.
func (s *Scope) checkNesting(b *binding) error {
	if int(s.executor.bodies.Load()) > s.depth && b.effect() && bodiesOnStack() > s.depth {
		return errOuterScope
	}
	return nil
}
