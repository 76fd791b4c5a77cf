package eager

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tape"
)

// A tape sees only the ops on its own scope. So that a term which is computed on another is not taken for a constant,
// each tensor carries its lineage: the open recordings whose sources it depends on, by ops on any scope. One that comes
// to a tape in its lineage without having been recorded is a stray, and a gradient that reaches it is an error.
//
// The lineage is on the tensors, not in the tapes, so another goroutine that uses the same sources takes no lock and
// leaves nothing behind.

// watch stands for a recording in lineages, which must not keep its tape alive.
type watch struct {
	serial uint64
	ended  atomic.Bool
}

// lineage is an immutable set of watches, oldest first.
type lineage []*watch

// watches knows the sources of the open recordings. Those are not marked themselves: a small tensor has no room, and a
// variable has many handles.
var watches struct {
	open    atomic.Int32
	mu      sync.Mutex // held to change sources
	sources sync.Map   // from the ID of a tensor to its lineage
}

func startWatch(sources []tape.ID) *watch {
	w := &watch{serial: lastID.Add(1)}
	watches.open.Add(1)
	w.update(sources)
	return w
}

func (w *watch) end(sources []tape.ID) {
	w.ended.Store(true)
	w.update(sources)
	watches.open.Add(-1)
}

// update adds w to the lineages of its sources, or takes it out if it has ended.
func (w *watch) update(sources []tape.ID) {
	watches.mu.Lock()
	defer watches.mu.Unlock()
	own := lineage{w}
	for _, id := range sources {
		if l := lineage(nil).union(asSource(id), 0).union(own, 0); len(l) > 0 && id != 0 {
			watches.sources.Store(id, l)
		} else {
			watches.sources.Delete(id)
		}
	}
}

func asSource(id tape.ID) lineage {
	found, _ := watches.sources.Load(id)
	l, _ := found.(lineage)
	return l
}

func (l lineage) find(w *watch) (int, bool) {
	return slices.BinarySearchFunc(l, w, func(a, b *watch) int { return cmp.Compare(a.serial, b.serial) })
}

// union returns l with those of other that are open, and not older than since.
func (l lineage) union(other lineage, since uint64) lineage {
	ignored := func(w *watch) bool { return w.serial < since || w.ended.Load() }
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
func (h *Handle) lineageSlot() *atomic.Pointer[lineage] {
	switch {
	case h.more() != nil:
		return &h.more().lineage
	case h != nil && h.intact() && h.rank == boxed:
		return &(*box)(unsafe.Pointer(h)).lineage
	}
	return nil
}

// lineage returns what h has from the op that made it.
func (h *Handle) lineage() lineage {
	if slot := h.lineageSlot(); slot != nil && slot.Load() != nil {
		return *slot.Load()
	}
	return nil
}

// inherited returns the lineage of an op's outputs.
func (s *Scope) inherited(b *binding, in []*Handle) (l lineage) {
	if watches.open.Load() == 0 {
		return nil
	}
	add := func(list []*Handle) {
		for _, h := range list {
			if l = l.union(h.lineage(), s.since); h.dtype == dense.Resource || h.id.Load() != 0 {
				l = l.union(asSource(h.ID()), s.since)
			}
		}
	}
	if add(in); b.variables != nil {
		add(b.variables())
	}
	return l
}

// bequeath gives a lineage to those outputs of an op that can have gradients, and boxes any that is inline.
func bequeath(l lineage, out []*Handle) {
	if len(l) == 0 {
		return
	}
	shared := new(l)
	for i, h := range out {
		if !Differentiable(h.dtype) {
			continue
		}
		if h.lineageSlot() == nil {
			out[i] = newBox(h.behind())
		}
		out[i].lineageSlot().Store(shared)
	}
}

// forget takes w out of h's lineage.
func (h *Handle) forget(w *watch) {
	if at, has := h.lineage().find(w); has {
		h.lineageSlot().Store(new(slices.Delete(slices.Clone(h.lineage()), at, at+1)))
	}
}

// variablesOf returns what finds the variables that a function names instead of taking them, or nil if it names none.
func variablesOf(g *graph.Graph, env op.Env) func() []*Handle {
	var nodes []*graph.Node
	g.Walk(func(g *graph.Graph) {
		for _, n := range g.Nodes {
			if n.Op == "VarHandleOp" && !op.IsAnonymous(n.Str("shared_name")) {
				nodes = append(nodes, n)
			}
		}
	})
	if nodes == nil {
		return nil
	}
	return sync.OnceValue(func() (handles []*Handle) {
		for _, n := range nodes {
			if values, err := n.Eval(&env, nil); err == nil { // a call reports the error
				handles = append(handles, Wrap(values[0]))
			}
		}
		return handles
	})
}

// noteStrays lets each of the scope's tapes follow the strays among the inputs of an op.
func (s *Scope) noteStrays(in []*Handle) {
	for _, r := range s.tapes {
		for _, h := range in {
			if r.missed(h) && !r.watch.ended.Load() {
				r.mu.Lock()
				r.strays = append(r.strays, stray{h.ID(), h.Type()})
				r.mu.Unlock()
				r.tape.Watch(h.ID())
			}
		}
	}
}

// missed reports whether h was computed from the sources, while r was open, by an op that r did not see.
func (r *Recording) missed(h *Handle) bool {
	_, depends := h.lineage().find(r.watch)
	return depends && !r.tape.Knows(h.ID())
}

// stray is a tensor that a recording missed.
type stray struct {
	id   tape.ID
	kind string
}

func (t stray) err() error {
	return locate(status.Errorf(status.FailedPrecondition,
		"the result depends on a tensor (%s) that was computed from a source on another scope than the one that records: "+
			"use the scope that the function is given, or its NoGrad if that tensor is meant as a constant", t.kind),
		"Grad", nil, callSite())
}
