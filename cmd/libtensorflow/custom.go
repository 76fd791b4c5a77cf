//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/device"
)

// customDevice is a device that the program implements. Its callbacks are given the program's own TFE_Op and handles,
// on the program's thread, and its tensors end when their last handle is deleted. So, as in TensorFlow, it takes its
// ops before the runtime sees them.
type customDevice struct {
	context ref
	name    string
	methods C.TFE_CustomDevice
	info    C.uintptr_t
}

// customTensor is a value that only a custom device understands.
type customTensor struct {
	device  *customDevice
	dtype   dense.DType
	methods C.TFE_CustomDeviceTensorHandle
	data    uintptr
}

func (c *eagerContext) customDevice(name string) *customDevice {
	if d, ok := c.devices.Load(name); ok {
		return d.(*customDevice)
	}
	return nil
}

//export TFE_RegisterCustomDevice
func TFE_RegisterCustomDevice(ctx ref, methods C.TFE_CustomDevice, name *C.char, info C.uintptr_t, s *C.TF_Status) {
	defer report(s)
	c, d := deref[eagerContext](ctx), &customDevice{ctx, goString(name), methods, info}
	n, err := device.Parse(d.name)
	if err != nil || slices.Contains([]string{n.Job, n.Replica, n.Task, n.Type, n.Index}, "") {
		invalid("%q is not a full device name, as /job:localhost/replica:0/task:0/device:CUSTOM:0 is", d.name)
	}
	if slices.Contains(c.runtime.Devices(), d.name) {
		fail(status.AlreadyExists, "there is already a device %s", d.name)
	}
	if _, taken := c.devices.LoadOrStore(d.name, d); taken {
		fail(status.AlreadyExists, "there is already a custom device %s", d.name)
	}
}

//export TFE_IsCustomDevice
func TFE_IsCustomDevice(ctx ref, name *C.char) bool {
	defer contain()
	return deref[eagerContext](ctx).customDevice(goString(name)) != nil
}

//export TFE_NewCustomDeviceTensorHandle
func TFE_NewCustomDeviceTensorHandle(ctx ref, name *C.char, dtype int32, data uintptr,
	methods C.TFE_CustomDeviceTensorHandle, s *C.TF_Status,
) ref {
	defer report(s)
	t := &customTensor{deref[eagerContext](ctx).customDevice(goString(name)), dtypeOf(dtype), methods, data}
	if t.device == nil {
		t.destroy()
		invalid("there is no custom device %s", goString(name))
	}
	h := newHandle(nil)
	h.custom = t
	return h.self
}

func (t *customTensor) destroy() { C.runnel_destroy(t.methods.destroy, C.uintptr_t(t.data)) }

func (t *customTensor) shape() (dims []int) {
	callBack(func(s *C.TF_Status) {
		for axis := range C.runnel_rank(t.methods, C.uintptr_t(t.data), s) {
			if s.code == C.TF_OK {
				dims = append(dims, int(C.runnel_dim(t.methods, C.uintptr_t(t.data), axis, s)))
			}
		}
	})
	return dims
}

func (d *customDevice) destroy() { C.runnel_destroy(d.methods.destroy, d.info) }

func (d *customDevice) copyIn(h *tensorHandle) *tensorHandle {
	var copied C.runnel_ref
	callBack(func(s *C.TF_Status) {
		copied = C.runnel_copy_in(d.methods, d.info, C.runnel_ref(d.context), C.runnel_ref(h.self), s)
	})
	return deref[tensorHandle](ref(copied))
}

func (d *customDevice) copyOut(h *tensorHandle, target string) *tensorHandle {
	var copied C.runnel_ref
	callBack(func(s *C.TF_Status) {
		copied = C.runnel_copy_out(d.methods, d.info, C.runnel_ref(d.context), C.runnel_ref(h.self), intern(target), s)
	})
	return deref[tensorHandle](ref(copied))
}

// execute fills results, and returns how many there are.
func (d *customDevice) execute(o *eagerOp, results []ref) int {
	count, first := C.int(len(results)), (*C.runnel_ref)(unsafe.Pointer(unsafe.SliceData(results)))
	callBack(func(s *C.TF_Status) { C.runnel_execute(d.methods, d.info, C.runnel_ref(o.self), &count, first, s) })
	return int(count)
}

// customPlacement returns the custom device that runs o: the one that it asks for, or else that of its inputs.
func (o *eagerOp) customPlacement() (d *customDevice) {
	if o.device != "" {
		if d = o.context.customDevice(o.device); d != nil {
			return d
		}
	}
	for _, h := range o.inputs {
		if h.custom == nil {
			continue
		}
		if d != nil && d != h.custom.device {
			invalid("%s has inputs on two custom devices, %s and %s", o.name, d.name, h.device())
		}
		d = h.custom.device
	}
	claimed := false
	if d != nil {
		callBack(func(s *C.TF_Status) { claimed = bool(C.runnel_claims(d.methods, C.runnel_ref(o.self), s)) })
	}
	if !claimed {
		return nil
	}
	return d
}
