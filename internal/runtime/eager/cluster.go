package eager

import (
	"context"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/runtime/device"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Cluster is the handler of every remote device. It also runs, whatever their device, the ops that it claims, and the
// functions that have such ops or that involve a remote device. Its inputs may be on any task, or packed.
// Its buffers are tensor.Located.
type Cluster interface {
	Handler
	Uploader
	// Claims reports whether an op waits for other devices.
	Claims(op string) bool
}

// membership is a runtime's place in a cluster.
type membership struct {
	Cluster
	task    device.Name
	uploads *Device // stands for all remote devices as the place of mirrors
}

// Join gives the runtime's own devices the name of a task, and hands the cluster's work to c.
func (rt *Runtime) Join(c Cluster, task device.Name) error {
	if !rt.cluster.CompareAndSwap(nil, &membership{c, task, &Device{rt: rt, handler: c}}) {
		return status.Errorf(status.FailedPrecondition, "the runtime is already in a cluster")
	}
	rt.ClearCaches()
	return nil
}

// Leave undoes Join.
func (rt *Runtime) Leave() {
	rt.SetRemoteDevices(nil)
	rt.cluster.Store(nil)
	rt.ClearCaches()
}

// SetRemoteDevices makes these the devices of the other tasks. Those that were there already stay the same.
func (rt *Runtime) SetRemoteDevices(names []string) {
	defer rt.ClearCaches()
	m := rt.cluster.Load()
	rt.mu.Lock()
	defer rt.mu.Unlock()
	old := rt.devices
	rt.devices = slices.DeleteFunc(slices.Clone(old), (*Device).isRemote)
	for _, name := range names {
		if i := slices.IndexFunc(old, func(d *Device) bool { return d.remote && d.text == name }); i >= 0 {
			rt.devices = append(rt.devices, old[i])
		} else if parsed, err := device.Parse(name); err == nil && m != nil {
			rt.devices = append(rt.devices, &Device{rt: rt, name: parsed, text: name, handler: m.Cluster, remote: true})
		}
	}
}

func (d *Device) isRemote() bool { return d != nil && d.remote }

// fullName returns d's name in the cluster. A local device also keeps answering to the one that it had before.
func (d *Device) fullName() device.Name {
	if m := d.rt.cluster.Load(); m != nil && !d.remote {
		return m.task.Over(d.name)
	}
	return d.name
}

func (rt *Runtime) claims(op string) bool {
	m := rt.cluster.Load()
	return m != nil && m.Claims(op)
}

// distributes reports whether the cluster must place and run an op, although its device may be local.
func (s *Scope) distributes(b *binding, in []*tensor.Handle) bool {
	if s.rt.cluster.Load() == nil || !s.device.isCPU() && !s.device.isRemote() {
		return false
	}
	if b.function == nil || b.scatters || slices.ContainsFunc(in, func(h *tensor.Handle) bool {
		return DeviceOf(h).isCustom()
	}) {
		return b.function == nil && b.distributed
	}
	return b.distributed || s.device.isRemote() || slices.ContainsFunc(in, func(h *tensor.Handle) bool {
		return IsPacked(h) || h.DType() == dense.Resource && DeviceOf(h).isRemote()
	})
}

// worthMirroring is the size in bytes from which the copies of a local tensor on other tasks are kept with it.
const worthMirroring = 16 << 10

// input returns the value of a ready, pinned handle as the cluster takes it.
func (m *membership) input(ctx context.Context, h *tensor.Handle) (v Value, err error) {
	if _, remote := h.Buffer().(tensor.Located); remote {
		return Value{Buffer: h.Buffer()}, nil
	}
	switch t := h.Value(); {
	case IsPacked(h):
		v.Packed, err = xslices.TryMap(Components(h), func(h *tensor.Handle) (Value, error) { return m.input(ctx, h) })
	case t.Valid() && t.Len()*h.DType().Size() > worthMirroring:
		v, err = valueOn(ctx, h, m.uploads)
	default:
		v, err = valueOn(ctx, h, nil)
	}
	if d := DeviceOf(h); d != nil && d.isCPU() {
		v.Device = d.Name()
	}
	return v, err
}
