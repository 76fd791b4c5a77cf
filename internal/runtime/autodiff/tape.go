package autodiff

import (
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/internal/runtime/vjp"
)

// A slot is a tensor that depends on a source, counted from one.
type slot = int32

type entry struct {
	step    vjp.Step
	in, out []slot
}

// slotsOf are the slots of one ID: its latest, and the one that it has as a source.
type slotsOf struct{ latest, source slot }

// tape lists the ops that depend on its sources. It holds no tensor itself: it knows them by ID, with zero for one
// that cannot have a gradient, and each step keeps only what its own gradient needs. It is safe for concurrent use.
type tape struct {
	mu sync.Mutex
	pages
	origin  *pages // what the pool gave
	count   slot
	stopped bool
}

// pages are the memory of a tape, which the next one reuses unless it is large.
type pages struct {
	slots   map[uint64]slotsOf
	entries []entry
	spare   []slot // room for entries' slots
}

const maxReusedSlots = 512

var blankPages = sync.Pool{New: func() any { return &pages{slots: map[uint64]slotsOf{}} }}

func (t *tape) track(id uint64) slot {
	if t.slots == nil {
		t.origin = blankPages.Get().(*pages)
		t.pages = *t.origin
	}
	t.count++
	t.slots[id] = slotsOf{t.count, t.slots[id].source}
	return t.count
}

// Watch makes a tensor a source.
func (t *tape) Watch(id uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if id == 0 || t.slots[id].source != 0 {
		return
	}
	s := t.slots[id].latest
	if s == 0 {
		s = t.track(id)
	}
	t.slots[id] = slotsOf{s, s}
}

// Tracks reports whether the tape is recording and the tensor depends on a source.
func (t *tape) Tracks(id uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.stopped && t.slots[id].latest != 0
}

// Knows is Tracks for a tape that may have stopped.
func (t *tape) Knows(id uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.slots[id].latest != 0
}

// Record adds an op if one of its inputs depends on a source.
func (t *tape) Record(n *op.Node, in, out []*tensor.Handle) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopped {
		return
	}
	slots := t.spare[:0]
	if need := len(in) + len(out); cap(slots) < need {
		slots = make([]slot, 0, max(need, 64))
	}
	for _, h := range in {
		slots = append(slots, t.slots[tapeID(h)].latest)
	}
	if !slices.ContainsFunc(slots, func(s slot) bool { return s != 0 }) {
		t.spare = slots
		return
	}
	for _, h := range out {
		if slots = append(slots, 0); tapeID(h) != 0 {
			slots[len(slots)-1] = t.track(h.ID())
		}
	}
	t.entries = append(t.entries, entry{vjp.NewStep(n, in, out), slots[:len(in)], slots[len(in):]})
	t.spare = slots[len(slots):]
}

// Stop ends the recording.
func (t *tape) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
}

// Release drops every step. It must not overlap a call of Backward.
func (t *tape) Release() {
	t.Stop()
	for _, e := range t.entries {
		e.step.Release()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.origin != nil && t.count <= maxReusedSlots {
		clear(t.slots)
		clear(t.entries)
		t.origin.entries, t.origin.spare = t.entries[:0], t.spare
		blankPages.Put(t.origin)
	}
	t.pages, t.origin = pages{}, nil
}

// Backward stops the tape, sends each seed back from its target, and returns the sum that reaches each source.
// Unless keep is set it releases each step as soon as it has passed it, and the tape with the last. With keep, passes
// may run concurrently.
func (t *tape) Backward(
	scope *eager.Scope, targets []uint64, seeds []*tensor.Handle, sources []uint64, keep bool,
) []*sum {
	t.Stop()
	sums := make([]sum, t.count+1)
	for i, id := range targets {
		if s := t.slots[id].latest; s != 0 {
			sums[s].Add(scope, seeds[i])
		}
	}
	for _, id := range sources {
		sums[t.slots[id].source].ofSource = true
	}
	for i := len(t.entries) - 1; i >= 0; i-- {
		e := &t.entries[i]
		e.backward(scope, sums)
		for _, s := range e.out {
			if !sums[s].ofSource {
				sums[s].Release()
			}
		}
		if !keep {
			e.step.Release()
			*e = entry{}
		}
	}
	found := xslices.Map(sources, func(id uint64) *sum { return &sums[t.slots[id].source] })
	if !keep {
		t.Release()
	}
	return found
}

func (e *entry) backward(scope *eager.Scope, sums []sum) {
	if !slices.ContainsFunc(e.out, func(s slot) bool { return !sums[s].Empty() }) {
		return
	}
	upstream, wanted := make([]*tensor.Handle, 0, 4), make([]bool, 0, 8)
	for _, s := range e.out {
		upstream = append(upstream, sums[s].Total(scope))
	}
	for _, s := range e.in {
		wanted = append(wanted, s != 0)
	}
	e.step.Backward(scope, upstream, wanted, func(input int, g *tensor.Handle) {
		if s := e.in[input]; s != 0 {
			sums[s].Add(scope, g)
		}
	})
}
