package runnel

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Devices returns the full name of each device, such as /job:localhost/replica:0/task:0/device:CPU:0.
func (rt *Runtime) Devices() []string { return rt.internal().Devices() }

// AddCPU adds a virtual CPU device, and returns its full name.
func (rt *Runtime) AddCPU() string { return rt.internal().AddCPU() }

// CustomDevice is a device that is made of other ops: one that logs them, say, or runs each on several devices.
type CustomDevice interface {
	// Execute is called as each op or function is issued on the device, or on one of its tensors, and returns the
	// outputs. The scope has no device and no tapes. The op is the callee's to change and run; its inputs may be
	// ordinary tensors or the device's own, and need not be ready.
	//
	// A tensor is copied to the device by the op Identity, and from it by the op [CopyToHost].
	Execute(s *Scope, op *Op) ([]*Tensor, error)
}

// CopyToHost is the name of the op by which a [CustomDevice] is given one of its own tensors, and asked for an ordinary
// one with its value.
const CopyToHost = eager.CopyToHost

// CustomDeviceFunc is a function as a [CustomDevice].
type CustomDeviceFunc func(s *Scope, op *Op) ([]*Tensor, error)

// Execute calls f.
func (f CustomDeviceFunc) Execute(s *Scope, op *Op) ([]*Tensor, error) {
	if f == nil {
		return nil, status.Nil("device's function")
	}
	return f(s, op)
}

// Device is a [CustomDevice] that has been added to a runtime. It makes and opens that device's tensors.
type Device eager.Device

// AddDevice adds a custom device under a name such as "LOG:0".
func (rt *Runtime) AddDevice(name string, d CustomDevice) (*Device, error) {
	if d == nil {
		return nil, status.Nil("device")
	}
	added, err := rt.internal().AddCustom(name,
		func(s *eager.Scope, n *op.Node, f *eager.Function, in []*tensor.Handle) ([]*tensor.Handle, error) {
			out, err := d.Execute((*Scope)(s), opOf(n, f, tensors(in)))
			return handles(out), err
		})
	return (*Device)(added), err
}

// Name returns the device's full name.
func (d *Device) Name() string { return (*eager.Device)(d).Name() }

// Wrap returns a tensor on d, which holds any value that the device likes.
func (d *Device) Wrap(value any, dtype DType, shape Shape) *Tensor {
	if d == nil {
		return Poison(status.Nil("device"))
	}
	return (*Tensor)((*eager.Device)(d).Wrap(value, dense.DType(dtype), shape.internal()))
}

// Unwrap returns the value that [Device.Wrap] was given, if t is a tensor of d.
func (d *Device) Unwrap(t *Tensor) (value any, ok bool) {
	if d == nil {
		return nil, false
	}
	return (*eager.Device)(d).Unwrap(t.handle())
}

// Pack returns one tensor that stands for a component on each of several devices. An op takes the component that is on
// its own device, so one traced function can be given a value for every device that it spans.
func Pack(components ...*Tensor) *Tensor { return (*Tensor)(eager.Pack(handles(components))) }

// Unpack returns the components of a tensor that [Pack] made, or nil.
func (t *Tensor) Unpack() []*Tensor { return slices.Clone(tensors(eager.Components(t.handle()))) }

// fallback is a custom device as a handler.
type fallback struct {
	device CustomDevice
	plain  *Runtime
}

func (fallback) Name() string { return "fallback" }

func (fallback) Accepts(*op.Node) bool { return true }

func (f fallback) Run(r *eager.Request) ([]eager.Value, error) {
	ctx := r.Env.Context
	inputs := xslices.Map(r.Inputs, func(v eager.Value) *Tensor { return lend(v.Host) })
	out, err := f.device.Execute(f.plain.Scope(ctx), opOf(r.Node, nil, inputs))
	values := make([]eager.Value, len(out))
	for i := 0; i < len(out) && err == nil; i++ {
		values[i].Host, err = out[i].handle().Host(ctx)
	}
	return values, err
}
