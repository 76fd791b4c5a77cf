// Package tape is the bookkeeping of reverse-mode differentiation. It knows which tensors depend on the sources and in
// what order ops ran; what a tensor is, and how gradients are computed and summed, is left to its caller.
//
// A tape holds no tensor itself. It knows them by ID, and each Step keeps only what its own gradient needs.
package tape

import (
	"slices"
	"sync"
)

// ID identifies a tensor. Zero stands for one that cannot have a gradient.
type ID = uint64

// Pass is one backward pass, over gradients of type G, whose zero value means that none flows.
type Pass[G any] interface {
	// NewSum returns an empty sum.
	NewSum() Sum[G]
}

// Sum adds up the partial gradients of one tensor as they arrive.
type Sum[G any] interface {
	Add(g G)
	// Total returns the sum, which is valid until Release.
	Total() G
	Release()
}

// Step is one recorded op.
type Step[G any] interface {
	// Backward calls add with the gradient of each wanted input that has one.
	Backward(pass Pass[G], upstream []G, wanted []bool, add func(input int, g G))
	// Release drops what the step saved.
	Release()
}

// A slot is a tensor that depends on a source, counted from one.
type slot = int32

type entry[G any] struct {
	step    Step[G]
	in, out []slot
}

// Tape records the ops that depend on its sources. It is safe for concurrent use, and the zero Tape is ready.
type Tape[G any] struct {
	mu      sync.Mutex
	slots   map[ID]slot
	sources map[ID]slot
	count   slot
	entries []entry[G]
	stopped bool
}

func (t *Tape[G]) track(id ID) slot {
	if t.slots == nil {
		t.slots, t.sources = map[ID]slot{}, map[ID]slot{}
	}
	t.count++
	t.slots[id] = t.count
	return t.count
}

// Watch makes a tensor a source.
func (t *Tape[G]) Watch(id ID) {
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
func (t *Tape[G]) Tracks(id ID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !t.stopped && t.slots[id] != 0
}

// Knows is Tracks for a tape that may have stopped.
func (t *Tape[G]) Knows(id ID) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.slots[id] != 0
}

// Record adds an op if one of its inputs depends on a source, and only then calls save.
func (t *Tape[G]) Record(in, out []ID, save func() Step[G]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stopped || !slices.ContainsFunc(in, func(id ID) bool { return t.slots[id] != 0 }) {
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
	t.entries = append(t.entries, entry[G]{save(), slots[:len(in)], slots[len(in):]})
}

// Stop ends the recording.
func (t *Tape[G]) Stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
}

// Release drops every step. It must not overlap a call of Backward.
func (t *Tape[G]) Release() {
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
func (t *Tape[G]) Backward(pass Pass[G], targets []ID, seeds []G, sources []ID, keep bool) []Sum[G] {
	t.Stop()
	sums := make([]Sum[G], t.count+1)
	add := func(s slot, g G) {
		if s == 0 {
			return
		}
		if sums[s] == nil {
			sums[s] = pass.NewSum()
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
		e.backward(pass, sums, add)
		for _, s := range e.out {
			if sums[s] != nil && !isSource[s] {
				sums[s].Release()
				sums[s] = nil
			}
		}
		if !keep {
			e.step.Release()
			t.entries[i] = entry[G]{}
		}
	}
	found := make([]Sum[G], len(sources))
	for i, id := range sources {
		found[i] = sums[t.sources[id]]
	}
	if !keep {
		t.Release()
	}
	return found
}

func (e entry[G]) backward(pass Pass[G], sums []Sum[G], add func(slot, G)) {
	if !slices.ContainsFunc(e.out, func(s slot) bool { return sums[s] != nil }) {
		return
	}
	upstream, wanted := make([]G, len(e.out)), make([]bool, len(e.in))
	for i, s := range e.out {
		if sums[s] != nil {
			upstream[i] = sums[s].Total()
		}
	}
	for i, s := range e.in {
		wanted[i] = s != 0
	}
	e.step.Backward(pass, upstream, wanted, func(input int, g G) { add(e.in[input], g) })
}
