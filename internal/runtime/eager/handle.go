// Package eager is the runtime behind the root package: handles, scopes, executors, placement, handlers and functions.
//
// The root package's Tensor, Scope, Runtime, Variable and Function are defined as Handle, Scope, Runtime, Variable and
// Function, so any package of this module crosses over with a pointer conversion, (*eager.Handle)(t), or with Cast for
// a slice. For the same reason these five types have no exported or embedded fields.
package eager

import (
	"context"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// Handle is a tensor, or the promise of one, or the reason that there is none. All of its methods accept nil.
//
// A Handle is only a header, and a copy of one holds an error. See storage.go for where its value is.
type Handle struct {
	link    unsafe.Pointer // the handle itself if it is a ready tensor on the host CPU, and else its more
	id      atomic.Uint64  // given when a tape first asks
	state   atomic.Uint32
	dtype   dense.DType
	rank    uint8 // of a value that is inline, or else boxed
	hasMore bool
}

// The bits of Handle.state. The rest of the word counts references: one for the owner, and one for each pin.
const (
	released = 1 << iota // the user called Release
	disowned             // the owner's reference is gone
	counted              // there is memory to give back, so references are counted
	anywhere             // a constant of ours, which no placement policy applies to
	reference
)

// more is what only some handles have. Value, err and payload belong to the task until that is done.
type more struct {
	owner   *Handle
	value   dense.Tensor // if it is in host memory
	device  *Device      // nil for the host CPU
	shape   op.Shape
	task    *task // computes the value
	err     error
	payload Payload // the value, if it is not in host memory

	wrapped any       // a custom device's value
	packed  []*Handle // one component for each device
	sparse  *Sparse
	symbol  *symbol
	held    *op.Shape // as declared, for a variable that is not in host memory
	lineage atomic.Pointer[lineage]

	mu      sync.Mutex
	mirrors map[*Device]Value // copies of the value on other devices; the host's key is nil
}

// handle returns a new handle, which m belongs to.
func (m *more) handle(dtype dense.DType) *Handle { return m.attach(new(Handle), dtype) }

func (m *more) attach(h *Handle, dtype dense.DType) *Handle {
	h.link, h.dtype, h.hasMore, m.owner = unsafe.Pointer(m), dtype, true, h
	return h
}

// more returns nil for a plain handle, a zero value or a copy.
func (h *Handle) more() *more {
	if h == nil || !h.hasMore || (*more)(h.link).owner != h {
		return nil
	}
	return (*more)(h.link)
}

var (
	errNil      = status.Nil("tensor")
	errZero     = status.Invalidf("the tensor is a zero value or a copy: use only the *Tensor that an op returned")
	errReleased = status.Errorf(status.FailedPrecondition, "the tensor was released")
	errSymbolic = status.Errorf(status.FailedPrecondition,
		"the tensor is symbolic: it stands for a value inside a traced function, and has none outside "+
			"or on another scope than the one that the function is given")
)

// Cast views a slice of pointers as pointers to another type with the same underlying type.
func Cast[To, From any](list []*From) []*To {
	return *(*[]*To)(unsafe.Pointer(&list))
}

// Failed returns a handle that holds err. The dtype may be Invalid.
func Failed(dtype dense.DType, err error) *Handle {
	return (&more{err: err}).handle(dtype)
}

// DType returns the dtype, which is Invalid only for some failed handles.
func (h *Handle) DType() dense.DType {
	if h == nil {
		return dense.Invalid
	}
	return h.dtype
}

// Ready reports whether Wait would return at once.
func (h *Handle) Ready() bool {
	return h.more() == nil || h.more().task == nil || h.more().task.done.Load()
}

// Shape returns what is known of the shape now.
func (h *Handle) Shape() op.Shape {
	switch {
	case h == nil:
		return op.Shape{}
	case h.intact():
		return op.Dims(h.behind().Shape()...)
	case !h.Ready():
	case h.value().Valid():
		return op.Dims(h.value().Shape()...)
	case h.more() == nil || h.more().err != nil:
		return op.Shape{}
	case h.more().payload != nil:
		return op.Dims(h.more().payload.Shape()...)
	}
	return h.more().shape
}

// Rank is a quicker Shape().Rank().
func (h *Handle) Rank() int {
	if h != nil && h.intact() {
		return h.behind().Rank()
	}
	return h.Shape().Rank()
}

// Failure returns the error that h is known to hold now.
func (h *Handle) Failure() error {
	switch {
	case h == nil:
		return errNil
	case h.more() == nil && !h.intact():
		return errZero
	case h.more() == nil || !h.Ready():
		return nil
	}
	return h.more().err
}

// Wait returns once h has its value or its error, or ctx ends.
func (h *Handle) Wait(ctx context.Context) error {
	if ctx == nil {
		return status.Nil("context")
	}
	if err := h.await(ctx); err != nil {
		return err
	}
	if h.state.Load()&released != 0 {
		return errReleased
	}
	return nil
}

func (h *Handle) await(ctx context.Context) error {
	if !h.Ready() {
		select {
		case <-h.more().task.finished():
		case <-ctx.Done():
			return contextError(ctx)
		}
	}
	if err := h.Failure(); err != nil || h.more() == nil {
		return err
	}
	parts := h.more().packed
	if sparse := h.more().sparse; sparse != nil {
		parts = []*Handle{sparse.Values, sparse.Indices}
	}
	for _, part := range parts {
		if err := part.await(ctx); err != nil {
			return err
		}
	}
	return nil
}

func contextError(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	return &status.Error{Code: status.CodeOf(ctx.Err()), Cause: context.Cause(ctx)}
}

// Host waits for the value and returns it in host memory, with a reference that the caller may keep or release.
func (h *Handle) Host(ctx context.Context) (dense.Tensor, error) {
	if err := h.Wait(ctx); err != nil {
		return dense.Tensor{}, err
	}
	if !h.pin(false) {
		return dense.Tensor{}, errReleased
	}
	defer h.Unpin()
	switch m := h.more(); {
	case h.value().Valid():
		return h.value().Retain(), nil
	case m.symbol != nil:
		return dense.Tensor{}, errSymbolic
	case m.packed != nil:
		return dense.Tensor{}, status.Invalidf("a packed tensor has one value on each device: unpack it first")
	case m.sparse != nil:
		return m.sparse.scope.WithContext(ctx).densify(h).Host(ctx)
	case m.payload == nil:
		return m.device.copyToHost(ctx, h).Host(ctx)
	}
	v, err := h.on(ctx, nil)
	return v.Host.Retain(), err
}

// Constant returns the value if it is known now, without a reference: the caller must have pinned h.
func (h *Handle) Constant() (dense.Tensor, bool) {
	t := h.fact().Value
	return t, t.Valid()
}

func (h *Handle) fact() op.Fact {
	switch {
	case h.more() != nil && h.more().symbol != nil:
		return h.more().symbol.edge.Fact()
	case h.Ready() && h.value().Valid():
		return op.FactOf(h.value())
	case h.more() != nil && h.more().held != nil:
		return op.Fact{Shape: h.Shape(), Held: *h.more().held}
	}
	return op.Fact{Shape: h.Shape()}
}

// variable returns the declaration of the variable that a resource handle refers to, if that is known.
func (h *Handle) variable() *op.Variable {
	if h.DType() != dense.Resource {
		return nil
	}
	if h.more() != nil && h.more().packed != nil {
		return h.more().packed[0].variable()
	}
	if t, ok := h.Constant(); ok && t.Len() == 1 {
		v, _ := dense.Data[any](t)[0].(*op.Variable)
		return v
	}
	return nil
}

var lastID atomic.Uint64

// ID identifies the tensor to tapes, without keeping it alive. All handles to one local variable share an ID.
func (h *Handle) ID() uint64 {
	if h.dtype == dense.Resource && h.Ready() && h.value().Valid() {
		if v := h.variable(); v != nil {
			return 1<<63 | uint64(uintptr(unsafe.Pointer(v)))
		}
	}
	if h.id.Load() == 0 {
		h.id.CompareAndSwap(0, lastID.Add(1))
	}
	return h.id.Load()
}

// Type describes h without its values, as in float32[8,?].
func (h *Handle) Type() string {
	if h.DType() == dense.Invalid {
		return "invalid"
	}
	return h.dtype.String() + h.Shape().String()
}
