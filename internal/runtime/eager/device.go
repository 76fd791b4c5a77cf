package eager

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/runtime/device"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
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

// LocalName returns the name that d was added under, which joining a cluster does not change.
func (d *Device) LocalName() string { return d.text }

// Tag returns d as handles record it: nil for the host CPU.
func (d *Device) Tag() tensor.Device {
	if d == nil || d == d.rt.host {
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

// DeviceOf returns h's device, which is nil for the host CPU.
func DeviceOf(h *tensor.Handle) *Device {
	d, _ := h.Device().(*Device)
	return d
}

// BackingDevice waits for h, and returns the full name of the device whose memory holds it.
func BackingDevice(h *tensor.Handle) string {
	if d := DeviceOf(h); d != nil && d.handler != nil && h.Await(context.Background()) == nil && h.Value().Valid() {
		return hostName
	}
	return h.DeviceName()
}

// find returns the device that a node asks for, or nil if it names none here: graphs come from other machines.
func (rt *Runtime) find(name string) *Device {
	if name == "" {
		return nil
	}
	request, err := device.Parse(name)
	if err != nil {
		return nil
	}
	return rt.match(request)
}
