package eager

import (
	"cmp"
	"context"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/device"
	"github.com/runnel-ml/runnel/internal/runtime/profile"
	"github.com/runnel-ml/runnel/internal/runtime/stream"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Scope says where the next op goes. It is immutable.
type Scope struct {
	rt        *Runtime
	env       op.Env
	executor  *executor
	request   device.Name // what On asked for
	device    *Device     // what that resolved to; nil if nothing was asked
	recorders []Recorder
	since     uint64 // the serial of the oldest watch that its ops do not hide from; see NoGrad
	tracer    Tracer // the first of the recorders, if it is one
	depth     int    // see Enclose
	profile   *profile.Profile
	switches  *Switches // nil for the runtime's
	err       error     // fails every op
	pass      string    // names the backward pass that the ops belong to
	site      string    // where the ops come from, when a graph is replayed

	policy        Policy
	direct        bool // nothing stands between an op and its kernel
	taped         bool // nothing but tapes does
	cancellable   bool
	allowReleased bool // accepts released tensors that are still pinned
	copying       bool // exempt from the placement policy
}

// Scope returns a synchronous scope with an executor of its own.
func (rt *Runtime) Scope(ctx context.Context) *Scope {
	s := &Scope{rt: rt, env: op.Env{Context: ctx, Resources: &rt.resources, Files: rt.config.Files}, err: rt.config.Err}
	s.executor, s.policy = new(executor), rt.config.Policy
	return s.settle()
}

// OrFailing returns s or, for nil or a zero value, a scope whose ops fail.
func (s *Scope) OrFailing() *Scope {
	if s == nil || s.rt == nil {
		return NewRuntime(Config{Err: status.Nil("scope")}).Scope(context.Background())
	}
	return s
}

// derive returns a copy of s after change has been applied to it.
func (s *Scope) derive(change func(*Scope)) *Scope {
	d := *s.OrFailing()
	change(&d)
	return d.settle()
}

func (s *Scope) settle() *Scope {
	if s.env.Context == nil {
		s.env.Context, s.err = context.Background(), status.Nil("context")
	}
	s.cancellable = s.env.Context.Done() != nil
	local := s.err == nil && !s.executor.Async() && s.tracer == nil && !s.observed() && s.switches == nil &&
		(s.device == nil || s.device == s.rt.host)
	s.direct, s.taped = local && len(s.recorders) == 0, local && len(s.recorders) > 0
	return s
}

// Runtime returns the scope's runtime.
func (s *Scope) Runtime() *Runtime { return s.rt }

// Context returns the context that cancels the scope's ops.
func (s *Scope) Context() context.Context { return s.env.Context }

// Err returns the reason that every op on s fails, if there is one.
func (s *Scope) Err() error {
	if s.err != nil || !s.cancellable {
		return s.err
	}
	return stream.ContextError(s.env.Context)
}

// WithContext returns a scope whose ops are cancelled by ctx instead.
func (s *Scope) WithContext(ctx context.Context) *Scope {
	return s.derive(func(d *Scope) { d.env.Context = ctx })
}

// Failing returns a scope on which every op fails with err.
func (s *Scope) Failing(err error) *Scope { return s.derive(func(d *Scope) { d.err = err }) }

// Async returns a scope with a new asynchronous executor, whose side effects follow those issued on s so far.
func (s *Scope) Async() *Scope { return s.fork(0, false) }

// Queue is Async for an executor whose Wait reports the failure of any op. It holds at most limit unfinished ops, or
// as many as usual if that is not positive.
func (s *Scope) Queue(limit int) *Scope { return s.fork(limit, true) }

func (s *Scope) fork(limit int, reportsAll bool) *Scope {
	return s.derive(func(d *Scope) {
		e := &executor{reportsAll: reportsAll}
		e.Follow(&d.executor.Stream, cmp.Or(max(limit, 0), d.rt.config.QueueLimit))
		d.executor = e
	})
}

// Failure returns what Wait would if no op were pending, and does not forget it.
func (s *Scope) Failure() error { return s.executor.Failure() }

// WithPolicy returns a scope with another placement policy than the runtime's.
func (s *Scope) WithPolicy(p Policy) *Scope { return s.derive(func(d *Scope) { d.policy = p }) }

// On returns a scope that places ops on the named device. The parts that a name leaves out are kept from s, and the
// empty name forgets them all.
func (s *Scope) On(name string) *Scope {
	return s.derive(func(d *Scope) {
		request, err := device.Parse(name)
		d.request, d.device = device.Name{}, nil
		if err == nil && name != "" {
			d.request = request.Over(s.request)
			d.device, err = s.rt.resolve(d.request)
		}
		d.err = cmp.Or(d.err, err)
	})
}

// Device returns the full name of the device that ops are placed on, unless their inputs decide.
func (s *Scope) Device() string { return cmp.Or(s.device, s.rt.host).Name() }

// Wait returns when every op issued on the scope's executor is done. It returns and forgets the first failure of a
// side effect, or else the reason that every op on s fails.
func (s *Scope) Wait() error {
	if s.tracer != nil {
		return s.tracer.Wait()
	}
	return cmp.Or(s.executor.Wait(s.env.Context), s.err)
}

// StartStep returns a scope with per-step resources of its own, and the function that ends the step.
func (s *Scope) StartStep() (step *Scope, end func() error) {
	step = s.derive(func(d *Scope) { d.env.Step = new(op.Resources) })
	return step, func() error {
		defer step.env.Step.ClearAll()
		return step.Wait()
	}
}

// Placement returns the device that On asked for, or nil.
func (s *Scope) Placement() *Device { return s.device }

// AllowReleased returns a scope that accepts released tensors for as long as something pins them.
func (s *Scope) AllowReleased() *Scope {
	if s.allowReleased {
		return s
	}
	return s.derive(func(d *Scope) { d.allowReleased = true })
}

// Pin pins every handle or none, and reports which. It refuses a released one as an op on s would.
func (s *Scope) Pin(list ...*tensor.Handle) bool { return tensor.PinAll(list, s.allowReleased) }

// InPass returns a scope whose ops belong to the named backward pass. Like AllowReleased, it takes what a tape saved.
func (s *Scope) InPass(name string) *Scope {
	return s.derive(func(d *Scope) { d.pass, d.allowReleased = name, true })
}

// Pass returns the name that InPass was given, if any.
func (s *Scope) Pass() string { return s.pass }
