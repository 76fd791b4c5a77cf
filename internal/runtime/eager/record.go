package eager

import (
	"reflect"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tape"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

func tapeID(h *tensor.Handle) tape.ID {
	if !tensor.Differentiable(h.DType()) {
		return 0
	}
	return h.ID()
}

// watches reports whether one of the scope's tapes tracks one of the handles.
func (s *Scope) watches(list []*tensor.Handle) bool {
	return slices.ContainsFunc(s.tapes, func(r *Recording) bool {
		return slices.ContainsFunc(list, func(h *tensor.Handle) bool { return r.tape.Tracks(tapeID(h)) })
	})
}

// seesInto reports whether a tape needs the ops of a call. A model's function reaches variables that are not inputs.
func (s *Scope) seesInto(b *binding, in []*tensor.Handle) bool {
	return len(s.tapes) > 0 && b.variables != nil || s.watches(in)
}

var noGradient = reflect.ValueOf(op.NoGradient).Pointer()

// record shows an op that has been issued to the scope's tapes, and passes on the lineage of its inputs. It may replace
// handles in out.
func (s *Scope) record(b *binding, in, out []*tensor.Handle) {
	n := b.node
	if !tensor.Watching() || !slices.ContainsFunc(n.OutTypes, tensor.Differentiable) ||
		n.Def != nil && reflect.ValueOf(n.Def.Grad).Pointer() == noGradient {
		return
	}
	if s.inherited(b, in).Mark(out); len(s.tapes) == 0 {
		return
	}
	from, to := xslices.Map(in, tapeID), xslices.Map(out, tapeID)
	for _, r := range s.tapes {
		r.tape.Record(from, to, func() tape.Step[*tensor.Handle] { return newStep(n, in, out) })
	}
}

// recordIdentity tells the tapes that a new handle is a copy of h, and returns it.
func (s *Scope) recordIdentity(h, copied *tensor.Handle) *tensor.Handle {
	in, out := []*tensor.Handle{h}, []*tensor.Handle{copied}
	if b, err := s.rt.bind(identity, in); err == nil && copied.Failure() == nil {
		s.noteStrays(in)
		s.record(b, in, out)
	}
	return out[0]
}

// step is a recorded op, with the values that its gradient reads pinned, and only the shapes of the others.
type step struct {
	node    *op.Node
	in, out []op.Value
}

func newStep(n *op.Node, in, out []*tensor.Handle) *step {
	saves := op.SavesNothing
	if n.Def != nil {
		saves = n.Def.Saves
	}
	values := make([]op.Value, 0, len(in)+len(out))
	for i, h := range slices.Concat(in, out) {
		needed := i < len(in) && saves.Input(h.DType()) || i >= len(in) && saves.Outputs()
		// A resource costs nothing to keep, and the shape of a variant says nothing of what is in it.
		if shape := h.Shape(); needed || !shape.Known() || h.DType() == dense.Resource || h.DType() == dense.Variant {
			h.Pin()
			values = append(values, h)
		} else {
			values = append(values, op.Dropped{Type: h.DType(), Dims: slices.Clone(shape.Dims)})
		}
	}
	return &step{n, values[:len(in)], values[len(in):]}
}

// Release implements tape.Step.
func (st *step) Release() {
	for _, v := range slices.Concat(st.in, st.out) {
		if h, ok := v.(*tensor.Handle); ok {
			h.Unpin()
		}
	}
}

// Backward implements tape.Step.
func (st *step) Backward(p tape.Pass[*tensor.Handle], upstream []*tensor.Handle, wanted []bool, add func(int, *tensor.Handle)) {
	if name := st.node.Op; name == "Identity" || name == "ReadVariableOp" {
		add(0, upstream[0]) // as it is, so that a sparse gradient stays so
		return
	}
	b := &builder{pass: p.(pass)}
	defer b.release()
	grads, err := st.run(b, upstream, wanted)
	for i, input := range st.in {
		switch {
		case !wanted[i]:
		case err != nil:
			add(i, tensor.Failed(dense.Invalid, err))
		case grads[i].Indices != nil:
			add(i, b.sparse(grads[i].Values.(*tensor.Handle), grads[i].Indices.(*tensor.Handle), input))
		case grads[i].Values != nil:
			add(i, grads[i].Values.(*tensor.Handle))
		}
	}
}

func (st *step) run(b *builder, upstream []*tensor.Handle, wanted []bool) ([]op.Gradient, error) {
	g := &op.Backward{Node: st.node, Builder: b, Inputs: st.in, Outputs: st.out, Wanted: wanted, Pass: b.scope.pass}
	g.Upstreams = make([]op.Value, len(upstream))
	for i, h := range upstream {
		if h == nil {
			continue
		}
		if SparseOf(h) != nil {
			h = b.scope.densify(h)
		}
		if err := h.Failure(); err != nil {
			return nil, err
		}
		g.Upstreams[i] = h
	}
	grads, err := g.Run()
	if err != nil {
		return nil, locate(err, "gradient of "+st.node.Op, nil, callSite())
	}
	return grads, nil
}

// builder issues the ops of one gradient function, and owns their outputs until that is done.
type builder struct {
	pass
	fresh []*tensor.Handle
}

// Emit implements op.Builder.
func (b *builder) Emit(name string, attrs op.Attrs, inputs ...op.Value) ([]op.Value, error) {
	out, err := b.scope.Execute(name, attrs, handlesOf(inputs)...)
	b.fresh = append(b.fresh, out...)
	return xslices.Map(out, func(h *tensor.Handle) op.Value { return h }), err
}

// Const implements op.Builder.
func (b *builder) Const(t dense.Tensor) op.Value { return tensor.Literal(t.Retain()) }

// Constant implements op.Builder.
func (b *builder) Constant(v op.Value) (dense.Tensor, bool) { return v.(*tensor.Handle).Constant() }

func (b *builder) release() {
	for _, h := range b.fresh {
		h.Disown()
	}
}

// handlesOf gives nil for a value that is absent or was not saved.
func handlesOf(values []op.Value) []*tensor.Handle {
	return xslices.Map(values, func(v op.Value) *tensor.Handle {
		h, _ := v.(*tensor.Handle)
		return h
	})
}

// Backward is a gradient function's view of its op, in handles.
type Backward struct {
	Scope                      *Scope
	Node                       *op.Node
	Inputs, Outputs, Upstreams []*tensor.Handle // an upstream gradient is nil where none flows
	Wanted                     []bool
}

// GradientOf adapts a gradient function that works on handles and may keep them. It returns a gradient, or nil, for
// each input.
func GradientOf(f func(*Backward) []*tensor.Handle) func(*op.Backward) {
	return func(g *op.Backward) {
		b, ok := g.Builder.(*builder)
		if !ok {
			g.Fail(status.Errorf(status.Unimplemented, "this gradient runs only on a scope"))
		}
		back := &Backward{b.scope, g.Node, handlesOf(g.Inputs), handlesOf(g.Outputs), handlesOf(g.Upstreams), g.Wanted}
		for _, h := range slices.Concat(back.Inputs, back.Outputs, back.Upstreams) {
			if h != nil {
				h.Pin()
			}
		}
		grads := f(back)
		if len(grads) != len(g.Inputs) {
			g.Fail(status.Invalidf("got %d gradients for %d inputs", len(grads), len(g.Inputs)))
		}
		for i, h := range grads {
			if h != nil && g.Wanted[i] {
				g.Set(i, checkGradient(h, g.Inputs[i]))
			}
		}
	}
}

// checkGradient returns g if it can be the gradient of x, and else a failure.
func checkGradient(g *tensor.Handle, x op.Value) *tensor.Handle {
	dtype, shape := x.DType(), x.Shape()
	if dtype == dense.Resource {
		v := x.(*tensor.Handle).Variable()
		if v == nil {
			return g
		}
		dtype, shape = v.DType, v.Shape
	}
	if g.Failure() == nil && (g.DType() != dtype || !g.Shape().Compatible(shape)) {
		return tensor.Failed(dtype, status.Invalidf("got a gradient %s for a tensor %s%s", g.Type(), dtype, shape))
	}
	return g
}

// inherited returns the lineage of an op's outputs.
func (s *Scope) inherited(b *binding, in []*tensor.Handle) (l tensor.Lineage) {
	if !tensor.Watching() {
		return nil
	}
	if b.variables != nil {
		l = l.With(b.variables(), s.since)
	}
	return l.With(in, s.since)
}
