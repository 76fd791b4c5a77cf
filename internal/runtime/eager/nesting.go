package eager

import (
	"reflect"
	"runtime"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// A side effect that a traced function, branch or loop body issues on an enclosing scope would happen once, and
// whatever the condition; a variable would be read once for all calls. Other goroutines may use that scope meanwhile,
// so the call stack tells whether an op comes from inside the body.

var errOuterScope = status.Errorf(status.FailedPrecondition,
	"a traced function, branch or loop body reads or changes state on an enclosing scope, where that would not be "+
		"part of it: use the scope that it is given")

// Enclose calls the user's code on a scope that t traces. Until that returns, a side effect that it issues on s fails.
func (s *Scope) Enclose(t Tracer, body func(inner *Scope)) {
	s.executor.bodies.Add(1)
	defer s.executor.bodies.Add(-1)
	inner := s.WithTracer(t)
	if s.tracer == nil {
		inner.depth = bodiesOnStack()
	}
	inner.depth++
	runBody(body, inner)
}

// runBody has a frame on the stack for each body that a goroutine is in.
//
//go:noinline
func runBody(body func(*Scope), s *Scope) { body(s) }

// bodiesOnStack returns the number of calls of runBody that the goroutine is in.
func bodiesOnStack() (count int) {
	stack := make([]uintptr, 64)
	n := runtime.Callers(0, stack)
	for ; n == len(stack); n = runtime.Callers(0, stack) {
		stack = make([]uintptr, 4*n)
	}
	entry := reflect.ValueOf(runBody).Pointer()
	for _, pc := range stack[:n] {
		if f := runtime.FuncForPC(pc - 1); f != nil && f.Entry() == entry {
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
