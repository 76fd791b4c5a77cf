package list

import "github.com/runnel-ml/runnel/internal/base/dense"

const (
	fanBits = 4
	fanOut  = 1 << fanBits
)

// items is an immutable sequence of tensors, any of which may be unset. It is a shallow tree whose versions share
// their branches, so a change copies at most eight small nodes however long the sequence is, and never disturbs a
// version that a tape or another goroutine still holds. Unset stretches take no memory.
type items struct {
	root   *branch
	length int
	shift  int // how far to shift an index for its slot in the root
}

// branch holds a *branch in each slot, or at the lowest level a *dense.Tensor. Slots past the end are nil.
type branch [fanOut]any

func child(slot any) *branch {
	b, _ := slot.(*branch)
	return b
}

// itemsOf returns a sequence that keeps tensors.
func itemsOf(tensors []dense.Tensor) items {
	s := items{}.resize(len(tensors))
	s.root = build(tensors, s.shift)
	return s
}

func build(tensors []dense.Tensor, shift int) *branch {
	b := new(branch)
	for i := 0; i<<shift < len(tensors); i++ {
		if shift > 0 {
			b[i] = build(tensors[i<<shift:min((i+1)<<shift, len(tensors))], shift-fanBits)
		} else if tensors[i].Valid() {
			b[i] = &tensors[i]
		}
	}
	return b
}

// at returns item i, which is not Valid if it is unset.
func (s items) at(i int) dense.Tensor {
	b := s.root
	for shift := s.shift; b != nil && shift > 0; shift -= fanBits {
		b = child(b[i>>shift%fanOut])
	}
	if b == nil || b[i%fanOut] == nil {
		return dense.Tensor{}
	}
	return *b[i%fanOut].(*dense.Tensor)
}

// with returns the sequence with item i replaced. It takes over a reference to t.
func (s items) with(i int, t dense.Tensor) items {
	b := clone(s.root)
	s.root = b
	for shift := s.shift; shift > 0; shift -= fanBits {
		slot := &b[i>>shift%fanOut]
		b = clone(child(*slot))
		*slot = b
	}
	b[i%fanOut] = &t
	return s
}

func clone(b *branch) *branch {
	c := new(branch)
	if b != nil {
		*c = *b
	}
	return c
}

// resize returns the sequence cut short, or extended with unset items. The height depends on the length alone.
func (s items) resize(length int) items {
	if length == 0 {
		return items{}
	}
	for ; (length-1)>>s.shift >= fanOut; s.shift += fanBits {
		if s.root != nil {
			s.root = &branch{s.root}
		}
	}
	for ; s.shift > 0 && (length-1)>>s.shift == 0; s.shift -= fanBits {
		if s.root != nil {
			s.root = child(s.root[0])
		}
	}
	if length < s.length {
		s.root = cutAfter(s.root, s.shift, length-1)
	}
	s.length = length
	return s
}

func cutAfter(b *branch, shift, last int) *branch {
	if b == nil {
		return nil
	}
	b, slot := clone(b), last>>shift%fanOut
	clear(b[slot+1:])
	if shift > 0 {
		b[slot] = cutAfter(child(b[slot]), shift-fanBits, last)
	}
	return b
}

// each calls visit on the items that are set, in order.
func (s items) each(visit func(i int, t dense.Tensor)) { walk(s.root, s.shift, 0, visit) }

func walk(b *branch, shift, first int, visit func(int, dense.Tensor)) {
	if b == nil {
		return
	}
	for i, slot := range b {
		if t, ok := slot.(*dense.Tensor); ok {
			visit(first+i, *t)
		} else {
			walk(child(slot), shift-fanBits, first+i<<shift, visit)
		}
	}
}

// merge joins two sequences of one length, with f where both have an item. It skips what either leaves unset, which
// makes summing the one-item gradients of a loop linear in its trips.
func (s items) merge(other items, f func(a, b dense.Tensor) dense.Tensor) items {
	s.root = child(mergeSlots(s.root, other.root, f))
	return s
}

func mergeSlots(a, b any, f func(a, b dense.Tensor) dense.Tensor) any {
	switch {
	case a == nil || a == any((*branch)(nil)):
		return b
	case b == nil || b == any((*branch)(nil)):
		return a
	}
	if t, ok := a.(*dense.Tensor); ok {
		joined := f(*t, *b.(*dense.Tensor))
		return &joined
	}
	joined := new(branch)
	for i := range joined {
		joined[i] = mergeSlots(child(a)[i], child(b)[i], f)
	}
	return joined
}
