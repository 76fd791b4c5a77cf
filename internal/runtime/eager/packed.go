package eager

import (
	"cmp"
	"context"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/device"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// packed is the payload of a handle that stands for a tensor on each of several devices.
type packed []*tensor.Handle

// Parts implements tensor.Composite.
func (p packed) Parts() []*tensor.Handle { return p }

// Device implements tensor.Located.
func (packed) Device() string { return device.Name{Type: "COMPOSITE"}.Over(device.Host).String() }

// Fetch implements tensor.Payload.
func (packed) Fetch(context.Context) (dense.Tensor, error) {
	return dense.Tensor{}, status.Invalidf("a packed tensor has one value on each device: unpack it first")
}

// Components returns the tensors in a packed handle, or nil.
func Components(h *tensor.Handle) []*tensor.Handle {
	p, _ := h.Payload().(packed)
	return p
}

// IsPacked reports whether Pack made h.
func IsPacked(h *tensor.Handle) bool { return Components(h) != nil }

// Pack returns one handle that stands for a tensor on each of several devices.
func Pack(components []*tensor.Handle) *tensor.Handle {
	if len(components) == 0 {
		return tensor.Failed(dense.Invalid, status.Invalidf("cannot pack no tensors"))
	}
	if err := tensor.FirstFailure(components); err != nil {
		return tensor.Failed(components[0].DType(), err)
	}
	first := components[0]
	shape := first.Shape()
	for i, h := range components {
		var err error
		switch {
		case h.DType() != first.DType() || !h.Shape().Compatible(shape):
			err = status.Invalidf("cannot pack %s with %s", first.Type(), h.Type())
		case Components(h) != nil || SparseOf(h) != nil || DeviceOf(h).isCustom():
			err = status.Invalidf("cannot pack tensor %d, which is packed, sparse or on a custom device", i)
		case slices.ContainsFunc(components[:i], func(p *tensor.Handle) bool { return p.Device() == h.Device() }):
			err = status.Invalidf("cannot pack two tensors that are both on %s", h.DeviceName())
		case !h.TryPin(false): // for good, since a packed handle is never freed
			err = tensor.ErrReleased
		}
		if err != nil {
			return tensor.Failed(first.DType(), err)
		}
		shape = shape.Merge(h.Shape())
	}
	return tensor.New(first.DType(), shape, nil, packed(slices.Clone(components)))
}

// Unpack replaces each packed input by its component on the scope's device.
func (s *Scope) Unpack(in []*tensor.Handle) ([]*tensor.Handle, error) {
	return unpackFor(cmp.Or(s.device, s.rt.host), in)
}

// unpackFor replaces each packed input by its component on d.
func unpackFor(d *Device, in []*tensor.Handle) ([]*tensor.Handle, error) {
	for i, h := range in {
		parts := Components(h)
		if parts == nil {
			continue
		}
		at := slices.IndexFunc(parts, func(part *tensor.Handle) bool { return part.Device() == d.Tag() })
		if at < 0 {
			return nil, status.Invalidf("packed input %d has no component on %s", i, d.text)
		}
		in = slices.Clone(in)
		in[i] = parts[at]
	}
	return in, nil
}
