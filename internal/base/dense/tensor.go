// Package dense holds tensors in host memory.
//
// A Tensor is a small value: a dtype, a shape and a pointer to row-major elements. Copying it copies no data. Once a
// tensor has been filled and handed on, its elements and its shape are immutable.
//
// # Memory
//
// All memory belongs to the garbage collector, so forgetting a tensor is always safe. Reference counts exist only to
// allow reuse: whoever makes a tensor holds one reference, Retain adds one, and Pool.Release drops one. A buffer whose
// count reaches zero is recycled, and one whose count is one may be overwritten by its holder (see TryOverwrite). So
// the single rule is: to keep a tensor that someone lent you, Retain it. Releasing is optional.
package dense

import (
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// Tensor is an array in host memory. The zero Tensor is not Valid.
type Tensor struct {
	// Four words are the most that the compiler keeps in registers. Any more, and each method call copies the Tensor
	// through memory, which costs as much as a small op.
	data unsafe.Pointer
	dims *int
	buf  *buffer // nil for memory that is never recycled or overwritten
	info uint64  // from the top: the number of elements, the rank and the dtype
}

// view returns a tensor over t's memory with another dtype and shape. The shape has n elements, and is kept.
func (t Tensor) view(dtype DType, shape []int, n int) Tensor {
	return Tensor{t.data, unsafe.SliceData(shape), t.buf, uint64(n)<<16 | uint64(len(shape))<<8 | uint64(dtype)}
}

// New returns a tensor of zeros. Like Pool.New, it panics with a *status.Error if CheckShape fails.
func New(dtype DType, shape ...int) Tensor {
	t := (*Pool)(nil).New(dtype, slices.Clone(shape))
	t.Zero()
	return t
}

// Of returns a tensor that aliases values, which must not change while the tensor is in use. With no shape it is a
// vector. It panics with a *status.Error if the shape does not hold exactly len(values) elements.
func Of[T Element](values []T, shape ...int) Tensor {
	if shape == nil {
		shape = []int{len(values)}
	}
	return Wrap(DTypeOf[T](), unsafe.Pointer(unsafe.SliceData(values)), len(values)).Reshape(slices.Clone(shape))
}

// Scalar returns a tensor of rank 0.
func Scalar[T Element](value T) Tensor {
	return Tensor{data: unsafe.Pointer(&value)}.view(DTypeOf[T](), nil, 1)
}

// Box returns a scalar of dtype Resource or Variant that holds object.
func Box(dtype DType, object any) Tensor {
	return Tensor{data: unsafe.Pointer(&object)}.view(dtype, nil, 1)
}

// At returns a tensor over memory that the caller keeps valid. It keeps shape, and trusts that it has n elements.
func At(dtype DType, data unsafe.Pointer, shape []int, n int) Tensor {
	return Tensor{data: data}.view(dtype, shape, n)
}

// Wrap returns a vector of n elements over memory that the caller keeps valid and unchanged.
func Wrap(dtype DType, data unsafe.Pointer, n int) Tensor {
	return Tensor{data: data}.view(dtype, []int{n}, n)
}

// Data returns t's elements without copying. T may be any type of the element's width (uint32 to move float32s, int8
// for qint8), except that strings are string, and resources and variants are any.
func Data[T any](t Tensor) []T {
	var zero T
	if unsafe.Sizeof(zero) != uintptr(dtypes[t.DType()].size) {
		panic("dense: element type of the wrong width")
	}
	return unsafe.Slice((*T)(t.data), t.Len())
}

// SizeOf returns the bytes that an element of type T takes.
func SizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// Bytes returns the memory of a tensor whose dtype is not boxed.
func (t Tensor) Bytes() []byte {
	if t.DType().IsBoxed() {
		panic("dense: bytes of a boxed tensor")
	}
	return unsafe.Slice((*byte)(t.data), t.Len()*t.DType().Size())
}

// TextSize returns the total length of the elements of a string tensor.
func (t Tensor) TextSize() (size int) {
	for _, s := range Data[string](t) {
		size += len(s)
	}
	return size
}

// Pointer returns the address of the first element, for code that serves every dtype.
func (t Tensor) Pointer() unsafe.Pointer { return t.data }

// Valid reports whether t is a tensor rather than the zero value.
func (t Tensor) Valid() bool { return t.DType() != Invalid }

// DType returns the type of the elements.
func (t Tensor) DType() DType { return DType(t.info) }

// Shape returns the dimensions. The slice is shared: do not change it.
func (t Tensor) Shape() []int { return unsafe.Slice(t.dims, uint8(t.info>>8)) }

// Rank returns the number of dimensions.
func (t Tensor) Rank() int { return int(uint8(t.info >> 8)) }

// Dim returns one dimension. A negative axis counts from the end.
func (t Tensor) Dim(axis int) int {
	if axis < 0 {
		axis += t.Rank()
	}
	return t.Shape()[axis]
}

// Len returns the number of elements.
func (t Tensor) Len() int { return int(t.info >> 16) }

// Reshape returns a view with the given shape, which it keeps. Like every view, it shares t's reference and adds none.
// It panics with a *status.Error if the number of elements differs.
func (t Tensor) Reshape(shape []int) Tensor {
	if mustCount(t.DType(), shape) != t.Len() {
		panic(status.Invalidf("cannot give %d elements the shape %s", t.Len(), FormatShape(shape)))
	}
	return t.view(t.DType(), shape, t.Len())
}

// Slice returns a view of the elements that start at the flat index offset, with the given shape, which it keeps.
func (t Tensor) Slice(offset int, shape []int) Tensor {
	n := mustCount(t.DType(), shape)
	if offset < 0 || offset > t.Len()-n {
		panic("dense: slice out of range")
	}
	if n > 0 {
		t.data = unsafe.Add(t.data, offset*t.DType().Size())
	}
	return t.view(t.DType(), shape, n)
}

// Row returns a view of t[i], one rank lower.
func (t Tensor) Row(i int) Tensor { return t.Slice(i*(t.Len()/t.Shape()[0]), t.Shape()[1:]) }

// Bitcast returns a view of the same bytes as another dtype, with the given shape, which it keeps.
func (t Tensor) Bitcast(dtype DType, shape []int) Tensor {
	n := mustCount(dtype, shape)
	if dtype.IsBoxed() || n*dtype.Size() != len(t.Bytes()) {
		panic("dense: bitcast changes the size")
	}
	return t.view(dtype, shape, n)
}

// Zero clears a tensor that is still being filled.
func (t Tensor) Zero() {
	switch t.DType() {
	case String:
		ClearSlice(Data[string](t))
	case Resource, Variant:
		ClearSlice(Data[any](t))
	default:
		ClearSlice(t.Bytes())
	}
}

// Copy copies n elements from src to dst, which have the same dtype. Offsets count elements.
func Copy(dst Tensor, dstOffset int, src Tensor, srcOffset, n int) {
	switch dst.DType() {
	case String:
		CopySlice(Data[string](dst)[dstOffset:dstOffset+n], Data[string](src)[srcOffset:srcOffset+n])
	case Resource, Variant:
		CopySlice(Data[any](dst)[dstOffset:dstOffset+n], Data[any](src)[srcOffset:srcOffset+n])
	default:
		w := dst.DType().Size()
		CopySlice(dst.Bytes()[dstOffset*w:(dstOffset+n)*w], src.Bytes()[srcOffset*w:(srcOffset+n)*w])
	}
}

// Equal reports whether a and b have the same dtype, shape and bits. Resources and variants compare by identity.
func Equal(a, b Tensor) bool {
	switch {
	case a.DType() != b.DType() || !slices.Equal(a.Shape(), b.Shape()):
		return false
	case a.data == b.data:
		return true
	case a.DType() == String:
		return slices.Equal(Data[string](a), Data[string](b))
	case a.DType() == Resource:
		return slices.Equal(Data[any](a), Data[any](b))
	case a.DType() == Variant:
		return a.Len() == 0
	}
	return string(a.Bytes()) == string(b.Bytes())
}
