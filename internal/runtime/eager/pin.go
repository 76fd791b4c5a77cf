package eager

import "github.com/runnel-ml/runnel/internal/base/dense"

// pin keeps h's memory from being recycled until Unpin. It fails if h was released, unless lenient is set and another
// pin has kept the memory: that is how a tape still uses what the user has let go.
func (h *Handle) pin(lenient bool) bool {
	for {
		state := h.state.Load()
		switch {
		case state&released != 0 && !lenient:
			return false
		case state&counted == 0:
			return true
		case state < reference:
			return false
		case h.state.CompareAndSwap(state, state+reference):
			return true
		}
	}
}

// Pin keeps h's memory until Unpin, and reports whether it was still there.
func (h *Handle) Pin() bool { return h.pin(true) }

// Unpin undoes a successful Pin.
func (h *Handle) Unpin() {
	if h.state.Load()&counted != 0 && h.state.Add(^uint32(reference-1)) < reference {
		h.free()
	}
}

// Release makes h unusable, and recycles its memory once nothing pins it.
func (h *Handle) Release() {
	if h != nil && h.state.Or(released|disowned)&(disowned|counted) == counted {
		h.Unpin()
	}
}

// Disown drops the owner's reference, which leaves h usable for as long as it is pinned.
func (h *Handle) Disown() {
	if h.state.Or(disowned)&disowned == 0 {
		h.Unpin()
	}
}

// lastPin reports whether the caller's pin is all that keeps h, so that no one can read its value again.
func (h *Handle) lastPin() bool {
	state := h.state.Load()
	return state&disowned != 0 && state/reference == 1
}

func (h *Handle) free() {
	Value{Host: h.value()}.free()
	m := h.more()
	if id := h.id.Load(); h.intact() && id != 0 {
		annex, _ := annexes.LoadAndDelete(id)
		m, _ = annex.(*more)
	}
	if m != nil {
		Value{Payload: m.payload}.free()
		for _, mirror := range m.mirrors {
			mirror.free()
		}
	}
}

// pinAll pins every handle, or none.
func pinAll(list []*Handle, lenient bool) bool {
	for i, h := range list {
		if !h.pin(lenient) {
			unpinAll(list[:i])
			return false
		}
	}
	return true
}

func unpinAll(list []*Handle) {
	for _, h := range list {
		h.Unpin()
	}
}

// Drop releases the reference that Handle.Host returned.
func Drop(t dense.Tensor) { (*dense.Pool)(nil).Release(t) }
