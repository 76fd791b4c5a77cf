package dense

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// buffer counts the holders of one block of memory.
type buffer struct {
	mem      unsafe.Pointer
	refs     atomic.Int32
	class    int16 // the size class, or notPooled
	strings  uint8 // unless 0, the size class among buffers of strings, which no arena holds
	constant atomic.Bool
	exposed  atomic.Bool  // see Expose
	asked    atomic.Int32 // calls of Derived since the contents last changed
	derived  atomic.Pointer[[]derivation]
	free     func() // set for external memory
}

const notPooled = -1

func unpooled() *buffer {
	b := &buffer{class: notPooled}
	b.refs.Store(1)
	return b
}

// Retain adds a reference to t's memory and returns t.
func (t Tensor) Retain() Tensor {
	t.buf.retain()
	return t
}

func (b *buffer) retain() {
	// A count that leaked its way to the ceiling stays there, which makes the buffer permanent instead of wrapping.
	if b != nil && b.refs.Add(1) > 1<<30 {
		b.refs.Store(1 << 29)
	}
}

// Memory identifies the buffer that t is a view of. It is nil if t is not Counted.
func (t Tensor) Memory() unsafe.Pointer { return unsafe.Pointer(t.buf) }

// Room is Data, continued to the end of t's buffer.
func Room[T any](t Tensor) []T {
	if t.buf == nil || t.buf.class == notPooled || t.data != t.buf.mem {
		return Data[T](t)
	}
	return unsafe.Slice((*T)(t.data), classSize(int(t.buf.class))/t.DType().Size())
}

// Counted reports whether Retain and Release have any effect on t.
func (t Tensor) Counted() bool { return t.buf != nil }

// Exclusive reports whether the caller's reference is the only one, to memory of ours.
func (t Tensor) Exclusive() bool { return t.buf != nil && t.buf.free == nil && t.buf.refs.Load() == 1 }

// TryOverwrite prepares t to be overwritten, by dropping what was derived from its contents. It does nothing, and
// returns false, unless t is Exclusive.
func (t Tensor) TryOverwrite() bool {
	if !t.Exclusive() {
		return false
	}
	t.buf.forget()
	return true
}

func (b *buffer) forget() {
	if b.asked.Load() != 0 {
		b.asked.Store(0)
		b.derived.Store(nil)
	}
}

// Constant returns t with a permanent reference, marked as worth deriving from at once. Plans do this to weights.
func (t Tensor) Constant() Tensor {
	if t.buf == nil {
		t.buf = unpooled()
	}
	if !t.buf.constant.Swap(true) {
		t.buf.refs.Add(2) // with its last other holder gone, a constant must still not look exclusive
	}
	return t
}

// Expose says that foreign code is given the address of t's memory and may write there, so that Derived must never
// again trust its contents.
func (t Tensor) Expose() {
	if t.buf != nil {
		t.buf.exposed.Store(true)
	}
}

// External returns a tensor over memory that someone else owns, and which is never recycled or overwritten. It calls
// free exactly once: when the last reference is released, or else after the last tensor over it is unreachable.
func External(dtype DType, shape []int, data unsafe.Pointer, free func()) Tensor {
	n, once := mustCount(dtype, shape), sync.OnceFunc(free)
	b := unpooled()
	b.free = once
	runtime.AddCleanup(b, func(free func()) { free() }, once)
	return Tensor{data: data, buf: b}.view(dtype, slices.Clone(shape), n)
}

type derivation struct {
	data       unsafe.Pointer
	n          int
	key, value any
}

const (
	// A training step uses a weight or an activation two or three times before it changes, which repays no packing.
	asksBeforeDeriving = 4
	maxDerivations     = 8
)

// Derived returns a form of t's contents, such as packed weights, that is built once and kept with t's memory until
// that is overwritten or collected. The key must hold everything else that build depends on, t's shape included.
// Unless t is a Constant or has been asked for repeatedly, Derived declines, and the caller works from t itself.
func Derived[K comparable, V any](t Tensor, key K, build func() V) (value V, ok bool) {
	b := t.buf
	if b == nil || b.free != nil || b.exposed.Load() {
		return value, false
	}
	var known []derivation
	if list := b.derived.Load(); list != nil {
		known = *list
	}
	for i := range known {
		if k, same := known[i].key.(K); same && k == key && known[i].data == t.data && known[i].n == t.Len() {
			return known[i].value.(V), true
		}
	}
	constant := b.constant.Load()
	if asked := b.asked.Add(1); !constant && (asked < asksBeforeDeriving || len(known) >= maxDerivations) {
		return value, false
	}
	// Goroutines that race here each build a copy, and the last one stays.
	value = build()
	list := append(slices.Clip(known), derivation{t.data, t.Len(), key, value})
	b.derived.Store(&list)
	return value, true
}
