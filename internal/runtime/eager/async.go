package eager

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/stream"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// executor is the stream that some scopes share.
type executor struct {
	stream.Stream
	reportsAll bool         // remembers the failure of any op, not only of a side effect
	bodies     atomic.Int32 // being traced on its scopes; see nesting.go
}

// queuedOp is the job of one op on an asynchronous executor.
type queuedOp struct {
	scope   *Scope
	binding *binding
	device  *Device
	in, out []*tensor.Handle // pinned
	site    site
}

// enqueue infers what it can of an op's outputs and returns handles to them. It blocks only while the queue is full.
func (s *Scope) enqueue(b *binding, d *Device, in []*tensor.Handle) ([]*tensor.Handle, error) {
	shapes, _, err := b.node.InferShapes(xslices.Map(in, (*tensor.Handle).Fact))
	if err != nil {
		return nil, err
	}
	q := &queuedOp{scope: s, binding: b, device: d, in: in, site: callSite()}
	task, err := s.executor.Add(s.env.Context, q, b.effect())
	if err != nil {
		return nil, err
	}
	out := newOutputs(b, d, shapes, task)
	q.out = slices.Clone(out)
	tensor.PinAll(out, true)
	for _, h := range in {
		h.Pin()
		task.After(h.Task())
	}
	task.Start()
	return out, nil
}

// Run implements stream.Job.
func (q *queuedOp) Run() error {
	defer tensor.UnpinAll(q.out)
	defer tensor.UnpinAll(q.in)
	err := q.scope.compute(q.binding, q.device, q.in, q.out, true)
	if err == nil {
		return nil
	}
	err = q.site.locate(err, q.binding.node.Op, q.in)
	for _, h := range q.out {
		h.Reject(err)
	}
	if q.scope.executor.reportsAll || q.binding.effect() {
		return err
	}
	return nil
}

// newOutputs returns the handles that compute will fill.
func newOutputs(b *binding, d *Device, shapes []op.Shape, task *stream.Task) []*tensor.Handle {
	out := make([]*tensor.Handle, len(b.node.OutTypes))
	for i, dtype := range b.node.OutTypes {
		on, shape := d, op.Shape{}
		if b.outputs != nil {
			on = cmp.Or(b.outputs[i], d)
		}
		if shapes != nil {
			shape = shapes[i]
		}
		out[i] = tensor.Promise(dtype, shape, on.Tag(), task)
	}
	return out
}
