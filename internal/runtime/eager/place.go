package eager

import (
	"cmp"
	"log/slog"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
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
func (s *Scope) place(b *binding, in []*Handle) (*Device, []*Handle, error) {
	d := s.device
	if d == nil {
		d = s.rt.host
	}
	if d == s.rt.host && plain(in) {
		return d, in, nil
	}
	if slices.ContainsFunc(in, (*Handle).Symbolic) {
		return nil, nil, errSymbolic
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
func (s *Scope) choose(b *binding, d *Device, in []*Handle) (*Device, error) {
	if d.custom != nil {
		return d, nil
	}
	for _, h := range in {
		if h.placed().isCustom() {
			return h.placed(), nil
		}
	}
	resource := slices.IndexFunc(in, func(h *Handle) bool { return h.dtype == dense.Resource && h.Components() == nil })
	if _, ok := d.handler.(Accelerator); ok && b.function != nil {
		resource = -1
	}
	switch {
	case resource >= 0:
		d = cmp.Or(in[resource].placed(), s.rt.host)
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

func notSmallHostInteger(h *Handle) bool {
	shape := h.Shape()
	return h.dtype != dense.Int32 && h.dtype != dense.Int64 || h.placed() != nil || h.Components() != nil ||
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
func (s *Scope) admit(b *binding, d *Device, i int, h *Handle) error {
	policy := s.policy
	if policy == Silent || s.copying || b.function != nil || h.placed() == d.orNil() || h.state.Load()&anywhere != 0 ||
		policy == SilentForInt32 && h.dtype == dense.Int32 {
		return nil
	}
	if policy != Warn {
		return status.Invalidf("input %d is on %s but the op is on %s: use CopyTo, or change the placement policy",
			i, h.Device(), d.text)
	}
	cmp.Or(s.rt.config.OpLog, slog.Default()).WarnContext(s.env.Context, "input copied between devices",
		"op", b.node.Op, "input", i, "from", h.Device(), "to", d.text)
	return nil
}

var identity = &Op{Name: "Identity"}

// CopyTo returns h's value on the named device, whatever the placement policy.
func (s *Scope) CopyTo(h *Handle, name string) *Handle {
	to := s.On("").On(name).derive(func(d *Scope) { d.copying = true })
	if from := h.placed(); from.isCustom() && from != to.device && s.trace == nil {
		return s.recordIdentity(h, to.NoGrad().One(identity, from.copyOut(s, h)))
	}
	return to.One(identity, h)
}

// Pack returns one handle that stands for a tensor on each of several devices.
func Pack(components []*Handle) *Handle {
	if len(components) == 0 {
		return Failed(dense.Invalid, status.Invalidf("cannot pack no tensors"))
	}
	if err := firstFailure(components); err != nil {
		return Failed(components[0].DType(), err)
	}
	first := components[0]
	shape := first.Shape()
	for i, h := range components {
		var err error
		switch {
		case h.dtype != first.dtype || !h.Shape().Compatible(shape):
			err = status.Invalidf("cannot pack %s with %s", first.Type(), h.Type())
		case h.Components() != nil || h.Sparse() != nil || h.placed().isCustom():
			err = status.Invalidf("cannot pack tensor %d, which is packed, sparse or on a custom device", i)
		case slices.ContainsFunc(components[:i], func(other *Handle) bool { return other.placed() == h.placed() }):
			err = status.Invalidf("cannot pack two tensors that are both on %s", h.Device())
		case !h.pin(false): // for good, since a packed handle is never freed
			err = errReleased
		}
		if err != nil {
			return Failed(first.dtype, err)
		}
		shape = shape.Merge(h.Shape())
	}
	return (&more{shape: shape, packed: slices.Clone(components)}).handle(first.dtype)
}

// Components returns the tensors in a packed handle, or nil.
func (h *Handle) Components() []*Handle {
	if h.more() == nil {
		return nil
	}
	return h.more().packed
}

func isPacked(h *Handle) bool { return h.Components() != nil }

// unpackFor replaces each packed input by its component on d.
func unpackFor(d *Device, in []*Handle) ([]*Handle, error) {
	for i, h := range in {
		parts := h.Components()
		if parts == nil {
			continue
		}
		at := slices.IndexFunc(parts, func(part *Handle) bool { return part.placed() == d.orNil() })
		if at < 0 {
			return nil, status.Invalidf("packed input %d has no component on %s", i, d.text)
		}
		in = slices.Clone(in)
		in[i] = parts[at]
	}
	return in, nil
}
