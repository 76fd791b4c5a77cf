package elementwise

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

// The op _Elementwise runs a straight-line program of float32 ops in one pass over memory. Its values are numbered:
// first the N inputs, then the result of each op. Its attributes are
//
//	ops          the name of each op, or of a vec.Activation
//	args         the numbers of each op's operands, concatenated
//	outputs      the numbers of the M results, which are distinct and not inputs
//	alpha, beta  one number for each op, for those that take any; may be empty
//	axes         the consecutive axes of any ops Sum, Mean, Prod, Max and Min, whose alpha is 1 for keep_dims
//
// All inputs must broadcast together, to the full shape. The results, shapes included, are exactly those of the ops run
// one by one, except that a reduction by tiles adds in another order.
//
// A reduction's operand is taken to have the full shape. Its result is narrow, and so is that of an op on nothing but
// narrow values and scalars. Any other op on a narrow value spreads it over the reduced axes, and has the full shape.

// MaxFusedInputs is the most inputs that _Elementwise takes.
const MaxFusedInputs = 64

func init() {
	least := 1
	op.Define("_Elementwise", op.Def{
		Signature: &op.Signature{
			Inputs:  []op.Arg{{Name: "inputs", Type: dense.Float32, NumberAttr: "N"}},
			Outputs: []op.Arg{{Name: "results", Type: dense.Float32, NumberAttr: "M"}},
			Attrs: []op.AttrDef{
				{Name: "N", Kind: "int", Min: &least},
				{Name: "M", Kind: "int", Min: &least},
				{Name: "ops", Kind: "list(string)"},
				{Name: "args", Kind: "list(int)"},
				{Name: "outputs", Kind: "list(int)"},
				{Name: "alpha", Kind: "list(float)", Default: []float32{}},
				{Name: "beta", Kind: "list(float)", Default: []float32{}},
				{Name: "axes", Kind: "list(int)", Default: []int{}},
			},
		},
		Shape:        fusedShape,
		SelfChecking: true,
		Kernel: func(n *op.Node) (op.Kernel, error) {
			f, err := parseFused(n)
			return f.run, err
		},
	})
}

// Fusable reports whether a Fusion takes the node. A fused op broadcasts its inputs even if the op alone insists on
// equal shapes.
func Fusable(n *op.Node) bool {
	wrong := func(d dense.DType) bool { return d != dense.Float32 }
	if slices.ContainsFunc(n.InTypes, wrong) || slices.ContainsFunc(n.OutTypes, wrong) || channelsFirst(n) {
		return false
	}
	switch n.Op {
	case "AddN":
		return len(n.InTypes) > 1
	case "_Activation":
		return true
	}
	return defined[n.Op] != nil
}

// Fusion writes the attributes of an _Elementwise op.
type Fusion struct {
	Inputs int  // set it before the first Add
	Axes   Axes // of the reductions, if there are any

	ops         []string
	args        []int
	alpha, beta []float32
}

// Reductions lists the ops that a Fusion takes besides the Fusable ones, for float32 and without their axes.
var Reductions = []string{"Sum", "Mean", "Prod", "Max", "Min"}

// Add appends a node that reads the given values, and returns the number of its result.
func (f *Fusion) Add(n *op.Node, args ...int) int {
	switch n.Op {
	case "AddN":
		sum := args[0]
		for _, v := range args[1:] {
			sum = f.emit("AddV2", 0, 0, sum, v)
		}
		return sum
	case "_Activation":
		a := op.Get[vec.Activation](n.Attrs, "activation")
		return f.emit(a.Kind.String(), a.Alpha, a.Beta, args...)
	}
	alpha, _ := n.Attrs["alpha"].(float32)
	if n.Bool("keep_dims") {
		alpha = 1
	}
	return f.emit(n.Op, alpha, 0, args...)
}

func (f *Fusion) emit(name string, alpha, beta float32, args ...int) int {
	f.ops, f.args = append(f.ops, name), append(f.args, args...)
	f.alpha, f.beta = append(f.alpha, alpha), append(f.beta, beta)
	return f.Inputs + len(f.ops) - 1
}

// Attrs returns the attributes of the op whose results are the given values.
func (f *Fusion) Attrs(outputs ...int) op.Attrs {
	return op.Attrs{
		"N": f.Inputs, "M": len(outputs), "ops": f.ops, "args": f.args, "outputs": outputs,
		"alpha": f.alpha, "beta": f.beta, "axes": f.Axes.list(),
	}
}

// fused is a parsed _Elementwise node.
type fused struct {
	inputs    int
	code      []instruction
	outputs   []int
	axes      Axes // zero unless it reduces
	continues bool // some reduction is more than an output
	schedules atomic.Pointer[[]*schedule]
}

func parseFused(n *op.Node) (*fused, error) {
	f := &fused{inputs: len(n.InTypes), outputs: n.Ints("outputs")}
	if f.inputs > MaxFusedInputs || len(f.outputs) != len(n.OutTypes) {
		return nil, status.Invalidf("a program cannot have N=%d, M=%d and the outputs %v",
			f.inputs, n.Int("M"), f.outputs)
	}
	args := n.Ints("args")
	for i, name := range n.Strs("ops") {
		alpha, beta := elementOrZero(n.Floats("alpha"), i), elementOrZero(n.Floats("beta"), i)
		in, arity := instruction{op: name, reduction: newReduction(name, alpha != 0)}, 1
		if in.reduction == nil {
			var err error
			if in.loop, arity, err = fusedLoop(name, alpha, beta); err != nil {
				return nil, err
			}
		}
		if len(args) < arity || slices.Min(args[:arity]) < 0 || slices.Max(args[:arity]) >= f.inputs+i {
			return nil, status.Invalidf("op %d, %s, needs %d earlier values, but the rest of args is %v",
				i, name, arity, args)
		}
		in.args, args = args[:arity], args[arity:]
		f.code = append(f.code, in)
	}
	if len(args) > 0 {
		return nil, status.Invalidf("args has %d numbers too many", len(args))
	}
	for i, v := range f.outputs {
		if v < f.inputs || v >= f.inputs+len(f.code) || slices.Contains(f.outputs[:i], v) {
			return nil, status.Invalidf("the outputs %v must be distinct results of ops", f.outputs)
		}
	}
	return f, f.parseAxes(n.Ints("axes"))
}

func (f *fused) parseAxes(axes []int) error {
	isReduction := func(v int) bool { return v >= f.inputs && f.code[v-f.inputs].reduction != nil }
	for i, in := range f.code {
		f.continues = f.continues || slices.ContainsFunc(in.args, isReduction)
		if in.reduction == nil {
			continue
		}
		if len(axes) > 0 && axes[0] >= 0 && axes[0] < dense.MaxRank {
			f.axes = Axes{axes[0], axes[0] + len(axes)}
		}
		if !f.reduces() || !slices.Equal(axes, f.axes.list()) {
			return status.Invalidf("a program that reduces needs consecutive axes, not %v", axes)
		}
		f.continues = f.continues || !slices.Contains(f.outputs, f.inputs+i)
	}
	return nil
}

func (f *fused) reduces() bool { return f.axes.To > 0 }

// narrowness returns for each narrow value the reduction whose shape it has, given which inputs are scalars.
func (f *fused) narrowness(isScalar func(input int) bool) []*reduction {
	narrowBy, scalar := make([]*reduction, f.inputs+len(f.code)), make([]bool, f.inputs+len(f.code))
	for v := range f.inputs {
		scalar[v] = isScalar(v)
	}
	for i, in := range f.code {
		by, small := in.reduction, true
		for _, arg := range in.args {
			by, small = cmp.Or(by, narrowBy[arg]), small && (scalar[arg] || narrowBy[arg] != nil)
		}
		if small || in.reduction != nil {
			narrowBy[f.inputs+i], scalar[f.inputs+i] = by, by == nil
		}
	}
	return narrowBy
}

func elementOrZero(list []float32, i int) float32 {
	if i < len(list) {
		return list[i]
	}
	return 0
}

func fusedLoop(name string, alpha, beta float32) (l *Loop, arity int, err error) {
	if a, err := vec.ParseActivation(name, alpha, beta); err == nil {
		l := activate(a)
		return &l, 1, nil
	}
	if o := defined[name]; o != nil {
		sig := op.Must(op.SignatureOf(name))
		l = o.loop(&op.Node{Attrs: op.Attrs{"alpha": alpha, "tolerance": float32(0)}}, dense.Float32)
		if l != nil && sig.Outputs[0].TypeAttr == "T" {
			return l, len(sig.Inputs), nil
		}
	}
	return nil, 0, status.Invalidf("op %q cannot be fused", name)
}

func fusedShape(s *op.Infer) error {
	f, err := parseFused(s.Node)
	if err != nil {
		return err
	}
	shapes := make([]op.Shape, f.inputs, f.inputs+len(f.code))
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
	if f.reduces() {
		if full = broadcast(shapes...); !full.Known() {
			return nil
		}
		if err := f.checkReduced(full.Dims); err != nil {
			return err
		}
	}
	narrowBy := f.narrowness(func(input int) bool { return shapes[input].Rank() == 0 })
	for i, in := range f.code {
		switch r := narrowBy[f.inputs+i]; {
		case r != nil:
			shapes = append(shapes, op.Dims(f.axes.appendReduced(nil, full.Dims, r.keep)...))
		case slices.ContainsFunc(in.args, func(v int) bool { return narrowBy[v] != nil }):
			shapes = append(shapes, full)
		default:
			shapes = append(shapes, broadcast(xslices.Map(in.args, func(v int) op.Shape { return shapes[v] })...))
		}
	}
	for i, v := range f.outputs {
		s.SetShape(i, shapes[v])
	}
	return nil
}
