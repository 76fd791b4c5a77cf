package eager

import (
	"cmp"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Run issues an op and appends its outputs to dst. The error is a failure that is known already, and the outputs then
// hold it too. Neither slice is kept.
func (s *Scope) Run(o *Op, dst []*tensor.Handle, in ...*tensor.Handle) ([]*tensor.Handle, error) {
	if b := s.shortcut(o, in); b != nil {
		return s.runDirect(b, dst, in)
	}
	out, err := s.issue(o, slices.Clone(in))
	return append(dst, out...), err
}

// One is Run for an op with one output.
func (s *Scope) One(o *Op, in ...*tensor.Handle) *tensor.Handle {
	if b := s.shortcut(o, in); b != nil && len(b.node.OutTypes) == 1 {
		h, _, err := s.callKernel(b, in)
		if err != nil {
			return tensor.Failed(b.node.OutTypes[0], s.failDirect(b, in, err))
		}
		return h
	}
	out, err := s.issue(o, slices.Clone(in))
	if len(out) == 0 {
		return tensor.Failed(dense.Invalid, err)
	}
	return out[0]
}

// Execute is Run for an op that is not worth keeping.
func (s *Scope) Execute(name string, attrs op.Attrs, in ...*tensor.Handle) ([]*tensor.Handle, error) {
	return s.Run(&Op{Name: name, Attrs: attrs}, nil, in...)
}

// first is Execute for an op with one output.
func (s *Scope) first(name string, attrs op.Attrs, in ...*tensor.Handle) *tensor.Handle {
	return s.One(&Op{Name: name, Attrs: attrs}, in...)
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
		if b, unbound = s.rt.bind(o, in); err == nil {
			err = unbound
		}
	}
	if b != nil {
		return s.dispatch(b, in)
	}
	err = locate(cmp.Or(s.err, err), o.Name, in, callSite())
	count := declaredOutputs(o, len(in))
	if sig, _ := op.SignatureOf(o.Name); sig != nil && (sig.Stateful || count == 0) {
		s.effectFailed(err)
	}
	return slices.Repeat([]*tensor.Handle{tensor.Failed(dense.Invalid, err)}, count), err
}

// dispatch takes a bound op through the scope's recorders to its device. It keeps in.
func (s *Scope) dispatch(b *binding, in []*tensor.Handle) ([]*tensor.Handle, error) {
	if err := cmp.Or(tensor.FirstFailure(in), s.Err(), s.checkNesting(b)); err != nil {
		return s.fail(b, locate(err, b.node.Op, in, callSite()))
	}
	if s.direct && b.simple() && tensor.AllPlain(in) && s.unwatched(b, in) {
		return s.runDirect(b, nil, in)
	}
	for i, h := range in {
		in[i] = s.densify(h)
	}
	if !tensor.PinAll(in, s.lenient) {
		return s.fail(b, locate(tensor.ErrReleased, b.node.Op, in, callSite()))
	}
	defer tensor.UnpinAll(in)
	s.noteStrays(in)
	if b.function != nil && (s.trace != nil || s.seesInto(b, in) || b.scatters ||
		(b.distributed || slices.ContainsFunc(in, IsPacked)) && !s.distributes(b, in)) {
		return s.inline(b, in)
	}
	out, err := s.send(b, in)
	if err != nil {
		return s.fail(b, locate(err, b.node.Op, in, callSite()))
	}
	s.record(b, in, out)
	return out, nil
}

// send adds an op to the trace, or hands it to its device.
func (s *Scope) send(b *binding, in []*tensor.Handle) ([]*tensor.Handle, error) {
	if s.trace != nil {
		return s.trace.add(s, b, in)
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
	}
	if d == s.rt.host && b.simple() && !s.observed() && tensor.AllPlain(in) {
		return s.runDirect(b, nil, in)
	}
	out := newOutputs(b, d, nil, nil)
	return out, s.compute(b, d, in, out, false)
}

// fail returns the outputs of an op that failed with err.
func (s *Scope) fail(b *binding, err error) ([]*tensor.Handle, error) {
	if b.effect() {
		s.effectFailed(err)
	}
	return b.poison(err), err
}

func (b *binding) poison(err error) []*tensor.Handle {
	return xslices.Map(b.node.OutTypes, func(dtype dense.DType) *tensor.Handle { return tensor.Failed(dtype, err) })
}

func (s *Scope) effectFailed(err error) {
	if s.trace != nil {
		s.trace.fail(err)
	} else {
		s.executor.Fail(err)
	}
}

// locate says which op failed and where it was issued, unless err already does.
func locate(err error, name string, in []*tensor.Handle, from site) error {
	var types []string
	for _, h := range in[:min(len(in), 8)] {
		types = append(types, h.Type())
	}
	if len(in) > len(types) {
		types = append(types, "...")
	}
	e := status.At(err, name, "", strings.Join(types, ", "))
	if e.Site != "" {
		return e
	}
	located := *e
	located.Site = from.String()
	return &located
}
