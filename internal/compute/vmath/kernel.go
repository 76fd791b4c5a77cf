package vmath

import (
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

// An id numbers a function. That for a wide type follows that for the narrow one.
type id int

// A kernel is a function's formula for one instruction set.
type kernel struct {
	// run returns zero unless it has left some element to the twin, and filled its result with mark.
	run      func(dst, x, y, parameters *byte, n int) uint32
	multiple int  // a power of two that must divide n
	leaves   bool // run may leave elements
}

// mark is a NaN in either width, and a rare integer. Computing a true result that equals it again does no harm.
const mark = 0x7fffffff

// A set is the kernels of one instruction set. The portable one has none.
type set struct {
	cpu.Features // that it needs
	kernels      [count]kernel
}

// runnable lists the sets that this processor runs, best first.
func runnable() []*set { return cpu.Runnable(append(simdKernels, new(set))) }

var active = runnable()[0]

// operands are the addresses of some elements of a function's result, operands and parameters.
type operands struct{ dst, x, y, parameters unsafe.Pointer }

// A function is a kernel without its types.
type function struct {
	id    id
	sizes [3]int // of an element of dst, x and y
	twin  func(o operands, n int)
	exact bool // the twin gives the same bits
}

// functions holds them all, by id.
var functions [count]function

const (
	// maxCall is the most elements of one call of a kernel, which cannot be preempted.
	maxCall = 8192
	// block is the most that are computed aside.
	block = 512
)

// room is the memory that a call may need.
type room struct {
	dst        [block]complex128
	x, y       [16]complex128
	parameters [philoxParameters]uint64
}

var rooms = sync.Pool{New: func() any { return new(room) }}

func (f *function) skip(o operands, n int) operands {
	return operands{
		unsafe.Add(o.dst, n*f.sizes[0]), unsafe.Add(o.x, n*f.sizes[1]), unsafe.Add(o.y, n*f.sizes[2]), o.parameters,
	}
}

func (k *kernel) call(o operands, n int) (left bool) {
	return k.run((*byte)(o.dst), (*byte)(o.x), (*byte)(o.y), (*byte)(o.parameters), n) != 0
}

// apply computes n elements. It recurses because a function's prologue is where the scheduler can stop a goroutine.
func (f *function) apply(o operands, n int) {
	for ; n > maxCall; o, n = f.skip(o, maxCall), n-maxCall {
		f.apply(o, maxCall)
	}
	k := &active.kernels[f.id]
	switch rest := n & (k.multiple - 1); {
	case k.run == nil || f.exact && n == rest:
		f.twin(o, n)
	case rest != 0 && rest != n:
		f.apply(o, n-rest)
		f.apply(f.skip(o, n-rest), rest)
	case rest != 0 || k.leaves && (o.dst == o.x || o.dst == o.y):
		f.applyAside(k, o, n)
	case k.call(o, n):
		f.mend(o, n)
	}
}

// applyAside keeps the operands until the twin has seen them, and pads them if they are too short for the kernel.
func (f *function) applyAside(k *kernel, o operands, total int) {
	r := rooms.Get().(*room)
	for done := 0; done < total; done += block {
		at, n := f.skip(o, done), min(total-done, block)
		aside := operands{unsafe.Pointer(&r.dst), at.x, at.y, at.parameters}
		if n < k.multiple {
			aside.x, aside.y = unsafe.Pointer(&r.x), unsafe.Pointer(&r.y)
			copyBytes(aside.x, at.x, n*f.sizes[1])
			copyBytes(aside.y, at.y, n*f.sizes[2])
		}
		if k.call(aside, max(n, k.multiple)) {
			f.mend(aside, n)
		}
		copyBytes(at.dst, aside.dst, n*f.sizes[0])
	}
	rooms.Put(r)
}

func copyBytes(dst, src unsafe.Pointer, n int) { copy(slice[byte](dst, n), slice[byte](src, n)) }

// mend calls the twin for each run of marked elements.
func (f *function) mend(o operands, n int) {
	width := f.sizes[0] / 4
	words := slice[uint32](o.dst, n*width)
	for i := 0; i < n; i++ {
		from := i
		for i < n && words[i*width] == mark && words[(i+1)*width-1] == mark {
			i++
		}
		if i > from {
			f.twin(f.skip(o, from), i-from)
		}
	}
}

func slice[T any](p unsafe.Pointer, n int) []T { return unsafe.Slice((*T)(p), n) }

// address returns where x begins, and panics unless it has n elements.
func address[T any](x []T, n int) unsafe.Pointer {
	return unsafe.Pointer(unsafe.SliceData(x[:len(x):len(x)][:n]))
}
