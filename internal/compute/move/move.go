// Package move rearranges the elements of tensors: strided copies, joins and splits, and gathers and scatters of rows.
// All but the scatters that compute go by the width of an element, so they serve every dtype. Copies, joins and gathers
// allocate nothing, and large jobs use the thread team.
//
// Callers check user input first: an index out of range is a bug, and panics.
package move

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// tileBytes is how much one tile of a job writes.
const tileBytes = 1 << 16

// Flat returns a view of n > 0 elements of t from a flat index on. It has no shape, and so needs no allocation.
func Flat(t dense.Tensor, offset, n int) dense.Tensor {
	reach{offset, offset + n - 1}.check(t.Len())
	return dense.At(t.DType(), unsafe.Add(t.Pointer(), offset*t.DType().Size()), nil, n)
}

// FlatOf is Flat for a slice.
func FlatOf[T dense.Element](s []T) dense.Tensor {
	return dense.At(dense.DTypeOf[T](), unsafe.Pointer(unsafe.SliceData(s)), nil, len(s))
}

// A span is the memory of a tensor, from some element on.
type span struct {
	first *byte
	room  int // bytes from there to the end
}

func spanOf(t dense.Tensor) span { return span{(*byte)(t.Pointer()), t.Len() * t.DType().Size()} }

func (s span) from(offset int) span { return span{add(s.first, offset), s.room - offset} }

func firstByte[T any](s []T) *byte { return (*byte)(unsafe.Pointer(unsafe.SliceData(s))) }

// rowCopier returns the kernel that copies rows of a dtype.
func rowCopier(dtype dense.DType) rowsKernel {
	switch {
	case dtype == dense.String:
		return copyBoxedRows[string]
	case dtype.IsBoxed():
		return copyBoxedRows[any]
	}
	return active.copyRows
}

// copyBoxedRows copies elements that hold pointers, which the collector must see.
func copyBoxedRows[T any](dst, src *byte, dstStep, srcStep, count, size int) {
	n := size / int(unsafe.Sizeof(*as[T](src)))
	if n == 1 {
		copyEach[T](dst, src, dstStep, srcStep, count)
		return
	}
	for i := range count {
		copy(unsafe.Slice(as[T](add(dst, i*dstStep)), n), unsafe.Slice(as[T](add(src, i*srcStep)), n))
	}
}
