package tensor

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// A tape sees only the ops on its own scope. So that a term which is computed on another is not taken for a constant,
// each tensor carries its lineage: the open recordings whose sources it depends on, by ops on any scope. One that comes
// to a tape in its lineage without having been recorded is a stray, and a gradient that reaches it is an error.
//
// The lineage is on the tensors, not in the tapes, so another goroutine that uses the same sources takes no lock and
// leaves nothing behind.

// Watch stands for a recording in lineages, which must not keep its tape alive.
type Watch struct {
	serial  uint64
	sources []uint64
	ended   atomic.Bool
	alone   Lineage // of this watch only, which most tensors share
}

// Lineage is an immutable set of watches, oldest first.
type Lineage []*Watch

// watches knows the sources of the open recordings. Those are not marked themselves: a small tensor has no room, and a
// variable has many handles.
var watches struct {
	open    atomic.Int32
	mu      sync.Mutex // held to change sources
	sources sync.Map   // from the ID of a tensor to its lineage
}

// StartWatch opens a watch on the tensors with the given IDs. Zero stands for none.
func StartWatch(sources []uint64) *Watch {
	w := &Watch{serial: lastID.Add(1), sources: sources}
	w.alone = Lineage{w}
	watches.open.Add(1)
	w.update()
	return w
}

// Serial orders watches by age.
func (w *Watch) Serial() uint64 { return w.serial }

// Ended reports whether End was called.
func (w *Watch) Ended() bool { return w.ended.Load() }

// End closes the watch.
func (w *Watch) End() {
	w.ended.Store(true)
	w.update()
	watches.open.Add(-1)
}

// update adds w to the lineages of its sources, or takes it out if it has ended.
func (w *Watch) update() {
	watches.mu.Lock()
	defer watches.mu.Unlock()
	for _, id := range w.sources {
		if l := Lineage(nil).union(asSource(id), 0).union(w.alone, 0); len(l) > 0 && id != 0 {
			watches.sources.Store(id, l.shared())
		} else {
			watches.sources.Delete(id)
		}
	}
}

func asSource(id uint64) Lineage {
	if found, ok := watches.sources.Load(id); ok {
		return *found.(*Lineage)
	}
	return nil
}

// shared returns a pointer to a lineage that is not empty.
func (l Lineage) shared() *Lineage {
	if len(l) == 1 {
		return &l[0].alone
	}
	return new(l)
}

func (l Lineage) find(w *Watch) (int, bool) {
	return slices.BinarySearchFunc(l, w, func(a, b *Watch) int { return cmp.Compare(a.serial, b.serial) })
}

// union returns l with those of other that are open, and not older than since.
func (l Lineage) union(other Lineage, since uint64) Lineage {
	ignored := func(w *Watch) bool { return w.serial < since || w.ended.Load() }
	if len(other) == 0 || len(l) == 1 && len(other) == 1 && l[0] == other[0] {
		return l
	}
	if len(l) == 0 && !slices.ContainsFunc(other, ignored) {
		return other
	}
	for _, w := range other {
		if at, has := l.find(w); !has && !ignored(w) {
			l = slices.Insert(slices.Clip(l), at, w)
		}
	}
	return l
}

// lineageSlot returns where h keeps its lineage, or nil if it is inline.
func (h *Handle) lineageSlot() *atomic.Pointer[Lineage] {
	switch {
	case h.ext() != nil:
		return &h.ext().lineage
	case h.Plain() && h.rank == boxed:
		return &(*box)(unsafe.Pointer(h)).lineage
	}
	return nil
}

// lineage returns what h has from the op that made it.
func (h *Handle) lineage() Lineage {
	if slot := h.lineageSlot(); slot != nil && slot.Load() != nil {
		return *slot.Load()
	}
	return nil
}

// Watching reports whether any watch is open. If none is, no tensor has a lineage that matters.
func Watching() bool { return watches.open.Load() != 0 }

// With returns l and the lineages of the handles, as far as their watches are open and not older than since.
func (l Lineage) With(list []*Handle, since uint64) Lineage {
	for _, h := range list {
		l = l.union(h.lineage(), since)
		if h.dtype == dense.Resource || h.id.Load() != 0 {
			l = l.union(asSource(h.ID()), since)
		}
	}
	return l
}

// DependsOn reports whether h was computed from w's sources while that was open.
func (h *Handle) DependsOn(w *Watch) bool {
	_, found := h.lineage().find(w)
	return found
}

// Differentiable reports whether a gradient can flow through values of a dtype.
func Differentiable(d dense.DType) bool {
	return d.IsFloat() || d.IsComplex() || d.IsOpaque()
}

// Mark gives l to those outputs of an op that can have gradients, and boxes any that is inline.
func (l Lineage) Mark(out []*Handle) {
	if len(l) == 0 {
		return
	}
	shared := l.shared()
	for i, h := range out {
		if !Differentiable(h.dtype) {
			continue
		}
		if h.lineageSlot() == nil {
			out[i] = newBox(h.PlainValue())
		}
		out[i].lineageSlot().Store(shared)
	}
}

// Forget takes w out of h's lineage.
func (h *Handle) Forget(w *Watch) {
	if at, has := h.lineage().find(w); has {
		h.lineageSlot().Store(new(slices.Delete(slices.Clone(h.lineage()), at, at+1)))
	}
}
