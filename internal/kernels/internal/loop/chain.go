package loop

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// A Chain is instructions that run in one pass over memory.
//
// All inputs must broadcast together, to the full shape. The results, shapes included, are exactly those of the ops run
// one by one, except that a reduction by tiles adds in another order.
//
// A reduction's operand is float32, and is taken to have the full shape. Its result is narrow, and so is that of an op
// on nothing but narrow values and scalars. Any other op on a narrow value spreads it over the reduced axes, and has
// the full shape.
type Chain struct {
	inputs    int
	code      []instruction
	checked   []instruction // those whose loops check an input
	outputs   []int
	axes      Axes // zero unless it reduces
	continues bool // some reduction is more than an output
	schedules atomic.Pointer[[]*schedule]
}

// A Step applies one op to earlier values of a chain. Values are numbered: first the inputs, then each step's result.
type Step struct {
	Op   string // one that Define registered, or _Activation, Sum, Mean, Prod, Max or Min
	Args []int
	Type dense.DType // of its result, where zero stands for float32

	Activation vec.Activation // of _Activation
	Alpha      float32        // of LeakyRelu and its gradient
	KeepDims   bool           // of a reduction
}

// NewChain checks some steps, whose reductions are over the given axes. The outputs are distinct results of steps.
func NewChain(inputTypes []dense.DType, steps []Step, outputs []int, axes Axes) (*Chain, error) {
	inputs, types := len(inputTypes), slices.Clone(inputTypes)
	ch := &Chain{inputs: inputs, outputs: outputs}
	isReduction := func(v int) bool { return v >= inputs && ch.code[v-inputs].reduction != nil }
	for i, s := range steps {
		arity := s.arity()
		if arity == 0 {
			return nil, status.Invalidf("op %q cannot be fused", s.Op)
		}
		if len(s.Args) != arity || slices.Min(s.Args) < 0 || slices.Max(s.Args) >= inputs+i {
			return nil, status.Invalidf("op %d, %s, needs %d earlier values, not %v", i, s.Op, arity, s.Args)
		}
		in, ok := s.instruction(xslices.Map(s.Args, func(v int) dense.DType { return types[v] }))
		if ok && in.loop != nil && in.loop.check != nil {
			ch.checked, ok = append(ch.checked, in), s.Args[1] < inputs
		}
		if !ok {
			return nil, status.Invalidf("op %d, %s, cannot be fused on these operands", i, s.Op)
		}
		types = append(types, in.dtype)
		ch.code, ch.continues = append(ch.code, in), ch.continues || slices.ContainsFunc(s.Args, isReduction)
		if in.reduction == nil {
			continue
		}
		if axes.From < 0 || axes.From >= axes.To || axes.To > dense.MaxRank {
			return nil, status.Invalidf("a program that reduces needs consecutive axes, not %d up to %d", axes.From, axes.To)
		}
		ch.axes, ch.continues = axes, ch.continues || !slices.Contains(outputs, inputs+i)
	}
	for i, v := range outputs {
		if v < inputs || v >= inputs+len(steps) || slices.Contains(outputs[:i], v) {
			return nil, status.Invalidf("the outputs %v must be distinct results of ops", outputs)
		}
	}
	return ch, nil
}

// Result returns the dtype of the step's result.
func (s Step) Result() dense.DType { return cmp.Or(s.Type, dense.Float32) }

// arity returns the number of operands, which is 0 for an op that no chain takes.
func (s Step) arity() int {
	switch {
	case s.Op == "_Activation" || newReduction(s.Op, s.KeepDims) != nil:
		return 1
	case Defined(s.Op):
		return len(op.Must(op.SignatureOf(s.Op)).Inputs)
	}
	return 0
}

// instruction reports false if the step does not take operands of those dtypes.
func (s Step) instruction(types []dense.DType) (instruction, bool) {
	in := instruction{op: s.Op, args: s.Args, dtype: s.Result(), reduction: newReduction(s.Op, s.KeepDims)}
	copy(in.operands[:], types)
	if !Defined(s.Op) {
		if in.reduction == nil {
			l := Activate(s.Activation)
			in.loop = &l
		}
		return in, types[0] == dense.Float32 && in.dtype == dense.Float32
	}
	sig, attrs := op.Must(op.SignatureOf(s.Op)), op.Attrs{}
	if sig.Attr("alpha") != nil {
		attrs["alpha"] = s.Alpha
	}
	if name := sig.Outputs[0].TypeAttr; name != "" {
		attrs[name] = in.dtype
	}
	n, err := op.BindSignature(sig, attrs, types)
	if err != nil || n.OutTypes[0] != in.dtype {
		return in, false
	}
	in.loop = chainLoop(n)
	return in, in.loop != nil
}

// chainLoop returns the loop of a node that a [Step] can describe, or nil.
func chainLoop(n *op.Node) *Loop {
	if !Defined(n.Op) || slices.ContainsFunc(n.InTypes, dense.DType.IsBoxed) || n.OutTypes[0].IsBoxed() {
		return nil
	}
	for _, a := range n.Sig.Attrs {
		if a.Kind != "type" && a.Name != "alpha" && a.Name != "incompatible_shape_error" && n.Attrs[a.Name] != a.Default {
			return nil
		}
	}
	if _, err := n.Kernel(); err != nil {
		return nil
	}
	return defined[n.Op].loop(n)
}

// Chainable reports whether a [Step] can describe a node, and its loop is sure to accept the last input. That input
// is given if it is known.
func Chainable(n *op.Node, last dense.Tensor) bool {
	l := chainLoop(n)
	return l != nil && (l.check == nil || last.Valid() && l.check(last) == nil)
}

func (ch *Chain) reduces() bool { return ch.axes.To > 0 }

// narrowness returns for each narrow value the reduction whose shape it has, given which inputs are scalars.
func (ch *Chain) narrowness(isScalar func(input int) bool) []*reduction {
	narrowBy, scalar := make([]*reduction, ch.inputs+len(ch.code)), make([]bool, ch.inputs+len(ch.code))
	for v := range ch.inputs {
		scalar[v] = isScalar(v)
	}
	for i, in := range ch.code {
		by, small := in.reduction, true
		for _, arg := range in.args {
			by, small = cmp.Or(by, narrowBy[arg]), small && (scalar[arg] || narrowBy[arg] != nil)
		}
		if small || in.reduction != nil {
			narrowBy[ch.inputs+i], scalar[ch.inputs+i] = by, by == nil
		}
	}
	return narrowBy
}

// Shape is the shape function of an op that runs the chain.
func (ch *Chain) Shape(s *op.Infer) error {
	shapes := make([]op.Shape, ch.inputs, ch.inputs+len(ch.code))
	for i := range shapes {
		shapes[i] = s.Input(i)
	}
	broadcast := func(shapes ...op.Shape) op.Shape {
		var dims []int
		for _, shape := range shapes {
			if !shape.Ranked {
				return shape
			}
			dims = s.Broadcast(dims, shape.Dims)
		}
		return op.Dims(dims...)
	}
	var full op.Shape
	if ch.reduces() {
		if full = broadcast(shapes...); !full.Known() {
			return nil
		}
		if err := ch.checkReduced(full.Dims); err != nil {
			return err
		}
	}
	narrowBy := ch.narrowness(func(input int) bool { return shapes[input].Rank() == 0 })
	for i, in := range ch.code {
		switch r := narrowBy[ch.inputs+i]; {
		case r != nil:
			shapes = append(shapes, op.Dims(ch.axes.appendReduced(nil, full.Dims, r.keep)...))
		case slices.ContainsFunc(in.args, func(v int) bool { return narrowBy[v] != nil }):
			shapes = append(shapes, full)
		default:
			shapes = append(shapes, broadcast(xslices.Map(in.args, func(v int) op.Shape { return shapes[v] })...))
		}
	}
	for i, v := range ch.outputs {
		s.SetShape(i, shapes[v])
	}
	return nil
}
