package eager

import (
	"context"
	"slices"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/profile"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Handler runs ops in place of the native kernels: for one device, or as a runtime's fallback. It is called on ready
// inputs, in the order that side effects need, and from several goroutines at once.
type Handler interface {
	// Name is what the op log calls the handler.
	Name() string
	// Accepts reports whether the handler can run a node. The answer is cached.
	Accepts(n *op.Node) bool
	// Run returns one value for each output, and gives up its references to them. The inputs are only lent.
	Run(r *Request) ([]Value, error)
}

// Uploader is a Handler whose device has memory of its own. Its inputs are uploaded once, and the copies are kept with
// their handles.
type Uploader interface {
	Upload(ctx context.Context, d *Device, t dense.Tensor) (tensor.Buffer, error)
}

// Accelerator is an Uploader in this process. A function that is called on it runs there even if its variables were
// made on the host, since it reaches those itself.
type Accelerator interface {
	Uploader
	ReachesHostResources()
}

// Step is a node that a handler ran for a request.
type Step struct {
	Op, Node string
	OnHost   bool // a native kernel ran it
	FLOPs    int64
	Start    time.Time
	Duration time.Duration
}

// Request is one op for a Handler.
type Request struct {
	Env      *op.Env
	Node     *op.Node
	Name     string        // of the node, if it is a step of a plan
	Library  graph.Library // the functions that its attributes name
	Function *Function     // set if Node stands for a call of it
	Device   *Device
	Inputs   []Value    // in host memory, or else on Device
	Observe  func(Step) // nil unless there is an op log or a profile
}

// Value is a tensor in host memory, or else in a Buffer.
type Value struct {
	Host   dense.Tensor
	Buffer tensor.Buffer

	// Only a Cluster is given these.
	Device string  // the local device of Host, unless that is the first
	Packed []Value // set instead of all else
}

// valueOn returns the value of a ready, pinned handle in the form that d takes, or on the host if d is nil.
func valueOn(ctx context.Context, h *tensor.Handle, d *Device) (v Value, err error) {
	var uploader Uploader
	if d != nil {
		uploader, _ = d.handler.(Uploader)
	}
	switch {
	case h.Buffer() != nil && d != nil && d.handler != nil && DeviceOf(h) == d:
		v.Buffer = h.Buffer()
	case uploader == nil || h.Value().Valid() && h.DType().IsBoxed():
		v.Host, err = h.Borrow(ctx)
	default:
		v.Buffer, err = h.Mirror(ctx, d, func(t dense.Tensor) (tensor.Buffer, error) {
			return uploader.Upload(ctx, d, t)
		})
	}
	return v, err
}

// compute waits for the pinned inputs, runs the op on d, and fills in the outputs.
func (s *Scope) compute(b *binding, d *Device, in, out []*tensor.Handle, async bool) error {
	ctx := s.env.Context
	for _, h := range in {
		if err := h.Await(ctx); err != nil {
			return err
		}
	}
	if err := s.Err(); err != nil {
		return err
	}
	handler := d.handler
	if m := s.rt.cluster.Load(); m != nil && s.distributes(b, in) {
		handler = m.Cluster
	} else if handler == nil && b.route != toNative && b.route.fallsBack(xslices.Map(in, (*tensor.Handle).Value)) {
		handler = s.rt.config.Fallback
	}
	run := func() error {
		if handler != nil {
			return s.runHandler(handler, b, d, in, out, async)
		}
		return s.runNative(b, d, in, out, async)
	}
	if !s.observed() {
		return run()
	}
	event := profile.Event{Op: b.node.Op, Device: d.text, Handler: "native", Async: async, Function: b.function != nil}
	if handler != nil {
		event.Handler = handler.Name()
	}
	return s.observe(event, run)
}

func (s *Scope) runNative(b *binding, d *Device, in, out []*tensor.Handle, async bool) error {
	f := frames.Get().(*frame)
	defer f.recycle()
	c := f.prepare(b.node, &s.env, nil)
	for i, h := range in {
		t, err := h.Borrow(s.env.Context)
		if err != nil {
			return err
		}
		c.In[i] = t
		if async && i < 64 && h.Donatable() {
			c.Dying |= 1 << i
		}
	}
	kernel := b.kernel
	if b.function != nil && s.observed() {
		kernel = b.planKernel(s.observeSteps(b, d, c.In, async))
	}
	if err := c.Run(kernel); err != nil {
		return err
	}
	for i, h := range out {
		h.Resolve(c.Out[i], nil)
	}
	clear(c.Out)
	return nil
}

func (s *Scope) runHandler(handler Handler, b *binding, d *Device, in, out []*tensor.Handle, async bool) (err error) {
	r := &Request{Env: &s.env, Node: b.node, Library: &s.rt.library, Function: b.function, Device: d}
	m := s.rt.cluster.Load()
	r.Inputs, err = xslices.TryMap(in, func(h *tensor.Handle) (Value, error) {
		if m != nil && handler == m.Cluster {
			return m.input(s.env.Context, h)
		}
		return valueOn(s.env.Context, h, d)
	})
	if err != nil {
		return err
	}
	if s.observed() {
		r.Observe = func(step Step) {
			e := profile.Event{Op: step.Op, Node: step.Node, Device: d.text, Handler: handler.Name(), Async: async}
			e.Start, e.Duration, e.FLOPs = step.Start, step.Duration, step.FLOPs
			if step.OnHost {
				e.Device, e.Handler = hostName, "native"
			}
			s.report(e)
		}
	}
	values, err := ask(handler, r)
	for i, v := range values {
		out[i].Resolve(v.Host, v.Buffer)
	}
	return err
}

// ask runs a request, and checks the answer against the node.
func ask(handler Handler, r *Request) (values []Value, err error) {
	defer status.Catch(&err)
	if values, err = handler.Run(r); err != nil {
		return nil, err
	}
	if !slices.EqualFunc(values, r.Node.OutTypes, func(v Value, want dense.DType) bool {
		return v.Buffer != nil || v.Host.DType() == want
	}) {
		return nil, status.Errorf(status.Internal, "handler %s did not return outputs of the dtypes %v",
			handler.Name(), r.Node.OutTypes)
	}
	return values, nil
}
