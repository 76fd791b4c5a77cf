package eager

import (
	"context"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/device"
	"github.com/runnel-ml/runnel/internal/runtime/profile"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Custom is a device that is made of other ops. It is called as an op is issued, with inputs that may not be ready, on
// a scope that has no device and no tapes.
type Custom func(s *Scope, n *op.Node, f *Function, in []*tensor.Handle) ([]*tensor.Handle, error)

// CopyToHost is the op by which a custom device is asked for an ordinary tensor with the value of one of its own.
const CopyToHost = "_CopyToHost"

// AddCustom adds a custom device.
func (rt *Runtime) AddCustom(name string, c Custom) (*Device, error) {
	if rt.config.Err != nil {
		return nil, rt.config.Err
	}
	return rt.add(name, &Device{custom: c})
}

// Wrap returns a tensor of a custom device, which holds a value that only that device understands.
func (d *Device) Wrap(value any, dtype dense.DType, shape op.Shape) *tensor.Handle {
	if !dtype.Valid() {
		return tensor.Failed(dtype, status.Invalidf("a tensor of %s cannot have %s", d.text, dtype))
	}
	p := &customValue{device: d, value: value}
	p.handle = tensor.New(dtype, shape, d, p)
	return p.handle
}

// customValue is the payload of a custom device's tensor.
type customValue struct {
	device *Device
	handle *tensor.Handle
	value  any
}

// Fetch implements tensor.Payload.
func (p *customValue) Fetch(ctx context.Context) (dense.Tensor, error) {
	return p.device.copyOut(p.device.rt.Scope(ctx), p.handle).Host(ctx)
}

// Unwrap returns the value that Wrap was given, if h is a tensor of d.
func (d *Device) Unwrap(h *tensor.Handle) (value any, ok bool) {
	if p, ok := h.Payload().(*customValue); ok && p.device == d {
		return p.value, true
	}
	return nil, false
}

func (d *Device) runCustom(s *Scope, b *binding, in []*tensor.Handle) (out []*tensor.Handle, err error) {
	inner := s.NoGrad().derive(func(c *Scope) { c.request, c.device = device.Name{}, nil })
	event := profile.Event{
		Op: b.node.Op, Device: d.text, Handler: "custom", Async: s.executor.Async(), Function: b.function != nil,
	}
	err = s.observe(event, func() (err error) {
		out, err = d.custom(inner, b.node, b.function, slices.Clone(in))
		return err
	})
	if err == nil {
		err = tensor.FirstFailure(out)
	}
	if err == nil {
		tensor.PinAll(slices.Concat(in, out), true) // for good: the device may have kept any of them
	}
	if err == nil && !slices.Equal(tensor.DTypes(out), b.node.OutTypes) {
		err = status.Invalidf("%s returned outputs of the dtypes %v, want %v",
			d.text, tensor.DTypes(out), b.node.OutTypes)
	}
	return out, err
}

// copyOut asks a custom device for an ordinary tensor with the value of one of its own.
func (d *Device) copyOut(s *Scope, h *tensor.Handle) *tensor.Handle {
	types := []dense.DType{h.DType()}
	node := &op.Node{Op: CopyToHost, Sig: &op.Signature{Name: CopyToHost}, InTypes: types, OutTypes: types}
	out, err := d.runCustom(s, &binding{node: node}, []*tensor.Handle{h})
	if err == nil && DeviceOf(out[0]) == d {
		err = status.Invalidf("%s answered %s with a tensor of its own", d.text, CopyToHost)
	}
	if err != nil {
		return tensor.Failed(h.DType(), status.At(err, CopyToHost, "", h.Type()))
	}
	return out[0]
}
