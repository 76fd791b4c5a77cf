package runnel

import (
	"context"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Tensor is an immutable handle to an array, which may still be on its way. Its dtype, shape, device and value each
// become available on their own, and a method waits only for what it returns. If the op that makes it fails, it is
// poisoned: it holds that error instead, and so does every result of an op that it is given to.
//
// Its memory belongs to the garbage collector. A nil *Tensor behaves as a poisoned one.
type Tensor tensor.Handle

// Named holds tensors by name, such as the inputs or outputs of a model.
type Named map[string]*Tensor

func (t *Tensor) handle() *tensor.Handle { return (*tensor.Handle)(t) }

func handles(list []*Tensor) []*tensor.Handle { return tensor.Cast[tensor.Handle](list) }

func tensors(list []*tensor.Handle) []*Tensor { return tensor.Cast[Tensor](list) }

// Poison returns a tensor that holds err, which is how a function that returns only tensors reports a failure.
func Poison(err error) *Tensor {
	if err == nil {
		return nil
	}
	return (*Tensor)(tensor.Failed(dense.Invalid, err))
}

// DType returns the type of the elements, without waiting. A poisoned tensor may have none.
func (t *Tensor) DType() DType { return DType(t.handle().DType()) }

// Shape returns a copy of the shape. It waits only if the shape depends on values that are not ready. Under a trace
// parts of it may be open, and for a poisoned tensor it is nil.
func (t *Tensor) Shape() Shape {
	if !t.handle().Shape().Known() {
		_ = t.Err() // a failure leaves the shape nil
	}
	return shapeOf(t.handle().Shape())
}

// Device returns the full name of the device whose op made the tensor, without waiting.
func (t *Tensor) Device() string { return t.handle().DeviceName() }

// BackingDevice returns the full name of the device whose memory holds the tensor. It differs from [Tensor.Device]
// where an accelerator leaves a result on the host.
func (t *Tensor) BackingDevice() string { return eager.BackingDevice(t.handle()) }

// Ready reports whether the tensor has its value or its error.
func (t *Tensor) Ready() bool { return t.handle().Ready() }

// Err waits until the tensor is ready, and returns the error that it holds, if any.
func (t *Tensor) Err() error { return t.Wait(context.Background()) }

// Wait is [Tensor.Err], but gives up when ctx ends. That does not cancel the op.
func (t *Tensor) Wait(ctx context.Context) error { return t.handle().Wait(ctx) }

// Release is an optional hint that the tensor will not be used again, so that a large buffer can be recycled at once.
// Queued ops, tapes and views that need it keep it until they are done. Using a released tensor is an error; releasing
// it twice is not.
func (t *Tensor) Release() { t.handle().Release() }

// Sparse returns the parts of a gradient that is zero outside a few rows, as that of a gather is: values[i] adds to
// row indices[i], and a row may occur more than once. Such a tensor also works as a dense one everywhere.
func (t *Tensor) Sparse() (values, indices *Tensor, ok bool) {
	p := eager.SparseOf(t.handle())
	if p == nil {
		return nil, nil, false
	}
	return (*Tensor)(p.Values), (*Tensor)(p.Indices), true
}
