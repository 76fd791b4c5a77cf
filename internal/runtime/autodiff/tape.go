package autodiff

import (
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/internal/runtime/vjp"
)

// A slot is a tensor that depends on a source, counted from one.
type slot = int32

type entry struct {
	step    *vjp.Step
	in, out []slot
}

// tape lists the ops that depend on its sources. It holds no tensor itself: it knows them by ID, with zero for one
// that cannot have a gradient, and each step keeps only what its own gradient needs. It is safe for concurrent use.
type tape struct {
	mu      sync.Mutex
	slots   map[uint64]slot
	sources map[uint64]slot
	count   slot
	entries []entry
	stopped bool
}

func (t *tape) track(id uint64) slot {
	if t.slots == nil {
		t.slots, t.sources = map[uint64]slot{}, map[uint64]slot{}
	}
	t.count++
	t.slots[id] = t.count
	return t.count
}

// Watch makes a tensor a source.
func (t *tape) Watch(id uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if id == 0 || t.sources[id] != 0 {
		return
	}
	s := t.slots[id]
	if s == 0 {
		s = t.track(id)
	}
	t.sources[id] = s
}

// Tracks reports whether the tape is recording and the tensor depends on a source.
func (t *tape) Tracks(id uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.stopped && t.slots[id] != 0
}

// Knows is Tracks for a tape that may have stopped.
func (t *tape) Knows(id uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.slots[id] != 0
}

// Record adds an op if one of its inputs depends on a source, and only then calls save.
func (t *tape) Record(in, out []uint64, save func() *vjp.Step) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopped || !slices.ContainsFunc(in, func(id uint64) bool { return t.slots[id] != 0 }) {
		return
	}
	slots := make([]slot, len(in)+len(out))
	for i, id := range in {
		slots[i] = t.slots[id]
	}
	for i, id := range out {
		if id != 0 {
			slots[len(in)+i] = t.track(id)
		}
	}
	t.entries = append(t.entries, entry{save(), slots[:len(in)], slots[len(in):]})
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
		if e.step != nil {
			e.step.Release()
		}
	}
	t.entries, t.slots, t.sources = nil, nil, nil
}

// Backward stops the tape, sends each seed back from its target, and returns the sum that reaches each source, or nil.
// Unless keep is set it releases each step as soon as it has passed it, and the tape with the last. With keep, passes
// may run concurrently.
func (t *tape) Backward(
	scope *eager.Scope, targets []uint64, seeds []*tensor.Handle, sources []uint64, keep bool,
) []*sum {
	t.Stop()
	sums := make([]*sum, t.count+1)
	add := func(s slot, g *tensor.Handle) {
		if s == 0 {
			return
		}
		if sums[s] == nil {
			sums[s] = &sum{scope: scope}
		}
		sums[s].Add(g)
	}
	for i, id := range targets {
		add(t.slots[id], seeds[i])
	}
	isSource := make([]bool, len(sums))
	for _, id := range sources {
		isSource[t.sources[id]] = true
	}
	for i, e := range slices.Backward(t.entries) {
		e.backward(scope, sums, add)
		for _, s := range e.out {
			if sums[s] != nil && !isSource[s] {
				sums[s].Release()
				sums[s] = nil
			}
		}
		if !keep {
			e.step.Release()
			t.entries[i] = entry{}
		}
	}
	found := xslices.Map(sources, func(id uint64) *sum { return sums[t.sources[id]] })
	if !keep {
		t.Release()
	}
	return found
}

func (e entry) backward(scope *eager.Scope, sums []*sum, add func(slot, *tensor.Handle)) {
	if !slices.ContainsFunc(e.out, func(s slot) bool { return sums[s] != nil }) {
		return
	}
	upstream, wanted := make([]*tensor.Handle, len(e.out)), make([]bool, len(e.in))
	for i, s := range e.out {
		if sums[s] != nil {
			upstream[i] = sums[s].Total()
		}
	}
	for i, s := range e.in {
		wanted[i] = s != 0
	}
	e.step.Backward(scope, upstream, wanted, func(input int, g *tensor.Handle) { add(e.in[input], g) })
}
