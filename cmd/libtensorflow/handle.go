//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/device"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// tensorHandle is a TFE_TensorHandle. As in TensorFlow it is counted, and all who share it use the same pointer.
type tensorHandle struct {
	self       ref
	references atomic.Int32
	tensor     *tensor.Handle // nil on a custom device
	custom     *customTensor

	pinning sync.Once
	lent    *loan // once C has asked for the address of the elements
}

func newHandle(value *tensor.Handle) *tensorHandle {
	h := &tensorHandle{tensor: value}
	h.self = newRef(h)
	return h.retain()
}

func (h *tensorHandle) retain() *tensorHandle {
	h.references.Add(1)
	return h
}

func (h *tensorHandle) release() {
	if h.references.Add(-1) > 0 {
		return
	}
	h.self.drop()
	if h.lent != nil {
		h.lent.end()
	}
	if h.tensor.Release(); h.custom != nil {
		h.custom.destroy()
	}
}

func (h *tensorHandle) dtype() dense.DType {
	if h.custom != nil {
		return h.custom.dtype
	}
	return h.tensor.DType()
}

// shape waits only if the dimensions are not known yet.
func (h *tensorHandle) shape() []int {
	if h.custom != nil {
		return h.custom.shape()
	}
	if shape := h.tensor.Shape(); shape.Known() {
		return shape.Dims
	}
	check(h.tensor.Wait(context.Background()))
	return h.tensor.Shape().Dims
}

func (h *tensorHandle) device() string {
	if h.custom != nil {
		return h.custom.device.name
	}
	return h.tensor.DeviceName()
}

// host returns a reference to the value.
func (h *tensorHandle) host() dense.Tensor {
	if h.custom != nil {
		fail(status.Unimplemented, "the tensor is on the custom device %s: copy it to a CPU first", h.device())
	}
	return must(h.tensor.Host(context.Background()))
}

// pinned returns the value, which stays at its address for as long as h lasts.
func (h *tensorHandle) pinned() dense.Tensor {
	if h.custom != nil || h.dtype().IsBoxed() {
		invalid("a tensor of dtype %s on %s has no memory that C can use", h.dtype(), h.device())
	}
	t := h.host()
	defer tensor.Drop(t)
	h.pinning.Do(func() { h.lent = lend(t.Retain()) })
	return h.lent.tensor
}

//export TFE_NewTensorHandle
func TFE_NewTensorHandle(t *C.TF_Tensor, s *C.TF_Status) ref {
	defer report(s)
	return newHandle(tensor.Wrap(importTensor(t, 0))).self
}

//export TFE_NewTensorHandleFromTensor
func TFE_NewTensorHandleFromTensor(_ ref, t *C.TF_Tensor, s *C.TF_Status) ref {
	return TFE_NewTensorHandle(t, s)
}

//export TFE_NewTensorHandleFromDeviceMemory
func TFE_NewTensorHandleFromDeviceMemory(ctx ref, name *C.char, dtype int32, dims *int, rank int32, data unsafe.Pointer,
	size int, free C.runnel_deallocator, arg unsafe.Pointer, s *C.TF_Status,
) ref {
	defer report(s)
	shape := (*C.int64_t)(unsafe.Pointer(dims))
	t := C.runnel_tensor_over(C.int(dtype), shape, C.int(rank), data, C.size_t(size), free, arg)
	if t == nil {
		invalid("%d bytes cannot hold a %s%s", size, dtypeOf(dtype), dense.FormatShape(array(dims, rank)))
	}
	defer C.TF_DeleteTensor(t)
	h := newHandle(tensor.Wrap(importTensor(t, 0)))
	defer h.release()
	return deref[eagerContext](ctx).copyTo(h, goString(name)).self
}

//export TFE_DeleteTensorHandle
func TFE_DeleteTensorHandle(h ref) {
	defer contain()
	if h != 0 {
		deref[tensorHandle](h).release()
	}
}

//export TFE_TensorHandleCopySharingTensor
func TFE_TensorHandleCopySharingTensor(h ref, s *C.TF_Status) ref {
	defer report(s)
	return deref[tensorHandle](h).retain().self
}

//export TFE_TensorHandleDataType
func TFE_TensorHandleDataType(h ref) int32 {
	defer contain()
	return int32(deref[tensorHandle](h).dtype())
}

//export TFE_TensorHandleNumDims
func TFE_TensorHandleNumDims(h ref, s *C.TF_Status) (rank int32) {
	defer report(s)
	rank = -1
	return int32(len(deref[tensorHandle](h).shape()))
}

//export TFE_TensorHandleNumElements
func TFE_TensorHandleNumElements(h ref, s *C.TF_Status) (count int) {
	defer report(s)
	count = -1
	return dense.Count(deref[tensorHandle](h).shape())
}

//export TFE_TensorHandleDim
func TFE_TensorHandleDim(h ref, axis int32, s *C.TF_Status) (size int) {
	defer report(s)
	size = -1
	shape := deref[tensorHandle](h).shape()
	if axis < 0 || int(axis) >= len(shape) {
		invalid("a tensor of shape %s has no axis %d", dense.FormatShape(shape), axis)
	}
	return shape[axis]
}

//export TFE_TensorHandleDeviceName
func TFE_TensorHandleDeviceName(h ref, s *C.TF_Status) *C.char {
	defer report(s)
	return intern(deref[tensorHandle](h).device())
}

//export TFE_TensorHandleBackingDeviceName
func TFE_TensorHandleBackingDeviceName(h ref, s *C.TF_Status) *C.char {
	defer report(s)
	handle := deref[tensorHandle](h)
	if handle.custom != nil {
		return intern(handle.device())
	}
	return intern(eager.BackingDevice(handle.tensor))
}

//export TFE_TensorHandleDeviceType
func TFE_TensorHandleDeviceType(h ref, s *C.TF_Status) *C.char {
	defer report(s)
	return intern(must(device.Parse(deref[tensorHandle](h).device())).Type)
}

//export TFE_TensorHandleDeviceID
func TFE_TensorHandleDeviceID(h ref, s *C.TF_Status) (index int32) {
	defer report(s)
	index = -1
	return int32(must(strconv.Atoi(must(device.Parse(deref[tensorHandle](h).device())).Index)))
}

//export TFE_TensorHandleGetStatus
func TFE_TensorHandleGetStatus(h ref, s *C.TF_Status) {
	defer report(s)
	if handle := deref[tensorHandle](h); handle.custom == nil {
		check(handle.tensor.Wait(context.Background()))
	}
}

//export TFE_TensorHandleResolve
func TFE_TensorHandleResolve(h ref, s *C.TF_Status) *C.TF_Tensor {
	defer report(s)
	return exportTensor(deref[tensorHandle](h).host())
}

// The result is a number because the elements of a small tensor, which are pinned and hold no pointer, lie inside an
// object that does. Cgo's check cannot tell them apart.
//
//export TFE_TensorHandleDevicePointer
func TFE_TensorHandleDevicePointer(h ref, s *C.TF_Status) uintptr {
	defer report(s)
	handle := deref[tensorHandle](h)
	if handle.custom != nil {
		return handle.custom.data
	}
	return uintptr(handle.pinned().Pointer())
}

//export TFE_TensorHandleDeviceMemorySize
func TFE_TensorHandleDeviceMemorySize(h ref, s *C.TF_Status) int {
	defer report(s)
	return len(deref[tensorHandle](h).pinned().Bytes())
}

func (c *eagerContext) copyTo(h *tensorHandle, name string) *tensorHandle {
	if h.custom != nil {
		return h.custom.device.copyOut(h, name)
	}
	if d := c.customDevice(name); d != nil {
		return d.copyIn(h)
	}
	copied := c.scope().CopyTo(h.tensor, name)
	check(copied.Failure())
	return newHandle(copied)
}

//export TFE_TensorHandleCopyToDevice
func TFE_TensorHandleCopyToDevice(h, ctx ref, name *C.char, s *C.TF_Status) ref {
	defer report(s)
	return deref[eagerContext](ctx).copyTo(deref[tensorHandle](h), goString(name)).self
}
