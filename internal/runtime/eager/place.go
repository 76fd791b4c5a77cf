package eager

import (
	"cmp"
	"log/slog"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Policy says what happens when an input is not on its op's device.
type Policy uint8

// The placement policies.
const (
	Silent Policy = iota
	Warn
	Explicit
	SilentForInt32
)

// maxPinnedElements is the size of the largest input that lets Config.PinSmallOps move an op.
const maxPinnedElements = 64

// place returns the device of an op, and its inputs as that device takes them.
func (s *Scope) place(b *binding, in []*tensor.Handle) (*Device, []*tensor.Handle, error) {
	d := cmp.Or(s.device, s.rt.host)
	if d == s.rt.host && tensor.AllPlain(in) {
		return d, in, nil
	}
	if slices.ContainsFunc(in, (*tensor.Handle).Symbolic) {
		return nil, nil, tensor.ErrSymbolic
	}
	if b.function != nil && s.distributes(b, in) { // each of its nodes will follow its own inputs
		return d, in, nil
	}
	d, err := s.choose(b, d, in)
	if err != nil || d.custom != nil {
		return d, in, err
	}
	if in, err = unpackFor(d, in); err != nil {
		return nil, nil, err
	}
	for i, h := range in {
		if err := s.admit(b, d, i, h); err != nil {
			return nil, nil, err
		}
	}
	return d, in, nil
}

// choose lets the inputs and the op overrule the requested device.
func (s *Scope) choose(b *binding, d *Device, in []*tensor.Handle) (*Device, error) {
	if d.custom != nil {
		return d, nil
	}
	for _, h := range in {
		if DeviceOf(h).isCustom() {
			return DeviceOf(h), nil
		}
	}
	resource := slices.IndexFunc(in, func(h *tensor.Handle) bool {
		return h.DType() == dense.Resource && !IsPacked(h)
	})
	if _, ok := d.handler.(Accelerator); ok && b.function != nil {
		resource = -1
	}
	switch {
	case resource >= 0:
		d = cmp.Or(DeviceOf(in[resource]), s.rt.host)
	case s.rt.config.PinSmallOps && !b.effect() && len(in) > 0 && !slices.ContainsFunc(in, notSmallHostInteger):
		d = s.rt.host
	}
	switch {
	case d.handler == nil || b.acceptedBy(d):
		return d, nil
	case s.rt.config.SoftPlacement && resource < 0:
		return s.rt.host, nil
	}
	return nil, status.Errorf(status.NotFound, "%s has no kernel for it, and soft placement cannot move it", d.text)
}

func notSmallHostInteger(h *tensor.Handle) bool {
	shape := h.Shape()
	return h.DType() != dense.Int32 && h.DType() != dense.Int64 || DeviceOf(h) != nil || Components(h) != nil ||
		!shape.Known() || dense.Count(shape.Dims) > maxPinnedElements
}

func (b *binding) acceptedBy(d *Device) bool {
	accepted, known := b.accepted.Load(d)
	if !known {
		accepted = d.handler.Accepts(b.node)
		b.accepted.Store(d, accepted)
	}
	return accepted.(bool)
}

// admit applies the placement policy to one input.
func (s *Scope) admit(b *binding, d *Device, i int, h *tensor.Handle) error {
	policy := s.policy
	if policy == Silent || s.copying || b.function != nil || h.Device() == d.Tag() || h.IsLiteral() ||
		policy == SilentForInt32 && h.DType() == dense.Int32 {
		return nil
	}
	if policy != Warn {
		return status.Invalidf("input %d is on %s but the op is on %s: use CopyTo, or change the placement policy",
			i, h.DeviceName(), d.text)
	}
	cmp.Or(s.rt.config.OpLog, slog.Default()).WarnContext(s.env.Context, "input copied between devices",
		"op", b.node.Op, "input", i, "from", h.DeviceName(), "to", d.text)
	return nil
}

var identity = &Op{Name: "Identity"}

// CopyTo returns h's value on the named device, whatever the placement policy.
func (s *Scope) CopyTo(h *tensor.Handle, name string) *tensor.Handle {
	to := s.On("").On(name).derive(func(d *Scope) { d.copying = true })
	if from := DeviceOf(h); from.isCustom() && from != to.device && s.tracer == nil {
		in, out := []*tensor.Handle{h}, []*tensor.Handle{to.NoGrad().One(identity, from.copyOut(s, h))}
		if b, err := s.rt.bind(identity, in); err == nil && out[0].Failure() == nil {
			out, _ = s.record(b, in, out) // only a tracer fails
		}
		return out[0]
	}
	return to.One(identity, h)
}

// Alias returns a handle to h's value that the caller may release without affecting h.
func (s *Scope) Alias(h *tensor.Handle) *tensor.Handle {
	if p := SparseOf(h); p != nil {
		return s.NewSparse(s.Alias(p.Values), s.Alias(p.Indices), p.Rows, h.Shape())
	}
	if h.Failure() != nil {
		return h
	}
	return s.beside(h).One(identity, h)
}

// beside returns a scope that places ops where h is.
func (s *Scope) beside(h *tensor.Handle) *Scope {
	if s.tracer != nil || s.device == nil && DeviceOf(h) == nil {
		return s
	}
	return s.derive(func(d *Scope) { d.device = DeviceOf(h) })
}
