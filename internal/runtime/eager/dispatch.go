package eager

import (
	"cmp"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Run issues an op and appends its outputs to dst. The error is a failure that is known already, and the outputs then
// hold it too. Neither slice is kept.
func (s *Scope) Run(o *Op, dst []*tensor.Handle, in ...*tensor.Handle) ([]*tensor.Handle, error) {
	if b := o.last(in); s.fast(b, in) {
		return s.runDirect(b, dst, in)
	}
	out, err := s.issue(o, slices.Clone(in))
	return append(dst, out...), err
}

// One is Run for an op with one output.
func (s *Scope) One(o *Op, in ...*tensor.Handle) *tensor.Handle {
	b := o.last(in)
	if s.fast(b, in) && len(b.node.OutTypes) == 1 {
		out, _ := s.runDirect(b, make([]*tensor.Handle, 0, 1), in)
		return out[0]
	}
	if s.fastOnTape(b, in) && len(b.node.OutTypes) == 1 {
		return s.runOnTape(b, in)
	}
	out, err := s.issue(o, slices.Clone(in))
	if len(out) == 0 {
		return tensor.Failed(dense.Invalid, err)
	}
	return out[0]
}

// Execute is Run for an op that is not worth keeping.
func (s *Scope) Execute(name string, attrs op.Attrs, in ...*tensor.Handle) ([]*tensor.Handle, error) {
	return s.Run(OpNamed(name, attrs), nil, in...)
}

// Apply is Execute for an op with one output.
func (s *Scope) Apply(name string, attrs op.Attrs, in ...*tensor.Handle) *tensor.Handle {
	return s.One(OpNamed(name, attrs), in...)
}

// issue is the general way of an op, for whatever the fast path declines. It keeps in.
func (s *Scope) issue(o *Op, in []*tensor.Handle) ([]*tensor.Handle, error) {
	s = s.OrFailing()
	if f := s.rt.library.find(o.Name); f != nil {
		return s.Call(f, in...)
	}
	var b *binding
	err := tensor.FirstFailure(in)
	if !slices.ContainsFunc(in, func(h *tensor.Handle) bool { return h.DType() == dense.Invalid }) {
		var unbound error
		b, unbound = s.rt.bind(o, in)
		err = cmp.Or(err, unbound)
	}
	if b != nil {
		return s.dispatch(b, in)
	}
	err = Locate(cmp.Or(s.err, err), o.Name, in)
	count := declaredOutputs(o, len(in))
	if sig, _ := op.SignatureOf(o.Name); sig != nil && (sig.Effect() != op.NoEffect || count == 0) {
		s.FailEffect(err)
	}
	return slices.Repeat([]*tensor.Handle{tensor.Failed(dense.Invalid, err)}, count), err
}

// Dispatch is Execute for an op that is bound already. It keeps in.
func (s *Scope) Dispatch(n *op.Node, in []*tensor.Handle) ([]*tensor.Handle, error) {
	return s.dispatch(s.rt.bindNode(n), in)
}

// dispatch takes a bound op through the scope's recorders to its device. It keeps in.
func (s *Scope) dispatch(b *binding, in []*tensor.Handle) ([]*tensor.Handle, error) {
	if err := cmp.Or(tensor.FirstFailure(in), s.Err(), s.checkNesting(b)); err != nil {
		return s.fail(b, Locate(err, b.node.Op, in))
	}
	if s.fast(b, in) {
		return s.runDirect(b, nil, in)
	}
	for i, h := range in {
		in[i] = s.Densify(h)
	}
	if !tensor.PinAll(in, s.allowReleased) {
		return s.fail(b, Locate(tensor.ErrReleased, b.node.Op, in))
	}
	defer tensor.UnpinAll(in)
	if each := s.inlining(b, in); each != nil {
		return s.inline(b, in, each)
	}
	out, err := s.send(b, in)
	if err == nil {
		out, err = s.record(b, in, out)
	}
	if err != nil {
		return s.fail(b, Locate(err, b.node.Op, in))
	}
	return out, nil
}

// inlining returns how to issue the nodes of a call that cannot go to its device as one op, and else nil.
func (s *Scope) inlining(b *binding, in []*tensor.Handle) NodeFunc {
	if b.function == nil || b.opaque {
		return nil
	}
	for _, r := range s.recorders {
		if each := r.Call(s, b.function, in); each != nil {
			return each
		}
	}
	if b.scatters || (b.distributed || slices.ContainsFunc(in, IsPacked)) && !s.distributes(b, in) {
		return Replayer.Issue
	}
	return nil
}

// send hands an op to its device. Under a trace it only checks that some device could take it.
func (s *Scope) send(b *binding, in []*tensor.Handle) ([]*tensor.Handle, error) {
	if s.tracer != nil {
		if s.device.isCPU() && !slices.ContainsFunc(in, func(h *tensor.Handle) bool { return !DeviceOf(h).isCPU() }) {
			return nil, b.noKernel
		}
		return nil, nil
	}
	d, in, err := s.place(b, in)
	switch {
	case err != nil:
		return nil, err
	case d.custom != nil:
		return d.runCustom(s, b, in)
	case d.handler == nil && b.noKernel != nil && !s.distributes(b, in):
		return nil, b.noKernel
	case s.executor.Async():
		return s.enqueue(b, d, in)
	case d == s.rt.host && !s.observed() && b.callable(in):
		return s.runDirect(b, nil, in)
	}
	out := newOutputs(b, d, nil, nil)
	return out, s.compute(b, d, in, out, false)
}

// fail returns the outputs of an op that failed with err.
func (s *Scope) fail(b *binding, err error) ([]*tensor.Handle, error) {
	if b.effect() {
		s.FailEffect(err)
	}
	return b.poison(err), err
}

func (b *binding) poison(err error) []*tensor.Handle {
	return xslices.Map(b.node.OutTypes, func(dtype dense.DType) *tensor.Handle { return tensor.Failed(dtype, err) })
}

// FailEffect notes the failure of a side effect, for Wait.
func (s *Scope) FailEffect(err error) {
	if s.tracer != nil {
		s.tracer.Fail(err)
	} else {
		s.executor.Fail(err)
	}
}
