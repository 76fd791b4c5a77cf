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

// frame is the state of one kernel call. Frames are reused, since whatever a kernel is given escapes to the heap.
type frame struct {
	call op.Call
	cell *dense.Cell // apart from the frame, so that it is aligned and the collector need not scan it
}

var frames = sync.Pool{New: func() any { return &frame{cell: new(dense.Cell)} }}

// prepare returns the call of a node, whose inputs the caller must fill in. The cell is the frame's own, or nil. It stores
// only what differs: while the collector marks, each store of a pointer is work for it.
func (f *frame) prepare(n *op.Node, env *op.Env, cell *dense.Cell) *op.Call {
	if c := &f.call; c.Node != n || c.Env != env || c.Cell != cell {
		f.change(n, env, cell)
	}
	return &f.call
}

func (f *frame) change(n *op.Node, env *op.Env, cell *dense.Cell) {
	c := &f.call
	if len(n.InTypes) > cap(c.In) || len(n.OutTypes) > cap(c.Out) {
		c.In, c.Out = make([]dense.Tensor, len(n.InTypes)+4), make([]dense.Tensor, len(n.OutTypes)+2)
	}
	c.In = c.In[:len(n.InTypes)]
	c.Out = c.Out[:len(n.OutTypes)]
	if c.Node = n; c.Env != env || c.Cell != cell {
		c.Env, c.Cell = env, cell
	}
}

// recycle makes the frame idle once its outputs are cleared, and lets go of all that it points at.
func (f *frame) recycle() {
	c := &f.call
	clear(c.In)
	c.Node, c.Env, c.Dying = nil, nil, 0
	frames.Put(f)
}

// runDirect calls the kernel, and appends the outputs to dst.
func (s *Scope) runDirect(b *binding, dst, in []*tensor.Handle) ([]*tensor.Handle, error) {
	if s.cancellable && s.env.Context.Err() != nil {
		return s.failDirect(b, dst, in, s.Err())
	}
	f := frames.Get().(*frame)
	var cell *dense.Cell
	if b.transient {
		cell = f.cell
		cell.Reset()
	}
	c, pinned := f.prepare(b.node, &s.env, cell), false
	for i, h := range in {
		pinned = pinned || h.NeedsPin()
		if t := h.PlainValue(); c.In[i] != t {
			c.In[i] = t
		}
	}
	if pinned && !tensor.PinAll(in, s.allowReleased) {
		f.recycle()
		return s.failDirect(b, dst, in, tensor.ErrReleased)
	}
	if err := c.Run(b.kernel); err != nil {
		if pinned {
			tensor.UnpinAll(in)
		}
		f.recycle()
		return s.failDirect(b, dst, in, err)
	}
	if len(c.Out) > 1 {
		dst = slices.Grow(dst, len(c.Out))
	}
	small := !pinned && cell != nil && b.function == nil
	for i, t := range c.Out {
		var h *tensor.Handle
		if cell != nil {
			h = tensor.AdoptFrom(cell, t)
		} else { // such as a variable's value, which need not be copied
			h = tensor.Wrap(t)
		}
		dst, small, c.Out[i] = append(dst, h), small && !h.NeedsPin(), dense.Tensor{}
	}
	if small { // as is all that the frame points at
		frames.Put(f)
		return dst, nil
	}
	if pinned {
		tensor.UnpinAll(in)
	}
	f.recycle()
	return dst, nil
}

func (s *Scope) failDirect(b *binding, dst, in []*tensor.Handle, err error) ([]*tensor.Handle, error) {
	out, err := s.fail(b, Locate(err, b.node.Op, in))
	return append(dst, out...), err
}
