package runnel

import (
	"context"

	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Scope says where the next op goes: to which device and executor, past which tapes, into which trace, and under which
// context. It is immutable, and deriving one is cheap.
//
// An executor is an ordered stream of side effects. Stateful ops on one executor take effect in program order, while
// pure ops wait only for their inputs. [Runtime.Scope] and [Scope.Async] make executors; other scopes share their
// parent's. Goroutines may share a scope, but give each its own if their failures and waits are to stay apart.
//
// On a nil *Scope, or one made with a nil context, every op fails.
type Scope eager.Scope

func (s *Scope) internal() *eager.Scope { return (*eager.Scope)(s).OrFailing() }

// Runtime returns the runtime that the scope belongs to.
func (s *Scope) Runtime() *Runtime { return (*Runtime)(s.internal().Runtime()) }

// Context returns the context whose end fails the scope's ops.
func (s *Scope) Context() context.Context { return s.internal().Context() }

// WithContext returns a scope on the same executor, whose ops are cancelled by ctx instead.
func (s *Scope) WithContext(ctx context.Context) *Scope {
	return (*Scope)(s.internal().WithContext(ctx))
}

// Async returns a scope whose ops return at once, and run in parallel where they do not depend on each other. It has a
// new executor, whose side effects come after those issued on s so far. Errors that shapes and dtypes reveal still
// show at once; the rest arrive in the results, and from [Scope.Wait].
func (s *Scope) Async() *Scope { return (*Scope)(s.internal().Async()) }

// Wait returns when every op issued on the scope's executor is done, or its context ends. It returns the first failure
// of a side effect since the last Wait, and forgets it.
func (s *Scope) Wait() error { return s.internal().Wait() }

// On returns a scope that places ops on a device, named in full or in part: "CPU:1", "/job:worker/task:0". Parts that
// the name leaves out are kept from s, and the empty name forgets them all. If no device matches, each op fails.
//
// An op on a variable runs where the variable is, and an op on a tensor of a [CustomDevice] runs there.
func (s *Scope) On(device string) *Scope { return (*Scope)(s.internal().On(device)) }

// Device returns the full name of the device that the scope places ops on.
func (s *Scope) Device() string { return s.internal().Device() }

// CopyTo returns t's value on the named device, whatever the placement policy. Gradients flow through it.
func (s *Scope) CopyTo(t *Tensor, device string) *Tensor {
	return (*Tensor)(s.internal().CopyTo(t.handle(), device))
}

// NoGrad returns a scope whose results are constants to every gradient, but for that of a [Grad] called on it.
func (s *Scope) NoGrad() *Scope { return (*Scope)(s.internal().NoGrad()) }

// Tracing reports whether the scope adds ops to a graph instead of running them.
func (s *Scope) Tracing() bool { return s.internal().Tracing() }

// StartStep returns a scope with per-step resources of its own, such as TensorFlow 1's stacks and tensor arrays. End
// waits as [Scope.Wait] does, and then destroys them.
func (s *Scope) StartStep() (step *Scope, end func() error) {
	inner, end := s.internal().StartStep()
	return (*Scope)(inner), end
}

// Execute issues any op, or any function of the library, by name. Lists of inputs are given flattened. Attributes that
// follow from the inputs or have a default may be left out.
//
// The error is a failure that is known already; the outputs, as many as the op declares, then hold it too.
func (s *Scope) Execute(name string, attrs Attrs, inputs ...*Tensor) ([]*Tensor, error) {
	converted, err := attrs.internal(s.Context())
	if err != nil {
		s = (*Scope)(s.internal().Failing(err))
	}
	out, err := s.internal().Execute(name, converted, handles(inputs)...)
	return tensors(out), err
}
