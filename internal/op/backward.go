package op

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
)

// Value is a tensor as a gradient function sees it: an eager handle, or an edge of a graph.
type Value interface {
	DType() dense.DType
	// Shape returns what is known of the shape now. In a graph that may be little, so a gradient must also work
	// from Backward.ShapeOf.
	Shape() Shape
}

// Builder runs ops, or adds them to a graph.
type Builder interface {
	Emit(name string, attrs Attrs, inputs ...Value) ([]Value, error)
	Const(t dense.Tensor) Value
	// Constant returns the contents of v, if they are known now.
	Constant(v Value) (dense.Tensor, bool)
}

// Saved says which of an op's values its gradient reads.
type Saved uint8

// The choices for Def.Saves.
const (
	SavesAll Saved = iota
	SavesInputs
	SavesOutputs
	SavesIndices // only the inputs that are integers or bools
	SavesNothing
)

// Input reports whether an input of the given dtype must be kept for the gradient.
func (s Saved) Input(dtype dense.DType) bool {
	return s == SavesAll || s == SavesInputs || (s == SavesIndices && (dtype.IsInteger() || dtype == dense.Bool))
}

// Outputs reports whether the outputs must be kept for the gradient.
func (s Saved) Outputs() bool { return s == SavesAll || s == SavesOutputs }

// Dropped stands in for a value that was not saved. Its shape must be fully known.
type Dropped struct {
	Type dense.DType
	Dims []int
}

// DType implements Value.
func (d Dropped) DType() dense.DType { return d.Type }

// Shape implements Value.
func (d Dropped) Shape() Shape { return Dims(d.Dims...) }

// Gradient is the gradient of one input. The zero Gradient means that none flows.
type Gradient struct {
	Values Value
	// Indices, if set, is a vector that makes the gradient sparse: Values[i] adds to row Indices[i] of the input.
	Indices Value
}

// Backward is what a gradient function works with. It only emits ordinary ops, so the gradient runs on any device, can
// be traced, and can be differentiated again.
type Backward struct {
	*Node
	Builder   Builder
	Inputs    []Value
	Outputs   []Value
	Upstreams []Value // the dense gradient of each output; nil where none flows
	Wanted    []bool  // whether each input needs a gradient
	Pass      string  // tells apart the backward passes over one graph, whose tensor arrays must not share gradients

	grads []Gradient
}

// Run calls the op's gradient function and returns one Gradient for each input.
func (g *Backward) Run() (grads []Gradient, err error) {
	if g.Def == nil || g.Def.Grad == nil {
		return nil, status.Errorf(status.NotFound, "op %s has no gradient", g.Node.Op)
	}
	defer status.Catch(&err)
	g.grads = append(g.grads[:0], make([]Gradient, len(g.Inputs))...)
	g.Def.Grad(g)
	return g.grads, nil
}

// Reset empties g for another op. It keeps the memory of Upstreams, of Wanted and of what Run returned.
func (g *Backward) Reset() {
	clear(g.Upstreams)
	clear(g.grads)
	*g = Backward{Upstreams: g.Upstreams[:0], Wanted: g.Wanted[:0], grads: g.grads[:0]}
}

// NoGradient is the gradient function of an op through which, by design, no gradient flows.
func NoGradient(*Backward) {}

// Input returns input i of the forward op.
func (g *Backward) Input(i int) Value { return g.Inputs[i] }

// Output returns output i of the forward op.
func (g *Backward) Output(i int) Value { return g.Outputs[i] }

// Upstream returns the gradient of output i, or zeros if none flows.
func (g *Backward) Upstream(i int) Value {
	if g.Upstreams[i] == nil {
		return g.ZerosLike(g.Outputs[i])
	}
	return g.Upstreams[i]
}

// Wants reports whether input i needs a gradient. Computing one that is not wanted is harmless but wasteful.
func (g *Backward) Wants(i int) bool { return g.Wanted[i] }

// Set sets the gradient of input i.
func (g *Backward) Set(i int, v Value) { g.grads[i] = Gradient{Values: v} }

// SetSparse sets the gradient of input i to values added at the rows named by the vector indices.
func (g *Backward) SetSparse(i int, values, indices Value) { g.grads[i] = Gradient{values, indices} }

// SetBroadcast sets the gradient of an input that was broadcast to the shape of v, by summing v back to its shape.
func (g *Backward) SetBroadcast(i int, v Value) {
	x := g.Inputs[i]
	from, to := v.Shape(), x.Shape()
	if !from.Known() || !to.Known() {
		shape := g.ShapeOf(x)
		axes := g.Ops("BroadcastGradientArgs", nil, shape, g.ShapeOf(v))[0]
		g.Set(i, g.Op("Reshape", g.Op("Sum", v, axes), shape))
		return
	}
	var axes []int
	for axis, d := range from.Dims {
		if j := axis - from.Rank() + to.Rank(); j < 0 || to.Dims[j] != d {
			axes = append(axes, axis)
		}
	}
	if axes != nil {
		v = g.Op("Sum", v, g.Int32s(axes...))
	}
	g.Set(i, g.ReshapeLike(v, x))
}

// Ops emits an op and returns its outputs.
func (g *Backward) Ops(name string, attrs Attrs, inputs ...Value) []Value {
	if slices.ContainsFunc(inputs, isDropped) {
		Fail(status.Errorf(status.Internal, "the gradient of %s reads a value that it does not save", g.Node.Op))
	}
	return Must(g.Builder.Emit(name, attrs, inputs...))
}

func isDropped(v Value) bool {
	_, dropped := v.(Dropped)
	return dropped
}

// Op emits an op with default attributes and returns its first output.
func (g *Backward) Op(name string, inputs ...Value) Value { return g.Ops(name, nil, inputs...)[0] }

// OpWith emits an op and returns its first output.
func (g *Backward) OpWith(name string, attrs Attrs, inputs ...Value) Value {
	return g.Ops(name, attrs, inputs...)[0]
}

// Constant returns the contents of v, if they are known now.
func (g *Backward) Constant(v Value) (dense.Tensor, bool) {
	if isDropped(v) {
		return dense.Tensor{}, false
	}
	return g.Builder.Constant(v)
}

// Const returns t as a value.
func (g *Backward) Const(t dense.Tensor) Value { return g.Builder.Const(t) }

// Number returns a scalar with the dtype of like.
func (g *Backward) Number(x float64, like Value) Value {
	return g.Const(dense.Scalar(x).As(like.DType()))
}

// Int32 returns an int32 scalar.
func (g *Backward) Int32(x int) Value { return g.Const(dense.Scalar(narrow(x))) }

// Int32s returns an int32 vector.
func (g *Backward) Int32s(x ...int) Value { return g.Const(dense.Of(xslices.Map(x, narrow))) }

func narrow(x int) int32 {
	if x != int(int32(x)) {
		Failf("the gradient needs the size %d to fit in an int32", x)
	}
	return int32(x)
}

// ShapeOf returns the shape of v as an int32 vector. It also works for a value that was not saved.
func (g *Backward) ShapeOf(v Value) Value {
	if shape := v.Shape(); shape.Known() {
		return g.Int32s(shape.Dims...)
	}
	return g.Op("Shape", v)
}

// RankOf returns the rank of v as an int32 scalar.
func (g *Backward) RankOf(v Value) Value {
	if shape := v.Shape(); shape.Ranked {
		return g.Int32(shape.Rank())
	}
	return g.Op("Rank", v)
}

// ReshapeLike returns v with the shape of like, which need not have been saved.
func (g *Backward) ReshapeLike(v, like Value) Value {
	if shape := like.Shape(); shape.Known() && shape.Equal(v.Shape()) {
		return v
	}
	return g.Op("Reshape", v, g.ShapeOf(like))
}

// ZerosLike returns zeros with the dtype and shape of v, which need not have been saved.
func (g *Backward) ZerosLike(v Value) Value {
	if d, ok := v.(Dropped); ok {
		return g.Const(dense.New(d.Type, d.Dims...))
	}
	return g.Op("ZerosLike", v)
}

// Cast returns v as dtype.
func (g *Backward) Cast(v Value, dtype dense.DType) Value {
	if v.DType() == dtype {
		return v
	}
	return g.OpWith("Cast", Attrs{"DstT": dtype}, v)
}

// Conj returns the complex conjugate of v, which is v itself if it is real.
func (g *Backward) Conj(v Value) Value {
	if !v.DType().IsComplex() {
		return v
	}
	return g.Op("Conj", v)
}

// Add emits a + b.
func (g *Backward) Add(a, b Value) Value { return g.Op("AddV2", a, b) }

// Sub emits a - b.
func (g *Backward) Sub(a, b Value) Value { return g.Op("Sub", a, b) }

// Mul emits a * b.
func (g *Backward) Mul(a, b Value) Value { return g.Op("Mul", a, b) }

// Div emits a / b.
func (g *Backward) Div(a, b Value) Value { return g.Op("RealDiv", a, b) }

// Neg emits -a.
func (g *Backward) Neg(a Value) Value { return g.Op("Neg", a) }
