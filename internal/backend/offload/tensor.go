package offload

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runnel-ml/runnel/internal/backend/xla"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/lower"
	"github.com/runnel-ml/runnel/internal/op"
)

// tensor is a value on the device, on the host, or on both. Its references are counted so that device memory is given
// back promptly; host memory is left to the collector.
type tensor struct {
	lower.Type
	refs atomic.Int32

	mu     sync.Mutex
	host   dense.Tensor
	buffer xla.Buffer
}

// onHost returns a tensor that keeps the caller's reference to t.
func onHost(t dense.Tensor) *tensor { return (&tensor{Type: lower.TypeOf(t), host: t}).retain() }

func onDevice(t lower.Type, b xla.Buffer) *tensor { return (&tensor{Type: t, buffer: b}).retain() }

func (t *tensor) retain() *tensor {
	t.refs.Add(1)
	return t
}

// Free drops one reference.
func (t *tensor) Free() {
	if t != nil && t.refs.Add(-1) == 0 && t.buffer != nil {
		t.buffer.Free()
		t.buffer = nil
	}
}

func freeAll(tensors []*tensor) {
	for _, t := range tensors {
		t.Free()
	}
}

// Shape implements tensor.Buffer.
func (t *tensor) Shape() []int { return t.Dims }

// Fetch implements tensor.Buffer.
func (t *tensor) Fetch(ctx context.Context) (dense.Tensor, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.host.Valid() {
		host, err := t.buffer.Download(ctx)
		if err != nil {
			return dense.Tensor{}, err
		}
		if host = host.Bitcast(t.DType, t.Dims); t.List {
			list, err := op.Eval(op.NewEnv(ctx), "TensorListFromTensor", nil, host,
				dense.OfInts(dense.Int64, t.Dims[1:]))
			if err != nil {
				return dense.Tensor{}, err
			}
			host = list[0]
		}
		t.host = host
	}
	return t.host.Retain(), nil
}

// on returns the tensor's buffer, which lasts as long as the caller's reference.
func (t *tensor) on(device xla.Device) (_ xla.Buffer, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.buffer == nil {
		t.buffer, err = persist(func() (xla.Buffer, error) {
			return device.Upload(t.host.Bitcast(t.DType.Storage(), t.Dims))
		})
	}
	return t.buffer, err
}

// evict moves the tensor to the host, from where its next use would upload it again. The caller holds Handler.variables
// for writing, so that no part is being launched on the buffer.
func (t *tensor) evict() error {
	if _, err := t.Fetch(context.Background()); err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.buffer != nil && !t.List {
		t.buffer.Free()
		t.buffer = nil
	}
	return nil
}

// cleanupGrace is how long the cleanups of collected buffers are given to run.
const cleanupGrace = 10 * time.Millisecond

// persist tries once more if the device is out of memory, after collecting the tensors that were merely forgotten.
func persist[T any](allocate func() (T, error)) (T, error) {
	v, err := allocate()
	if status.CodeOf(err) != status.ResourceExhausted {
		return v, err
	}
	runtime.GC()
	time.Sleep(cleanupGrace)
	if v, again := allocate(); again == nil {
		return v, nil
	}
	return v, err
}

// snapshot is a value that a variable had on the device.
type snapshot struct{ *tensor }

// Fetch implements op.Replica.
func (s snapshot) Fetch() (dense.Tensor, error) { return s.tensor.Fetch(context.Background()) }

// replica is a variable's value on the device.
type replica struct {
	handler *Handler
	value   *tensor // nil until the first write; guarded by handler.variables
}

// Fetch implements op.Replica.
func (r *replica) Fetch() (dense.Tensor, error) {
	r.handler.variables.RLock()
	defer r.handler.variables.RUnlock()
	return r.value.Fetch(context.Background())
}

func (r *replica) typeOf() lower.Type {
	r.handler.variables.RLock()
	defer r.handler.variables.RUnlock()
	if r.value == nil {
		return lower.Type{}
	}
	return r.value.Type
}

// Close gives back the device memory. The variable keeps its value, since its handles may outlive its owner.
func (r *replica) Close() error {
	r.handler.variables.Lock()
	defer r.handler.variables.Unlock()
	if r.value == nil {
		return nil
	}
	return r.value.evict()
}

// replicaOf returns v's replica on the device. A new one belongs to owner.
func (h *Handler) replicaOf(v *op.Variable, owner *op.Resources) (*replica, error) {
	var made *replica
	found, err := v.Replicate(func(other op.Replica) bool {
		r, ok := other.(*replica)
		return ok && r.handler == h
	}, func(value dense.Tensor) op.Replica {
		made = &replica{h, onHost(value)}
		return made
	})
	if found == nil {
		made = &replica{handler: h}
	}
	if made == nil {
		return found.(*replica), nil
	}
	op.Own(owner, made) // not under the variable's lock, which Resources.Clear takes within its own
	return made, err
}
