// Package vjp issues the gradient of one op on a scope: the op's own, or a custom one from Go code or from a file.
package vjp

import (
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Step is a recorded op, with the values that its gradient reads pinned, and only the shapes of the others.
type Step struct {
	node   *op.Node
	values []op.Value // the inputs, and then the outputs
}

// NewStep saves what the gradient of an op needs.
func NewStep(n *op.Node, in, out []*tensor.Handle) Step {
	saves := op.SavesNothing
	if n.Def != nil {
		saves = n.Def.Saves
	}
	values := make([]op.Value, 0, len(in)+len(out))
	for _, h := range in {
		values = append(values, save(h, saves.Input(h.DType())))
	}
	for _, h := range out {
		values = append(values, save(h, saves.Outputs()))
	}
	return Step{n, values}
}

func save(h *tensor.Handle, needed bool) op.Value {
	// A resource costs nothing to keep, and the shape of a variant says nothing of what is in it.
	if !needed && !h.DType().IsOpaque() {
		if shape := h.Shape(); shape.Known() {
			return op.Dropped{Type: h.DType(), Dims: shape.Dims}
		}
	}
	h.Pin()
	return h
}

// Release drops what the step saved.
func (st Step) Release() {
	for _, v := range st.values {
		if h, ok := v.(*tensor.Handle); ok {
			h.Unpin()
		}
	}
}

// Backward calls add with the gradient of each wanted input that has one.
func (st Step) Backward(s *eager.Scope, upstream []*tensor.Handle, wanted []bool, add func(int, *tensor.Handle)) {
	if name := st.node.Op; name == "Identity" || name == "ReadVariableOp" {
		add(0, upstream[0]) // as it is, so that a sparse gradient stays so
		return
	}
	b := builders.Get().(*builder)
	b.scope = s
	grads, err := b.run(st, upstream, wanted)
	for i, want := range wanted {
		switch {
		case !want:
		case err != nil:
			add(i, tensor.Failed(dense.Invalid, err))
		case grads[i].Indices != nil:
			add(i, b.sparse(grads[i].Values.(*tensor.Handle), grads[i].Indices.(*tensor.Handle), st.values[i]))
		case grads[i].Values != nil:
			add(i, grads[i].Values.(*tensor.Handle))
		}
	}
	b.recycle()
}

// builder issues the ops of one gradient function, and owns their outputs until that is done. It is then used again,
// with the memory of its slices.
type builder struct {
	scope    *eager.Scope
	backward op.Backward
	fresh    []*tensor.Handle
	values   []op.Value // the same handles, as Emit returned them
}

var builders = sync.Pool{New: func() any { return new(builder) }}

func (b *builder) run(st Step, upstream []*tensor.Handle, wanted []bool) ([]op.Gradient, error) {
	g := &b.backward
	g.Node, g.Builder, g.Pass = st.node, b, b.scope.Pass()
	g.Inputs, g.Outputs, g.Wanted = slices.Clip(st.values[:len(wanted)]), st.values[len(wanted):], append(g.Wanted, wanted...)
	for _, h := range upstream {
		var dy op.Value
		if h != nil {
			h = b.scope.Densify(h)
			if err := h.Failure(); err != nil {
				return nil, err
			}
			dy = h
		}
		g.Upstreams = append(g.Upstreams, dy)
	}
	grads, err := g.Run()
	if err != nil {
		return nil, eager.Locate(err, "gradient of "+st.node.Op, nil)
	}
	return grads, nil
}

// Emit implements op.Builder.
func (b *builder) Emit(name string, attrs op.Attrs, inputs ...op.Value) (_ []op.Value, err error) {
	in, made := make([]*tensor.Handle, 0, 8), len(b.fresh)
	for _, v := range inputs {
		h, _ := v.(*tensor.Handle)
		in = append(in, h)
	}
	b.fresh, err = b.scope.Run(eager.OpNamed(name, attrs), b.fresh, in...)
	for _, h := range b.fresh[made:] {
		b.values = append(b.values, h)
	}
	return slices.Clip(b.values[made:]), err
}

// Const implements op.Builder.
func (b *builder) Const(t dense.Tensor) op.Value { return tensor.Literal(t.Retain()) }

// Constant implements op.Builder.
func (b *builder) Constant(v op.Value) (dense.Tensor, bool) { return v.(*tensor.Handle).Constant() }

func (b *builder) recycle() {
	for _, h := range b.fresh {
		h.Disown()
	}
	clear(b.fresh)
	clear(b.values)
	b.scope, b.fresh, b.values = nil, b.fresh[:0], b.values[:0]
	b.backward.Reset()
	builders.Put(b)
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
	Scope                      *eager.Scope
	Node                       *op.Node
	Inputs, Outputs, Upstreams []*tensor.Handle // an upstream gradient is nil where none flows
}

// GradientOf adapts a gradient function that works on handles and may keep them. It returns a gradient, or nil, for
// each input.
func GradientOf(f func(*Backward) []*tensor.Handle) func(*op.Backward) {
	return func(g *op.Backward) {
		b, ok := g.Builder.(*builder)
		if !ok {
			op.Fail(status.Errorf(status.Unimplemented, "this gradient runs only on a scope"))
		}
		back := &Backward{b.scope, g.Node, handlesOf(g.Inputs), handlesOf(g.Outputs), handlesOf(g.Upstreams)}
		for _, h := range slices.Concat(back.Inputs, back.Outputs, back.Upstreams) {
			if h != nil {
				h.Pin()
			}
		}
		grads := f(back)
		if len(grads) != len(g.Inputs) {
			op.Fail(status.Invalidf("got %d gradients for %d inputs", len(grads), len(g.Inputs)))
		}
		for i, h := range grads {
			if h != nil && g.Wanted[i] {
				g.Set(i, Check(h, g.Inputs[i]))
			}
		}
	}
}

// Check returns g if it can be the gradient of x, and else a failure.
func Check(g *tensor.Handle, x op.Value) *tensor.Handle {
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

// sparse returns the gradient of x that adds values to the rows named by indices.
func (b *builder) sparse(values, indices *tensor.Handle, x op.Value) *tensor.Handle {
	s, shape, shapeOp := b.scope, x.Shape(), "Shape"
	if x.DType() == dense.Resource {
		shape, shapeOp = op.Shape{}, "VariableShape"
		if v := x.(*tensor.Handle).Variable(); v != nil {
			shape = v.Shape
		}
	}
	if shape.Rank() > 0 && shape.Dims[0] != op.Unknown {
		return s.NewSparse(values, indices, tensor.Int32(shape.Dims[0]), shape)
	}
	zero := tensor.Int32(0)
	rows := s.Apply("GatherV2", nil, s.Apply(shapeOp, nil, x.(*tensor.Handle)), zero, zero)
	return s.NewSparse(values, indices, rows, shape)
}

var zerosLike = &eager.Op{Name: "ZerosLike"}

// Zeros returns a gradient of zeros for x.
func Zeros(s *eager.Scope, x *tensor.Handle) *tensor.Handle {
	s = s.NoGrad()
	if v := x.Variable(); v != nil {
		x = s.Apply("ReadVariableOp", op.Attrs{"dtype": v.DType}, x)
		defer x.Release()
	} else if shape := x.Shape(); !x.DType().IsBoxed() && shape.Known() && x.Released() {
		return tensor.Literal(dense.New(x.DType(), shape.Dims...))
	}
	return s.One(zerosLike, x)
}

// OrZeros replaces each gradient that is nil by zeros for the tensor in the same place.
func OrZeros(s *eager.Scope, grads, of []*tensor.Handle) []*tensor.Handle {
	for i, g := range grads {
		if g == nil {
			grads[i] = Zeros(s, of[i])
		}
	}
	return grads
}
