package eager

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/device"
)

// Device is a place where ops run. With neither a handler nor a custom function it is a local CPU. Those all share
// host memory, and since tensors are immutable, a copy between them moves no data.
type Device struct {
	rt      *Runtime
	name    device.Name
	text    string
	handler Handler
	custom  Custom
	remote  bool // of another task
}

// Custom is a device that is made of other ops. It is called as an op is issued, with inputs that may not be ready, on
// a scope that has no device and no tapes.
type Custom func(s *Scope, n *op.Node, f *Function, in []*Handle) ([]*Handle, error)

// CopyToHost is the op by which a custom device is asked for an ordinary tensor with the value of one of its own.
const CopyToHost = "_CopyToHost"

var hostName = device.Host.String()

// Name returns the full name. The nil Device is the host CPU.
func (d *Device) Name() string {
	if d == nil {
		return hostName
	}
	if name := d.fullName(); name != d.name {
		return name.String()
	}
	return d.text
}

// orNil returns d as handles record it.
func (d *Device) orNil() *Device {
	if d == d.rt.host {
		return nil
	}
	return d
}

func (d *Device) isCustom() bool { return d != nil && d.custom != nil }

func (d *Device) isCPU() bool { return d == nil || d.custom == nil && d.handler == nil }

// Devices returns the full names of the devices, in the order that they were added.
func (rt *Runtime) Devices() []string {
	rt.mu.RLock()
	defer rt.mu.RUnlock()
	return xslices.Map(rt.devices, (*Device).Name)
}

// AddCPU adds a CPU device with the lowest free index, and returns its full name.
func (rt *Runtime) AddCPU() string {
	for index := 1; ; index++ {
		if d, err := rt.add("CPU:"+strconv.Itoa(index), &Device{}); err == nil {
			return d.text
		}
	}
}

// AddHandler adds a device whose ops a handler runs.
func (rt *Runtime) AddHandler(name string, h Handler) (*Device, error) {
	return rt.add(name, &Device{handler: h})
}

// AddCustom adds a custom device.
func (rt *Runtime) AddCustom(name string, c Custom) (*Device, error) {
	if rt.config.Err != nil {
		return nil, rt.config.Err
	}
	return rt.add(name, &Device{custom: c})
}

func (rt *Runtime) add(name string, d *Device) (*Device, error) {
	parsed, err := device.Parse(name)
	if err != nil {
		return nil, err
	}
	if parsed.Type == "" {
		return nil, status.Invalidf("device name %q needs a type, as in LOG:0", name)
	}
	d.rt, d.name = rt, parsed.Over(device.Host)
	d.text = d.name.String()
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if slices.ContainsFunc(rt.devices, func(other *Device) bool { return other.name == d.name }) {
		return nil, status.Errorf(status.AlreadyExists, "there is already a device %s", d.text)
	}
	rt.devices = append(rt.devices, d)
	return d, nil
}

// match returns the first device that matches a request, or nil.
func (rt *Runtime) match(request device.Name) *Device {
	rt.mu.RLock()
	defer rt.mu.RUnlock()
	for _, d := range rt.devices {
		if request.Matches(d.name) || request.Matches(d.fullName()) {
			return d
		}
	}
	return nil
}

// resolve returns the device for a request.
func (rt *Runtime) resolve(request device.Name) (*Device, error) {
	if d := rt.match(request); d != nil {
		return d, nil
	}
	if rt.config.SoftPlacement {
		return rt.host, nil
	}
	return nil, status.Invalidf("no device matches %s; there are %s", request, strings.Join(rt.Devices(), ", "))
}

// Wrap returns a tensor of a custom device, which holds a value that only that device understands.
func (d *Device) Wrap(value any, dtype dense.DType, shape op.Shape) *Handle {
	if !dtype.Valid() {
		return Failed(dtype, status.Invalidf("a tensor of %s cannot have %s", d.text, dtype))
	}
	return (&more{device: d, shape: shape, wrapped: value}).handle(dtype)
}

// Unwrap returns the value that Wrap was given, if h is a tensor of d.
func (d *Device) Unwrap(h *Handle) (value any, ok bool) {
	if h.placed() != d || h.more().symbol != nil {
		return nil, false
	}
	return h.more().wrapped, true
}

func (d *Device) runCustom(s *Scope, b *binding, in []*Handle) (out []*Handle, err error) {
	inner := s.NoGrad().derive(func(c *Scope) { c.request, c.device = device.Name{}, nil })
	event := Event{
		Op: b.node.Op, Device: d.text, Handler: "custom", Async: s.executor.async, Function: b.function != nil,
	}
	err = s.observe(event, func() (err error) {
		out, err = d.custom(inner, b.node, b.function, slices.Clone(in))
		return err
	})
	if err == nil {
		err = firstFailure(out)
	}
	if err == nil {
		pinAll(slices.Concat(in, out), true) // for good: the device may have kept any of them
	}
	if err == nil && !slices.Equal(dtypesOf(out), b.node.OutTypes) {
		err = status.Invalidf("%s returned outputs of the dtypes %v, want %v", d.text, dtypesOf(out), b.node.OutTypes)
	}
	return out, err
}

// copyToHost asks a custom device for the value of one of its tensors.
func (d *Device) copyToHost(ctx context.Context, h *Handle) *Handle {
	return d.copyOut(d.rt.Scope(ctx), h)
}

func (d *Device) copyOut(s *Scope, h *Handle) *Handle {
	types := []dense.DType{h.dtype}
	node := &op.Node{Op: CopyToHost, Sig: &op.Signature{Name: CopyToHost}, InTypes: types, OutTypes: types}
	out, err := d.runCustom(s, &binding{node: node}, []*Handle{h})
	if err == nil && out[0].placed() == d {
		err = status.Invalidf("%s answered %s with a tensor of its own", d.text, CopyToHost)
	}
	if err != nil {
		return Failed(h.dtype, status.At(err, CopyToHost, "", h.Type()))
	}
	return out[0]
}

// placed returns h's device, which is nil for the host CPU.
func (h *Handle) placed() *Device {
	if h.more() == nil {
		return nil
	}
	return h.more().device
}

// Device returns the full name of the device whose op made h.
func (h *Handle) Device() string {
	if h.Components() != nil {
		return device.Name{Type: "COMPOSITE"}.Over(device.Host).String()
	}
	if r := h.remote(); r != nil {
		return r.Device()
	}
	return h.placed().Name()
}

// BackingDevice waits for h, and returns the full name of the device whose memory holds it.
func (h *Handle) BackingDevice() string {
	if d := h.placed(); d != nil && d.handler != nil && h.await(context.Background()) == nil && h.value().Valid() {
		return hostName
	}
	return h.Device()
}
