package tensor

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// A plain handle, one without an extension, has its value right behind its header, in one of two forms.
//
// A small value is inline: the dimensions and then the elements, in memory that the collector need not scan. Most of a
// small op's time would otherwise be the collector's. A scalar takes 32 bytes in all. The header's one pointer is to
// itself, so the collector misses nothing.
//
// Any other value is boxed: a dense.Tensor.

type box struct {
	Handle
	tensor  dense.Tensor
	lineage atomic.Pointer[Lineage]
}

const (
	boxed    = 0xff // a Handle.rank that no tensor has
	wordSize = 8
)

// Plain reports whether h is a ready tensor on the host CPU, which nil, a zero value or a copy is not.
func (h *Handle) Plain() bool { return h != nil && h.link == unsafe.Pointer(h) }

// PlainValue returns the value of a plain handle, without a reference.
func (h *Handle) PlainValue() dense.Tensor {
	next := unsafe.Add(unsafe.Pointer(h), unsafe.Sizeof(*h))
	switch h.rank {
	case 0:
		return dense.At(h.dtype, next, nil, 1)
	case boxed:
		return *(*dense.Tensor)(next)
	}
	shape, n := unsafe.Slice((*int)(next), h.rank), 1
	for _, d := range shape {
		n *= d
	}
	return dense.At(h.dtype, unsafe.Add(next, len(shape)*wordSize), shape, n)
}

// Value returns the value of a ready handle if it is in host memory, without a reference.
func (h *Handle) Value() dense.Tensor {
	switch {
	case h.ext() != nil:
		return h.ext().value
	case h.Plain():
		return h.PlainValue()
	}
	return dense.Tensor{}
}

func fitsInline(dtype dense.DType, n int) bool {
	return n*dtype.Size() <= dense.CellBytes && !dtype.IsBoxed()
}

// newInline returns a handle to n elements that fit inline, and where they are. It is never inlined, so that its result
// is on the heap, where its address stays the same.
//
//go:noinline
func newInline(dtype dense.DType, shape []int, n int) (*Handle, unsafe.Pointer) {
	const header = int(unsafe.Sizeof(Handle{})) / wordSize
	var words []int
	if size := n * dtype.Size(); len(shape) == 0 && size <= wordSize {
		words = new([header + 1]int)[:]
	} else {
		words = make([]int, header+len(shape)+max((size+wordSize-1)/wordSize, 1))
	}
	h := (*Handle)(unsafe.Pointer(&words[0]))
	h.dtype, h.rank = dtype, uint8(len(shape))
	words[0] = int(uintptr(unsafe.Pointer(h))) // its link, without the barrier that storing a pointer takes
	for i, d := range shape {
		words[header+i] = d
	}
	return h, unsafe.Pointer(&words[header+len(shape)])
}

func newBox(t dense.Tensor) *Handle {
	b := &box{tensor: t}
	b.dtype, b.rank, b.link = t.DType(), boxed, unsafe.Pointer(b)
	if t.Counted() {
		b.state.Store(counted | reference)
	}
	return &b.Handle
}

// Adopt returns a handle that takes over the reference to t, or a copy of t if that is small and has no count.
func Adopt(t dense.Tensor) *Handle { return AdoptFrom(nil, t) }

// AdoptFrom is Adopt for a tensor that may be in a cell, or have its shape there. The handle refers to neither.
func AdoptFrom(cell *dense.Cell, t dense.Tensor) *Handle {
	if t.Counted() || !fitsInline(t.DType(), t.Len()) {
		return newBox(cell.Detach(t))
	}
	h, room := newInline(t.DType(), t.Shape(), t.Len())
	if size := t.Len() * t.DType().Size(); size == 4 {
		*(*[4]byte)(room) = *(*[4]byte)(t.Pointer())
	} else {
		copy(unsafe.Slice((*byte)(room), size), unsafe.Slice((*byte)(t.Pointer()), size))
	}
	return h
}

// Wrap returns a handle that takes over the caller's reference to t.
func Wrap(t dense.Tensor) *Handle {
	if !t.Valid() {
		return new(Handle)
	}
	return newBox(t)
}

// Alloc returns a handle to a new host tensor, which the caller must fill before anyone else sees it.
func Alloc(dtype dense.DType, shape []int) (*Handle, dense.Tensor, error) {
	n, err := dense.Admit(dtype, shape)
	if err != nil {
		return nil, dense.Tensor{}, err
	}
	if fitsInline(dtype, n) {
		h, _ := newInline(dtype, shape, n)
		return h, h.PlainValue(), nil
	}
	t := (*dense.Pool)(nil).New(dtype, slices.Clone(shape))
	return newBox(t), t, nil
}

// Literal is Wrap for a constant that the library makes on the user's behalf, which may be used on any device.
func Literal(t dense.Tensor) *Handle {
	h := Adopt(t)
	h.state.Or(literal)
	return h
}

// IsLiteral reports whether Literal made h.
func (h *Handle) IsLiteral() bool { return h.state.Load()&literal != 0 }

// NeedsPin reports whether a plain handle must be pinned to be read. An inline value that was not released need not.
func (h *Handle) NeedsPin() bool { return h.rank == boxed || h.Released() }

// AllPlain reports whether every handle is Plain.
func AllPlain(list []*Handle) bool {
	for _, h := range list {
		if !h.Plain() {
			return false
		}
	}
	return true
}

// Number returns a Literal scalar.
func Number[T int32 | int64 | float32 | float64](dtype dense.DType, value T) *Handle {
	h, room := newInline(dtype, nil, 1)
	*(*T)(room) = value
	h.state.Store(literal)
	return h
}

// Int32 is Number for an index or a size.
func Int32(n int) *Handle { return Number(dense.Int32, int32(n)) }

// Ints returns a Literal of sizes or axes, with the given shape: of int32, as most ops prefer, if that holds them.
func Ints(values, shape []int) *Handle {
	dtype := dense.Int32
	for _, v := range values {
		if int(int32(v)) != v {
			dtype = dense.Int64
		}
	}
	if dtype != dense.Int32 || !fitsInline(dtype, len(values)) {
		return Literal(dense.OfInts(dtype, slices.Clone(values)).Reshape(slices.Clone(shape)))
	}
	h, room := newInline(dtype, shape, len(values))
	for i, v := range values {
		*(*int32)(unsafe.Add(room, 4*i)) = int32(v)
	}
	h.state.Store(literal)
	return h
}
