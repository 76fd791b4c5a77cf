// Package dense holds tensors in host memory.
//
// A Tensor is a small value: a dtype, a shape and a pointer to row-major elements. Copying it copies no data. Once a
// tensor has been filled and handed on, its elements and its shape are immutable.
//
// # Memory
//
// All memory belongs to the garbage collector, so forgetting a tensor is always safe. Reference counts exist only to
// allow reuse: whoever makes a tensor holds one reference, Retain adds one, and Pool.Release drops one. A buffer whose
// count reaches zero is recycled, and one whose count is one may be overwritten by its holder (see Unique). So the
// single rule is: to keep a tensor that someone lent you, Retain it. Releasing is optional.
package dense

import (
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/status"
)

// Tensor is an array in host memory. The zero Tensor is not Valid.
type Tensor struct {
	data  unsafe.Pointer
	shape []int
	n     int
	buf   *buffer // nil for memory that is never recycled or overwritten
	dtype DType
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
	return Tensor{data: unsafe.Pointer(&value), n: 1, dtype: DTypeOf[T]()}
}

// Box returns a scalar of dtype Resource or Variant that holds object.
func Box(dtype DType, object any) Tensor {
	return Tensor{data: unsafe.Pointer(&object), n: 1, dtype: dtype}
}

// Wrap returns a vector of n elements over memory that the caller keeps valid and unchanged.
func Wrap(dtype DType, data unsafe.Pointer, n int) Tensor {
	return Tensor{data: data, shape: []int{n}, n: n, dtype: dtype}
}

// Data returns t's elements without copying. T may be any type of the element's width (uint32 to move float32s, int8
// for qint8), except that strings are string, and resources and variants are any.
func Data[T any](t Tensor) []T {
	var zero T
	if unsafe.Sizeof(zero) != uintptr(dtypes[t.dtype].size) {
		panic("dense: element type of the wrong width")
	}
	return unsafe.Slice((*T)(t.data), t.n)
}

// Bytes returns the memory of a tensor whose dtype is not boxed.
func (t Tensor) Bytes() []byte {
	if t.dtype.IsBoxed() {
		panic("dense: bytes of a boxed tensor")
	}
	return unsafe.Slice((*byte)(t.data), t.n*t.dtype.Size())
}

// Pointer returns the address of the first element, for code that serves every dtype.
func (t Tensor) Pointer() unsafe.Pointer { return t.data }

// Peek returns t's Pointer, Shape, Len and DType at once. Each of those methods copies the whole Tensor, which shows in
// the time of a small op.
func Peek(t *Tensor) (data unsafe.Pointer, shape []int, n int, dtype DType) {
	return t.data, t.shape, t.n, t.dtype
}

// InitScalar makes t a scalar over memory that the caller keeps valid.
func InitScalar(t *Tensor, dtype DType, data unsafe.Pointer) {
	if t.dtype != Invalid {
		Forget(t)
	}
	t.data, t.n, t.dtype = data, 1, dtype
}

// Assign is *dst = *src, and reports whether that is Counted. While the collector marks, storing a whole Tensor to the
// heap takes several times as long as storing its fields.
func Assign(dst, src *Tensor) (counted bool) {
	dst.data, dst.shape, dst.n, dst.dtype = src.data, src.shape, src.n, src.dtype
	if dst.buf != src.buf {
		dst.buf = src.buf
	}
	return src.buf != nil
}

// Forget is *t = Tensor{}, in the manner of Assign.
func Forget(t *Tensor) {
	t.data, t.shape, t.n, t.dtype = nil, nil, 0, Invalid
	if t.buf != nil {
		t.buf = nil
	}
}

// Valid reports whether t is a tensor rather than the zero value.
func (t Tensor) Valid() bool { return t.dtype != Invalid }

// DType returns the type of the elements.
func (t Tensor) DType() DType { return t.dtype }

// Shape returns the dimensions. The slice is shared: do not change it.
func (t Tensor) Shape() []int { return t.shape[:len(t.shape):len(t.shape)] }

// Rank returns the number of dimensions.
func (t Tensor) Rank() int { return len(t.shape) }

// Dim returns one dimension. A negative axis counts from the end.
func (t Tensor) Dim(axis int) int {
	if axis < 0 {
		axis += len(t.shape)
	}
	return t.shape[axis]
}

// Len returns the number of elements.
func (t Tensor) Len() int { return t.n }

// Reshape returns a view with the given shape, which it keeps. Like every view, it shares t's reference and adds none.
// It panics with a *status.Error if the number of elements differs.
func (t Tensor) Reshape(shape []int) Tensor {
	if mustCount(t.dtype, shape) != t.n {
		panic(status.Invalidf("cannot give %d elements the shape %s", t.n, FormatShape(shape)))
	}
	t.shape = shape
	return t
}

// Slice returns a view of the elements that start at the flat index offset, with the given shape, which it keeps.
func (t Tensor) Slice(offset int, shape []int) Tensor {
	n := mustCount(t.dtype, shape)
	if offset < 0 || offset > t.n-n {
		panic("dense: slice out of range")
	}
	if n > 0 {
		t.data = unsafe.Add(t.data, offset*t.dtype.Size())
	}
	t.shape, t.n = shape, n
	return t
}

// Row returns a view of t[i], one rank lower.
func (t Tensor) Row(i int) Tensor { return t.Slice(i*(t.n/t.shape[0]), t.shape[1:]) }

// Bitcast returns a view of the same bytes as another dtype, with the given shape, which it keeps.
func (t Tensor) Bitcast(dtype DType, shape []int) Tensor {
	n := mustCount(dtype, shape)
	if dtype.IsBoxed() || n*dtype.Size() != len(t.Bytes()) {
		panic("dense: bitcast changes the size")
	}
	t.dtype, t.shape, t.n = dtype, shape, n
	return t
}

// Zero clears a tensor that is still being filled.
func (t Tensor) Zero() {
	switch t.dtype {
	case String:
		clear(Data[string](t))
	case Resource, Variant:
		clear(Data[any](t))
	default:
		clear(t.Bytes())
	}
}

// Copy copies n elements from src to dst, which have the same dtype. Offsets count elements.
func Copy(dst Tensor, dstOffset int, src Tensor, srcOffset, n int) {
	switch dst.dtype {
	case String:
		copy(Data[string](dst)[dstOffset:dstOffset+n], Data[string](src)[srcOffset:srcOffset+n])
	case Resource, Variant:
		copy(Data[any](dst)[dstOffset:dstOffset+n], Data[any](src)[srcOffset:srcOffset+n])
	default:
		w := dst.dtype.Size()
		copy(dst.Bytes()[dstOffset*w:(dstOffset+n)*w], src.Bytes()[srcOffset*w:(srcOffset+n)*w])
	}
}

// Equal reports whether a and b have the same dtype, shape and bits. Resources and variants compare by identity.
func Equal(a, b Tensor) bool {
	switch {
	case a.dtype != b.dtype || !slices.Equal(a.shape, b.shape):
		return false
	case a.data == b.data:
		return true
	case a.dtype == String:
		return slices.Equal(Data[string](a), Data[string](b))
	case a.dtype == Resource:
		return slices.Equal(Data[any](a), Data[any](b))
	case a.dtype == Variant:
		return a.n == 0
	}
	return string(a.Bytes()) == string(b.Bytes())
}
