// Package tensor is the handle that ops take and return: where its value is, who keeps that alive, and what it was
// computed from. It runs nothing: a value that is not in host memory is a Payload, which knows how to get there.
//
// The root package's Tensor is defined as Handle, so any package of this module crosses over with a pointer conversion,
// (*tensor.Handle)(t), or with Cast for a slice. For the same reason Handle has no exported or embedded fields.
package tensor

import (
	"cmp"
	"context"
	"sync/atomic"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/stream"
)

// Handle is a tensor, or the promise of one, or the reason that there is none. A nil one holds an error:
// the methods that describe or read a handle accept it, but not those that pin or identify one.
//
// A Handle is only a header, and a copy of one holds an error. See storage.go for where its value is.
type Handle struct {
	link     unsafe.Pointer // the handle itself if it is a ready tensor on the host CPU, and else its extension
	id       atomic.Uint64  // given when a tape first asks
	state    atomic.Uint32
	dtype    dense.DType
	rank     uint8 // of a value that is inline, or else boxed
	extended bool
}

// The bits of Handle.state. The rest of the word counts references: one for the owner, and one for each pin.
const (
	released = 1 << iota // the user called Release
	disowned             // the owner's reference is gone
	counted              // there is memory to give back, so references are counted
	literal              // a constant of ours, which no placement policy applies to
	reference
)

// extension is the rest of a handle that is not plain. Value, payload and err belong to the task until that is done.
type extension struct {
	owner   *Handle
	value   dense.Tensor // if it is in host memory
	payload Payload      // the value, if it is not
	err     error
	task    *stream.Task // computes the value
	device  Device       // nil for the host CPU
	shape   op.Shape     // as far as it is known without the value
	held    *op.Shape    // as declared, for a variable that is not in host memory
	lineage atomic.Pointer[Lineage]
	mirrors mirrors
}

// New returns a handle whose value is a payload. The device is nil for the host CPU.
func New(dtype dense.DType, shape op.Shape, d Device, p Payload) *Handle {
	both := new(struct {
		handle Handle
		extension
	})
	h := &both.handle
	h.link, h.dtype, h.extended = unsafe.Pointer(&both.extension), dtype, true
	both.owner, both.shape, both.device, both.payload = h, shape, d, p
	return h
}

// Promise returns a handle for the task to Resolve or Reject. Without a task, the caller does that before anyone else
// sees it.
func Promise(dtype dense.DType, shape op.Shape, d Device, task *stream.Task) *Handle {
	h := New(dtype, shape, d, nil)
	h.ext().task = task
	h.state.Store(counted | reference)
	return h
}

// Resolve gives a promise its value, in host memory or else in a buffer, and takes over the reference to that.
func (h *Handle) Resolve(host dense.Tensor, b Buffer) { h.ext().value, h.ext().payload = host, b }

// Reject makes a promise hold err.
func (h *Handle) Reject(err error) { h.ext().err = err }

// Task returns what computes h, or nil.
func (h *Handle) Task() *stream.Task {
	if x := h.ext(); x != nil {
		return x.task
	}
	return nil
}

// ext returns nil for a plain handle, a zero value or a copy.
func (h *Handle) ext() *extension {
	if h == nil || !h.extended || (*extension)(h.link).owner != h {
		return nil
	}
	return (*extension)(h.link)
}

var (
	errNil  = status.Nil("tensor")
	errZero = status.Invalidf("the tensor is a zero value or a copy: use only the *Tensor that an op returned")

	// ErrReleased is the failure of using a handle after Release.
	ErrReleased = status.Errorf(status.FailedPrecondition, "the tensor was released")
	// ErrSymbolic is the failure of asking a Symbol for its value.
	ErrSymbolic = status.Errorf(status.FailedPrecondition,
		"the tensor is symbolic: it stands for a value inside a traced function, and has none outside "+
			"or on another scope than the one that the function is given")
)

// Cast views a slice of pointers as pointers to another type with the same underlying type.
func Cast[To, From any](list []*From) []*To {
	return *(*[]*To)(unsafe.Pointer(&list))
}

// Failed returns a handle that holds err. The dtype may be Invalid.
func Failed(dtype dense.DType, err error) *Handle {
	h := New(dtype, op.Shape{}, nil, nil)
	h.Reject(err)
	return h
}

// FailAll returns handles with the dtypes of the given ones, which hold err.
func FailAll(like []*Handle, err error) []*Handle {
	return xslices.Map(like, func(h *Handle) *Handle { return Failed(h.DType(), err) })
}

// FirstFailure returns the first error that one of the handles is known to hold.
func FirstFailure(list []*Handle) error {
	for _, h := range list {
		if err := h.Failure(); err != nil {
			return err
		}
	}
	return nil
}

// DTypes returns the dtype of each handle.
func DTypes(list []*Handle) []dense.DType { return xslices.Map(list, (*Handle).DType) }

// DType returns the dtype, which is Invalid only for some failed handles.
func (h *Handle) DType() dense.DType {
	if h == nil {
		return dense.Invalid
	}
	return h.dtype
}

// Ready reports whether Wait would return at once.
func (h *Handle) Ready() bool { return h.Task().Done() }

// Shape returns what is known of the shape now.
func (h *Handle) Shape() op.Shape {
	switch {
	case h.Plain():
		return op.Dims(h.PlainValue().Shape()...)
	case !h.Ready():
	case h.Value().Valid():
		return op.Dims(h.Value().Shape()...)
	case h.ext() == nil || h.ext().err != nil:
		return op.Shape{}
	case h.Buffer() != nil:
		return op.Dims(h.Buffer().Shape()...)
	}
	return h.ext().shape
}

// Rank is a quicker Shape().Rank().
func (h *Handle) Rank() int {
	if h.Plain() {
		return h.PlainValue().Rank()
	}
	return h.Shape().Rank()
}

// Failure returns the error that h is known to hold now.
func (h *Handle) Failure() error {
	switch {
	case h == nil:
		return errNil
	case h.ext() == nil && !h.Plain():
		return errZero
	case h.ext() == nil || !h.Ready():
		return nil
	}
	return h.ext().err
}

// Wait returns once h has its value or its error, or ctx ends.
func (h *Handle) Wait(ctx context.Context) error {
	if ctx == nil {
		return status.Nil("context")
	}
	if err := h.Await(ctx); err != nil {
		return err
	}
	if h.Released() {
		return ErrReleased
	}
	return nil
}

// Await is Wait for a handle that may have been released.
func (h *Handle) Await(ctx context.Context) error {
	if err := h.Task().Wait(ctx); err != nil {
		return err
	}
	err := h.Failure()
	if c, ok := h.Payload().(Composite); ok {
		for _, part := range c.Parts() {
			err = cmp.Or(err, part.Await(ctx))
		}
	}
	return err
}

// Host waits for the value and returns it in host memory, with a reference that the caller may keep or release.
func (h *Handle) Host(ctx context.Context) (dense.Tensor, error) {
	if err := h.Wait(ctx); err != nil {
		return dense.Tensor{}, err
	}
	if !h.TryPin(false) {
		return dense.Tensor{}, ErrReleased
	}
	defer h.Unpin()
	if p := h.Payload(); p != nil && h.Buffer() == nil {
		return p.Fetch(ctx)
	}
	t, err := h.Borrow(ctx)
	return t.Retain(), err
}

// Constant returns the value if it is known now, without a reference: the caller must have pinned h.
func (h *Handle) Constant() (dense.Tensor, bool) {
	t := h.Fact().Value
	return t, t.Valid()
}

// Fact returns what is known of h now.
func (h *Handle) Fact() op.Fact {
	if h.Ready() && h.Value().Valid() {
		return op.FactOf(h.Value())
	}
	if symbol, ok := h.Payload().(Symbol); ok {
		return symbol.Fact()
	}
	if x := h.ext(); x != nil && x.held != nil {
		return op.Fact{Shape: h.Shape(), Held: *x.held}
	}
	return op.Fact{Shape: h.Shape()}
}

// Declare notes the shape of the variable that a new resource handle refers to, in case that is not in host memory.
func (h *Handle) Declare(held op.Shape) {
	if x := h.ext(); x != nil {
		x.held = &held
	}
}

// Variable returns the declaration of the variable that a resource handle refers to, if that is known.
func (h *Handle) Variable() *op.Variable {
	if h.DType() != dense.Resource {
		return nil
	}
	if c, ok := h.Payload().(Composite); ok {
		return c.Parts()[0].Variable()
	}
	v, _ := op.ObjectIn(h.Fact().Value).(*op.Variable)
	return v
}

var lastID atomic.Uint64

// ID identifies the tensor to tapes, without keeping it alive. All handles to one local variable share an ID.
func (h *Handle) ID() uint64 {
	if h.dtype == dense.Resource && h.Ready() && h.Value().Valid() {
		if v := h.Variable(); v != nil {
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
