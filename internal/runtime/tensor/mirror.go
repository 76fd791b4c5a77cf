package tensor

import (
	"context"
	"runtime"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// mirrors holds the copies of a value on other devices than its own.
type mirrors struct {
	mu      sync.Mutex
	host    dense.Tensor
	devices map[Device]Buffer
}

// plainMirrors has the mirrors of plain handles, which have no room for them, by ID until each is freed or collected.
var plainMirrors sync.Map

func (h *Handle) mirrors() *mirrors {
	if x := h.ext(); x != nil {
		return &x.mirrors
	}
	id := h.ID()
	m, known := plainMirrors.Load(id)
	if !known {
		m, known = plainMirrors.LoadOrStore(id, new(mirrors))
		if !known {
			runtime.AddCleanup(h, func(id uint64) { plainMirrors.Delete(id) }, id)
		}
	}
	return m.(*mirrors)
}

// Borrow returns the value of a ready, pinned handle in host memory, without a reference. It keeps what it fetches.
func (h *Handle) Borrow(ctx context.Context) (dense.Tensor, error) {
	if t := h.Value(); t.Valid() {
		return t, nil
	}
	m := h.mirrors()
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.host.Valid() {
		t, err := h.Payload().Fetch(ctx)
		if err != nil {
			return dense.Tensor{}, err
		}
		m.host = t
	}
	return m.host, nil
}

// Mirror returns the copy on d of a ready, pinned handle. Upload makes it the first time, and h keeps it.
func (h *Handle) Mirror(ctx context.Context, d Device, upload func(dense.Tensor) (Buffer, error)) (Buffer, error) {
	host, err := h.Borrow(ctx)
	if err != nil {
		return nil, err
	}
	m := h.mirrors()
	m.mu.Lock()
	defer m.mu.Unlock()
	if b, ok := m.devices[d]; ok {
		return b, nil
	}
	b, err := upload(host)
	if err != nil {
		return nil, err
	}
	if m.devices == nil {
		m.devices = map[Device]Buffer{}
	}
	m.devices[d] = b
	return b, nil
}

func (m *mirrors) free() {
	Drop(m.host)
	for _, b := range m.devices {
		b.Free()
	}
}
