package tensor

import "github.com/runnel-ml/runnel/internal/base/dense"

// TryPin keeps h's memory from being recycled until Unpin. It fails if h was released, unless that is allowed and
// another pin has kept the memory: that is how a tape still uses what the user has let go.
func (h *Handle) TryPin(allowReleased bool) bool {
	for {
		state := h.state.Load()
		switch {
		case state&released != 0 && !allowReleased:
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
func (h *Handle) Pin() bool { return h.TryPin(true) }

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

// Donatable reports whether the caller's pin is all that keeps h, so that no one can read its value again.
func (h *Handle) Donatable() bool {
	state := h.state.Load()
	return state&disowned != 0 && state/reference == 1
}

func (h *Handle) free() {
	Drop(h.Value())
	if x := h.ext(); x != nil {
		if b, ok := x.payload.(Buffer); ok {
			b.Free()
		}
		x.mirrors.free()
	} else if id := h.id.Load(); id != 0 {
		if m, ok := plainMirrors.LoadAndDelete(id); ok {
			m.(*mirrors).free()
		}
	}
}

// Released reports whether Release was called.
func (h *Handle) Released() bool { return h.state.Load()&released != 0 }

// PinAll pins every handle, or none.
func PinAll(list []*Handle, allowReleased bool) bool {
	for i, h := range list {
		if !h.TryPin(allowReleased) {
			UnpinAll(list[:i])
			return false
		}
	}
	return true
}

// UnpinAll undoes a successful PinAll.
func UnpinAll(list []*Handle) {
	for _, h := range list {
		h.Unpin()
	}
}

// Drop releases the reference that Handle.Host returned.
func Drop(t dense.Tensor) { (*dense.Pool)(nil).Release(t) }
