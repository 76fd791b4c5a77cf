//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// maxCopied is the size of the largest feed or result that is copied, which is quicker than sharing it.
const maxCopied = 4 << 10

// loan keeps a Go tensor in place while a TF_Tensor refers to it.
type loan struct {
	tensor dense.Tensor
	pinner runtime.Pinner
}

// lend takes over a reference to t.
func lend(t dense.Tensor) *loan {
	l := &loan{tensor: t}
	t.Expose()
	l.pinner.Pin(t.Pointer())
	return l
}

func (l *loan) end() {
	l.pinner.Unpin()
	tensor.Drop(l.tensor)
}

func dtypeOf(number int32) dense.DType {
	if number < 0 || number > 255 {
		return dense.Invalid
	}
	return dense.DType(number)
}

// importTensor returns a reference to the value of t, which shares t's memory unless it holds strings or has
// at most the given number of bytes.
func importTensor(t *C.TF_Tensor, mostCopied int) dense.Tensor {
	if t == nil {
		invalid("the tensor is NULL")
	}
	dtype, storage := dtypeOf(int32(t.dtype)), t.storage
	shape := array((*int)(unsafe.Pointer(t.dims)), t.rank)
	count := must(dense.CheckShape(dtype, shape))
	switch {
	case dtype.IsOpaque() && storage.owner == 0:
		invalid("a tensor of dtype %s can only be made by an op", dtype)
	case dtype.IsOpaque():
		return deref[loan](ref(storage.owner)).tensor.Retain()
	case count == 0:
		return dense.New(dtype, slices.Clone(shape)...)
	case dtype == dense.String:
		strings := dense.New(dtype, slices.Clone(shape)...)
		from, to := array((*C.TF_TString)(storage.data), count), dense.Data[string](strings)
		for i := range to {
			text, size := C.TF_StringGetDataPointer(&from[i]), C.TF_StringGetSize(&from[i])
			to[i] = string(array((*byte)(unsafe.Pointer(text)), int(size)))
		}
		return strings
	case count*dtype.Size() <= mostCopied:
		return (*dense.Pool)(nil).Clone(dense.At(dtype, storage.data, slices.Clone(shape), count))
	}
	references := (*int32)(unsafe.Pointer(&storage.references))
	atomic.AddInt32(references, 1)
	return dense.External(dtype, shape, storage.data, func() {
		if n := atomic.LoadInt32(references); n == 1 || !atomic.CompareAndSwapInt32(references, n, n-1) {
			C.runnel_release(storage) // only the last one has to enter C
		}
	})
}

// copyOfTensor is importTensor for a value that must not change with t, as an attribute must not.
func copyOfTensor(t *C.TF_Tensor) dense.Tensor { return importTensor(t, math.MaxInt) }

// exportTensor returns t as a TF_Tensor, and takes over the caller's reference.
func exportTensor(t dense.Tensor) (exported *C.TF_Tensor) {
	dims := unsafe.SliceData(t.Shape())
	dtype, shape, rank := C.int(t.DType()), (*C.int64_t)(unsafe.Pointer(dims)), C.int(t.Rank())
	switch {
	case t.DType().IsOpaque():
		exported = C.runnel_tensor_lent(dtype, shape, rank, nil, 0, C.runnel_ref(newRef(&loan{tensor: t})))
	case t.DType() == dense.String:
		defer tensor.Drop(t)
		exported = allocated(C.runnel_tensor_of_strings(shape, rank, C.size_t(t.Len())))
		to := array((*C.TF_TString)(exported.storage.data), t.Len())
		for i, s := range dense.Data[string](t) {
			C.TF_StringCopy(&to[i], (*C.char)(unsafe.Pointer(unsafe.StringData(s))), C.size_t(len(s)))
		}
	case len(t.Bytes()) <= maxCopied || uintptr(t.Pointer())%C.RUNNEL_ALIGNMENT != 0:
		defer tensor.Drop(t)
		exported = allocated(C.TF_AllocateTensor(dtype, shape, rank, C.size_t(len(t.Bytes()))))
		copy(array((*byte)(exported.storage.data), len(t.Bytes())), t.Bytes())
	default:
		l, data, size := lend(t), t.Pointer(), C.size_t(len(t.Bytes()))
		exported = C.runnel_tensor_lent(dtype, shape, rank, data, size, C.runnel_ref(newRef(l)))
	}
	return allocated(exported)
}

func allocated(t *C.TF_Tensor) *C.TF_Tensor {
	if t == nil {
		fail(status.ResourceExhausted, "there is no memory for a tensor")
	}
	return t
}

//export runnel_end_loan
func runnel_end_loan(owner ref) {
	defer contain()
	take[loan](owner).end()
}

//export TF_TensorFromProto
func TF_TensorFromProto(from *C.TF_Buffer, to *C.TF_Tensor, s *C.TF_Status) {
	defer report(s)
	decoded := exportTensor(must(wire.Tensor(decode(new(tfpb.TensorProto), (*byte)(from.data), int(from.length)))))
	defer C.TF_DeleteTensor(decoded)
	*decoded, *to = *to, *decoded
}

//export TFE_AllocateHostTensor
func TFE_AllocateHostTensor(_ ref, dtype int32, dims *int, rank int32, s *C.TF_Status) *C.TF_Tensor {
	defer report(s)
	must(dense.Admit(dtypeOf(dtype), array(dims, rank)))
	return exportTensor(dense.New(dtypeOf(dtype), slices.Clone(array(dims, rank))...))
}
