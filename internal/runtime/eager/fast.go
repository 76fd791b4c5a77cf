package eager

import (
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// This is the fast path: a native kernel on plain inputs, on the caller's goroutine, with no lock or look-up, and one
// allocation for the first output's handle, shape and elements. What is left of its time is mostly the collector's, so
// it allocates few bytes and stores few pointers.

// fast reports whether an op can take the fast path with b, which may be nil or stale.
func (s *Scope) fast(b *binding, in []*tensor.Handle) bool {
	return s != nil && s.direct && b != nil && b.epoch == s.rt.epoch.Load() && b.callable(in) &&
		(!tensor.Watching() && s.executor.bodies.Load() == 0 || s.unwatched(b, in))
}

// fastOnTape is fast for a scope that would be direct but for its tapes.
func (s *Scope) fastOnTape(b *binding, in []*tensor.Handle) bool {
	return s != nil && s.taped && b != nil && b.epoch == s.rt.epoch.Load() && b.function == nil && b.callable(in) &&
		s.executor.bodies.Load() == 0
}

// runOnTape computes an op with one output, and records it.
func (s *Scope) runOnTape(b *binding, in []*tensor.Handle) *tensor.Handle {
	all := append(make([]*tensor.Handle, 0, len(in)+1), in...)
	out, err := all[len(in):], tensor.ErrReleased
	if tensor.PinAll(in, s.allowReleased) {
		if out, err = s.runDirect(b, out, in); err != nil {
			tensor.UnpinAll(in)
			return out[0]
		}
		out, err = s.record(b, slices.Clip(all), out)
		tensor.UnpinAll(in)
	}
	if err != nil {
		out, _ = s.fail(b, Locate(err, b.node.Op, in))
	}
	return out[0]
}

// Immediate reports whether an op on the handles would be computed at once by a native kernel, with nothing to record
// it. A caller may then issue one op of Runnel's own in place of several that any device, tape or file could take.
func (s *Scope) Immediate(in ...*tensor.Handle) bool {
	return s != nil && s.direct && s.rt.config.PreferFallback == nil && tensor.AllPlain(in) && len(s.Lineage(in)) == 0
}

// callable reports whether calling b's kernel on the values of the handles is all there is to computing the op.
func (b *binding) callable(in []*tensor.Handle) bool {
	dtypes := b.node.InTypes
	if b.kernel == nil || b.outputs != nil || b.route != toNative || len(in) != len(dtypes) {
		return false
	}
	for i, h := range in {
		if !h.Plain() || h.DType() != dtypes[i] {
			return false
		}
	}
	return true
}

// unwatched reports whether an op on a direct scope is of no concern to a tape or a trace that is open elsewhere.
func (s *Scope) unwatched(b *binding, in []*tensor.Handle) bool {
	return len(s.inherited(b, in)) == 0 && s.checkNesting(b) == nil
}

func (s *Scope) runDirect(b *binding, dst, in []*tensor.Handle) ([]*tensor.Handle, error) {
	first, rest, err := s.callKernel(b, in)
	switch {
	case err != nil:
		out, err := s.fail(b, Locate(err, b.node.Op, in))
		return append(dst, out...), err
	case first == nil:
		return dst, nil
	case rest == nil:
		return append(dst, first), nil
	}
	return append(append(dst, first), rest...), nil
}

// frame is the state of one kernel call. Frames are reused, since whatever a kernel is given escapes to the heap.
type frame struct {
	call    op.Call
	in, out []dense.Tensor
	cell    *dense.Cell // apart from the frame, so that it is aligned and the collector need not scan it
}

var frames = sync.Pool{New: func() any { return &frame{cell: new(dense.Cell)} }}

// prepare returns the call of a node, whose inputs the caller must fill in.
func (f *frame) prepare(n *op.Node, env *op.Env) *op.Call {
	c := &f.call
	if c.Node != n || c.Env != env {
		f.resize(n, env)
	}
	return c
}

func (f *frame) resize(n *op.Node, env *op.Env) {
	if len(n.InTypes) > len(f.in) || len(n.OutTypes) > len(f.out) {
		f.in, f.out = make([]dense.Tensor, len(n.InTypes)+4), make([]dense.Tensor, len(n.OutTypes)+2)
	}
	c := &f.call
	c.Node, c.Env, c.In, c.Out = n, env, f.in[:len(n.InTypes)], f.out[:len(n.OutTypes)]
}

// recycle makes the frame idle, and lets go of all that it points at.
func (f *frame) recycle() {
	c := &f.call
	clear(c.In)
	clear(c.Out)
	c.Node, c.Env, c.Cell, c.Dying = nil, nil, nil, 0
	frames.Put(f)
}

// callKernel returns the first output, if there is one, and the others.
func (s *Scope) callKernel(b *binding, in []*tensor.Handle) (first *tensor.Handle, rest []*tensor.Handle, err error) {
	if s.cancellable && s.env.Context.Err() != nil {
		return nil, nil, s.Err()
	}
	f := frames.Get().(*frame)
	c := f.prepare(b.node, &s.env)
	small := b.transient // and every input is inline, and so needs no pin
	for i, h := range in {
		small = small && !h.NeedsPin()
		if t := h.PlainValue(); c.In[i] != t { // while the collector marks, each store of a pointer is work for it
			c.In[i] = t
		}
	}
	if !small {
		return s.callPinned(f, b, in)
	}
	c.Cell = f.cell
	if err := c.Run(b.kernel); err != nil {
		f.recycle()
		return nil, nil, err
	}
	first = tensor.Adopt(c.Out[0])
	if c.Cell != nil {
		f.recycle()
	} else { // all that the frame points at is small
		c.Out[0] = dense.Tensor{}
		frames.Put(f)
	}
	return first, nil, nil
}

// callPinned is the rest of callKernel for any op, once the frame has its inputs.
func (s *Scope) callPinned(
	f *frame, b *binding, in []*tensor.Handle,
) (first *tensor.Handle, rest []*tensor.Handle, err error) {
	if !tensor.PinAll(in, s.allowReleased) {
		f.recycle()
		return nil, nil, tensor.ErrReleased
	}
	c := &f.call
	if b.transient {
		c.Cell = f.cell
	}
	if err = c.Run(b.kernel); err == nil && len(c.Out) > 0 {
		first = tensor.Adopt(c.Out[0])
		for _, t := range c.Out[1:] {
			rest = append(rest, tensor.Adopt(t))
		}
	}
	tensor.UnpinAll(in)
	f.recycle()
	return first, rest, err
}
