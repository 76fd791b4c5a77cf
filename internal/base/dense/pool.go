package dense

import (
	"math/bits"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// Pool is an arena of free buffers for one goroutine at a time, such as one run of a plan. The nil Pool is ready for
// use by any number of goroutines: it recycles only large buffers, through lists that the collector empties.
type Pool struct {
	free  [classes][]*buffer
	bytes int
}

const (
	alignment    = 64
	classes      = 4 * 40
	countedFrom  = 256      // outside an arena, smaller tensors are not worth a reference count
	sharedFrom   = 2 << 10  // smaller buffers are cheaper to allocate than to share between goroutines
	reservedFrom = 16 << 10 // smaller tensors outside an arena are made without asking whether there is memory
	// An arena lends a buffer up to four times too large, because a recently used one is still in cache.
	classSlack = 8
)

// Free buffers, by class. Those of strings are kept apart, and empty, because the collector reads them.
var shared, sharedStrings [classes]sync.Pool

// classOf returns the smallest class that holds size bytes. Classes start at 64 bytes, and four make a doubling.
func classOf(size int) int {
	if size <= 64 {
		return 0
	}
	top := bits.Len(uint(size-1)) - 1
	return 4*(top-6) + (size-1)>>(top-2)&3 + 1
}

func classSize(class int) int { return (4 + class&3) << (class>>2 + 4) }

// New returns a tensor with one reference and unspecified contents (boxed elements are zero). It keeps shape.
// It panics with a *status.Error if CheckShape fails; executors turn that into the op's error.
// It does not ask whether there is memory: it is for copies of what exists, and for what Admit has allowed.
func (p *Pool) New(dtype DType, shape []int) Tensor {
	return p.fill(Tensor{}.view(dtype, shape, mustCount(dtype, shape)), false)
}

// Claim is New for kernels: it also panics if there is no memory.
func (p *Pool) Claim(dtype DType, shape []int) Tensor {
	return p.fill(Tensor{}.view(dtype, shape, mustCount(dtype, shape)), true)
}

// Flat is Claim for scratch memory: n elements without a shape, good only for Data, Bytes and Release.
func (p *Pool) Flat(dtype DType, n int) Tensor {
	return p.fill(Tensor{}.view(dtype, nil, mustCount(dtype, []int{n})), true)
}

// fill returns t with new memory.
func (p *Pool) fill(t Tensor, ask bool) Tensor {
	t.data, t.buf = nil, nil
	switch dtype := t.DType(); {
	case t.Len() == 0:
	case dtype == String && t.Len()*dtype.Size() >= sharedFrom:
		t.buf = p.takeStrings(t.Len(), ask)
		t.data = t.buf.mem
	case dtype.IsBoxed():
		p.reserve(t.Len()*dtype.Size(), ask)
		if dtype == String {
			t.data = unsafe.Pointer(unsafe.SliceData(make([]string, t.Len())))
		} else {
			t.data = unsafe.Pointer(unsafe.SliceData(make([]any, t.Len())))
		}
		t.buf = unpooled()
	case p == nil && t.Len()*dtype.Size() < countedFrom:
		t.data = allocate(t.Len() * dtype.Size())
	default:
		t.buf = p.take(t.Len()*dtype.Size(), ask)
		t.data = t.buf.mem
	}
	return t
}

// reserve panics if new memory would pass the limit. Small eager ops are spared the cost of asking.
func (p *Pool) reserve(size int, ask bool) {
	if ask && (p != nil || size >= reservedFrom) {
		if err := limit.Reserve(size); err != nil {
			panic(err)
		}
	}
}

func allocate(size int) unsafe.Pointer {
	return unsafe.Pointer(unsafe.SliceData(make([]uint64, (size+7)/8)))
}

func (p *Pool) take(need int, ask bool) *buffer {
	class := classOf(need)
	b := p.pop(class)
	size := classSize(class)
	if b == nil && size >= sharedFrom {
		b, _ = shared[class].Get().(*buffer)
	}
	if b == nil {
		p.reserve(size, ask)
		b = &buffer{class: int16(class), mem: allocate(size)}
		if size >= countedFrom && uintptr(b.mem)%alignment != 0 {
			b.mem = allocate(size + alignment)
			b.mem = unsafe.Add(b.mem, -uintptr(b.mem)%alignment)
		}
		scratch.Prepare(unsafe.Slice((*byte)(b.mem), need))
	}
	b.refs.Store(1)
	return b
}

func (p *Pool) takeStrings(n int, ask bool) *buffer {
	class := classOf(n * String.Size())
	b, ok := sharedStrings[class].Get().(*buffer)
	if !ok {
		p.reserve(classSize(class), ask)
		list := make([]string, classSize(class)/String.Size())
		b = &buffer{class: notPooled, strings: uint8(class), mem: unsafe.Pointer(&list[0])}
	}
	b.refs.Store(1)
	return b
}

func (p *Pool) pop(class int) *buffer {
	if p == nil {
		return nil
	}
	for c := class; c <= min(class+classSlack, classes-1); c++ {
		if list := p.free[c]; len(list) > 0 {
			b := list[len(list)-1]
			list[len(list)-1] = nil
			p.free[c] = list[:len(list)-1]
			p.bytes -= classSize(c)
			return b
		}
	}
	return nil
}

// Release drops one reference to t, which the caller must not use again. The tensor may have come from any pool.
func (p *Pool) Release(t Tensor) {
	if t.buf != nil && t.buf.refs.Add(-1) == 0 {
		p.recycle(t.buf)
	}
}

func (p *Pool) recycle(b *buffer) {
	b.forget()
	switch {
	case b.free != nil:
		b.free()
	case b.strings != 0:
		ClearSlice(unsafe.Slice((*string)(b.mem), classSize(int(b.strings))/String.Size()))
		sharedStrings[b.strings].Put(b)
	case b.class == notPooled:
	case p != nil:
		p.free[b.class] = append(p.free[b.class], b)
		p.bytes += classSize(int(b.class))
	case classSize(int(b.class)) >= sharedFrom:
		shared[b.class].Put(b)
	}
}

// Clone returns a copy of t with one reference.
func (p *Pool) Clone(t Tensor) Tensor {
	c := p.New(t.DType(), t.Shape())
	Copy(c, 0, t, 0, t.Len())
	return c
}

// Private is Clone for a holder that will update the copy in place: it is Exclusive even if it is small.
func (p *Pool) Private(t Tensor) Tensor {
	c := p.Clone(t)
	if c.buf == nil {
		c.buf = unpooled()
	}
	return c
}

// Clear releases *t and leaves the zero Tensor there.
func (p *Pool) Clear(t *Tensor) {
	if b := t.buf; b != nil && b.refs.Add(-1) == 0 {
		p.recycle(b)
	}
	*t = Tensor{}
}

// Export prepares a tensor to outlive the arena's run. One that is small, or much smaller than its buffer, is copied
// out, so that the arena stays warm and the result holds no more memory than it needs. The copy goes into cell if that
// is not nil and has room.
func (p *Pool) Export(t *Tensor, cell *Cell) {
	b, size := t.buf, t.Len()*t.DType().Size()
	if b == nil || b.class == notPooled || b.refs.Load() != 1 || (size >= countedFrom && int(b.class) <= classOf(size)+1) {
		return
	}
	moved, ok := cell.New(t.DType(), t.Shape())
	if !ok {
		moved = (*Pool)(nil).fill(*t, false)
	}
	CopySlice(moved.Bytes(), t.Bytes())
	*t = moved
	p.recycle(b)
}

// Trim leaves the largest free buffers to the collector until the arena holds at most limit bytes.
func (p *Pool) Trim(limit int) {
	for c := classes - 1; c >= 0 && p.bytes > limit; c-- {
		p.bytes -= len(p.free[c]) * classSize(c)
		p.free[c] = nil
	}
}
