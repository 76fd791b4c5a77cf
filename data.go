package runnel

import (
	"context"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Scalar returns a tensor of rank 0.
func Scalar[T Element](value T) *Tensor { return FromSlice([]T{value}, Shape{}...) }

// FromSlice returns a tensor with a copy of values, in row-major order. With no shape it is a vector, and one size may
// be -1 for whatever fits. A shape that does not fit gives a poisoned tensor.
func FromSlice[T Element](values []T, shape ...int) *Tensor {
	t, room := alloc(dense.DType(DTypeOf[T]()), len(values), shape)
	if room.Valid() {
		copy(dense.Data[T](room), values)
	}
	return t
}

// FromBytes is [FromSlice] for the raw, little-endian elements of any dtype that has a fixed size.
func FromBytes(dtype DType, data []byte, shape ...int) *Tensor {
	n, err := countBytes(dtype, data)
	if err != nil {
		return Poison(err)
	}
	t, room := alloc(dense.DType(dtype), n, shape)
	if room.Valid() {
		copy(room.Bytes(), data)
	}
	return t
}

// Zeros returns a tensor of zeros, or of empty strings. With no shape it is a scalar.
func Zeros(dtype DType, shape ...int) *Tensor {
	if dtype.Size() == 0 && dtype != String {
		return Poison(status.Invalidf("a tensor of %s cannot be zeros", dtype))
	}
	h, room, err := tensor.Alloc(dense.DType(dtype), shape)
	if err != nil {
		return Poison(err)
	}
	room.Zero()
	return (*Tensor)(h)
}

// Borrow is [FromSlice] without the copy. The caller must not change values while the tensor, or anything computed from
// it, is in use; the runtime never does.
func Borrow[T Element](values []T, shape ...int) *Tensor {
	dtype := dense.DType(DTypeOf[T]())
	shape, err := fit(dtype, len(values), shape)
	if err != nil {
		return Poison(err)
	}
	whole := dense.Wrap(dtype, unsafe.Pointer(unsafe.SliceData(values)), len(values))
	return (*Tensor)(tensor.Wrap(whole.Reshape(slices.Clone(shape))))
}

// External is [Borrow] for memory that Go does not own, such as a mapped file. It calls release exactly once: when the
// tensor has been released and nothing needs the memory any more, or else after the last tensor over it is collected,
// or at once if the arguments are wrong. The data must be aligned for the dtype.
func External(dtype DType, data []byte, release func(), shape ...int) *Tensor {
	if release == nil {
		release = func() {}
	}
	start := unsafe.Pointer(unsafe.SliceData(data))
	n, err := countBytes(dtype, data)
	if err == nil {
		shape, err = fit(dense.DType(dtype), n, shape)
	}
	if err == nil && n > 0 && uintptr(start)%uintptr(alignment(dtype)) != 0 {
		err = status.Invalidf("the memory is not aligned for %s", dtype)
	}
	if err != nil {
		release()
		return Poison(err)
	}
	return (*Tensor)(tensor.Wrap(dense.External(dense.DType(dtype), shape, start, release)))
}

func alignment(dtype DType) int {
	if dtype.IsComplex() {
		return dtype.Size() / 2
	}
	return dtype.Size()
}

func countBytes(dtype DType, data []byte) (int, error) {
	switch size := dtype.Size(); {
	case size == 0:
		return 0, status.Invalidf("a tensor of %s cannot be made from bytes", dtype)
	case len(data)%size != 0:
		return 0, status.Invalidf("%d bytes are not a whole number of %s", len(data), dtype)
	case dtype == Bool && slices.ContainsFunc(data, func(b byte) bool { return b > 1 }):
		return 0, status.Invalidf("a byte of a bool tensor must be 0 or 1")
	default:
		return len(data) / size, nil
	}
}

// alloc returns a tensor of n elements, and the room for them unless it is poisoned.
func alloc(dtype dense.DType, n int, shape []int) (*Tensor, dense.Tensor) {
	shape, err := fit(dtype, n, shape)
	if err != nil {
		return Poison(err), dense.Tensor{}
	}
	h, room, _ := tensor.Alloc(dtype, shape) // fit has checked the shape
	return (*Tensor)(h), room
}

// fit completes a shape that is to hold n elements.
func fit(dtype dense.DType, n int, given []int) ([]int, error) {
	shape := given
	if shape == nil {
		shape = []int{n}
	} else if open := slices.Index(shape, Open); open >= 0 {
		shape = slices.Clone(shape)
		shape[open] = 1
		shape[open] = n / max(dense.Count(shape), 1)
	}
	count, err := dense.CheckShape(dtype, shape)
	if err == nil && count != n {
		err = status.Invalidf("%d elements cannot have the shape %s", n, dense.FormatShape(given))
	}
	return shape, err
}

// host waits for a tensor that must have elements of type T.
func host[T Element](t *Tensor) (dense.Tensor, error) {
	value, err := t.handle().Host(context.Background())
	if want := DTypeOf[T](); err == nil && DType(value.DType().Storage()) != want {
		tensor.Drop(value)
		return dense.Tensor{}, status.Invalidf("cannot read %s as %s", value.Type(), want)
	}
	return value, err
}

// Data waits for a tensor and returns a copy of its elements, in row-major order. T must match its dtype.
func Data[T Element](t *Tensor) ([]T, error) {
	value, err := host[T](t)
	if err != nil {
		return nil, err
	}
	defer tensor.Drop(value)
	return append([]T{}, dense.Data[T](value)...), nil
}

// View is [Data] without the copy. The caller must not change the elements. They are never recycled or overwritten,
// even after [Tensor.Release]; only for [External] memory must the tensor be kept alive meanwhile.
func View[T Element](t *Tensor) ([]T, error) {
	value, err := host[T](t)
	if err != nil {
		return nil, err
	}
	return dense.Data[T](value), nil
}

// Item waits for a tensor of one element, and returns that.
func Item[T Element](t *Tensor) (item T, err error) {
	value, err := host[T](t)
	if err != nil {
		return item, err
	}
	defer tensor.Drop(value)
	if value.Len() != 1 {
		return item, status.Invalidf("%s does not have exactly one element", value.Type())
	}
	return dense.Data[T](value)[0], nil
}

// Bytes waits for a tensor whose dtype has a fixed size, and returns a copy of its raw, little-endian elements.
func (t *Tensor) Bytes() ([]byte, error) {
	value, err := t.handle().Host(context.Background())
	if err != nil {
		return nil, err
	}
	defer tensor.Drop(value)
	if value.DType().IsBoxed() {
		return nil, status.Invalidf("%s has no raw bytes", value.Type())
	}
	return append([]byte{}, value.Bytes()...), nil
}
