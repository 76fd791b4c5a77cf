// Package scratch lends kernels temporary memory, which is neither cleared nor allocated once the pools are warm.
// The garbage collector takes back what stays unused.
package scratch

import (
	"math/bits"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/limit"
)

const alignment = 64

// Element is a type without pointers.
type Element interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Buffer is borrowed memory.
type Buffer struct {
	bytes []byte
	class int
}

// pools holds buffers by size, in four classes for each power of two.
var pools [4 * bits.UintSize]sync.Pool

// Get returns n elements with arbitrary values, aligned to a cache line, and the buffer to release after their use.
// Past the limits it panics, as limit.Block does.
func Get[T Element](n int) ([]T, *Buffer) {
	if uint(n) > 1<<40 { // the size in bytes might overflow
		limit.Block(n, int(unsafe.Sizeof(T(0))))
	}
	last := max(n*int(unsafe.Sizeof(T(0))), 1024) - 1
	shift := bits.Len(uint(last)) - 3
	class := 4*shift + last>>shift - 4
	b, ok := pools[class].Get().(*Buffer)
	if !ok {
		size := (last>>shift + 1) << shift
		limit.Block(size, 1)
		b = &Buffer{Aligned[byte](size), class}
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&b.bytes[0])), n), b
}

// Release returns the memory to its pool. It does nothing on nil.
func (b *Buffer) Release() {
	if b != nil {
		pools[b.class].Put(b)
	}
}

// Aligned allocates n zeros that begin at a cache line.
func Aligned[T Element](n int) []T {
	size := int(unsafe.Sizeof(T(0)))
	s := make([]T, n+alignment/size)
	Prepare(unsafe.Slice((*byte)(unsafe.Pointer(&s[0])), n*size))
	skip := int(-uintptr(unsafe.Pointer(&s[0]))%alignment) / size
	return s[skip : skip+n : skip+n]
}

// OnStack hides p from escape analysis, which cannot see that a kernel called through a table does not keep it.
// The result must not outlive the caller or reach another goroutine.
//
// Inlined, it would let the compiler keep the result as an integer, which does not follow a stack that moves. For the
// same reason it must make no call, not even the race detector's.
//
//go:noinline
//go:norace
//go:nocheckptr
func OnStack[T any](p *T) *T {
	address := uintptr(unsafe.Pointer(p))
	return *(**T)(unsafe.Pointer(&address))
}
