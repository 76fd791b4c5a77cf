package fused

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

// MaxProgramInputs is the most inputs that _Elementwise takes.
const MaxProgramInputs = 64

// A Program is the attribute of _Elementwise, which runs element-wise ops and reductions in one pass over memory. Its
// values are numbered: first the inputs, then the result of each step.
type Program struct {
	Inputs  int // set it before the first Add
	Steps   []loop.Step
	Outputs []int
	Axes    Axes // of the reductions, if there are any
}

// Axes is a run of axes.
type Axes = loop.Axes

// Reductions lists the ops that a Program takes besides the Fusable ones, for float32 and without their axes.
var Reductions = []string{"Sum", "Mean", "Prod", "Max", "Min"}

// Fusable reports whether a Program takes the node. It broadcasts the inputs, whatever the op alone makes of their
// shapes.
func Fusable(n *op.Node) bool { return FusableWith(n, dense.Tensor{}) }

// FusableWith is Fusable for a node whose last input is known. An op that refuses some values there, as a division of
// integers does, can then be part of a Program.
func FusableWith(n *op.Node, last dense.Tensor) bool {
	if n.Op == "AddN" {
		dtype := n.OutTypes[0]
		return len(n.InTypes) > 1 && (dtype.IsFloat() || dtype.IsInteger() || dtype.IsComplex())
	}
	return n.Op == "_Activation" || loop.Chainable(n, last)
}

// Add appends a node that reads the given values, and returns the number of its result.
func (p *Program) Add(n *op.Node, args ...int) int {
	add := func(s loop.Step) int {
		p.Steps = append(p.Steps, s)
		return p.Inputs + len(p.Steps) - 1
	}
	dtype := n.OutTypes[0]
	if n.Op != "AddN" {
		return add(loop.Step{Op: n.Op, Args: args, Type: dtype, Activation: ActivationOf(n), Alpha: n.Float("alpha"),
			KeepDims: n.Bool("keep_dims")})
	}
	wide := dtype
	if dtype.IsHalf() {
		wide = dense.Float32
	}
	cast := func(v int, to dense.DType) int {
		if wide == dtype {
			return v
		}
		return add(loop.Step{Op: "Cast", Args: []int{v}, Type: to})
	}
	sum := cast(args[0], wide)
	for _, v := range args[1:] {
		sum = add(loop.Step{Op: "AddV2", Args: []int{sum, cast(v, wide)}, Type: wide})
	}
	return cast(sum, dtype)
}

// Attrs returns the attributes of the op whose results are the given values.
func (p Program) Attrs(outputs ...int) op.Attrs {
	p.Outputs = outputs
	return op.Attrs{"Tout": p.outputTypes(), "program": p}
}

// outputTypes gives float32 for an output that does not exist.
func (p Program) outputTypes() []dense.DType {
	return xslices.Map(p.Outputs, func(v int) dense.DType {
		if v < p.Inputs || v-p.Inputs >= len(p.Steps) {
			return dense.Float32
		}
		return p.Steps[v-p.Inputs].Result()
	})
}

// ActivationOf returns the attribute of an _Activation, and the zero activation for any other op.
func ActivationOf(n *op.Node) vec.Activation { return op.Get[vec.Activation](n.Attrs, "activation") }

func init() {
	least := 1
	op.Define("_Elementwise", op.Def{
		Signature: &op.Signature{
			Inputs:  []op.Arg{{Name: "inputs", TypeListAttr: "Tin"}},
			Outputs: []op.Arg{{Name: "results", TypeListAttr: "Tout"}},
			Attrs: []op.AttrDef{
				{Name: "Tin", Kind: "list(type)", Min: &least}, {Name: "Tout", Kind: "list(type)", Min: &least},
				structAttr[Program]("program"),
			},
		},
		Shape:        func(s *op.Infer) error { return op.Must(chainOf(s.Node)).Shape(s) },
		Kernel:       func(n *op.Node) (op.Kernel, error) { return op.Must(chainOf(n)).Run, nil },
		SelfChecking: true,
	})
	op.Define("_Activation", op.Def{
		Signature: &op.Signature{
			Inputs: float32s("x"), Outputs: float32s("y"), Attrs: []op.AttrDef{structAttr[vec.Activation]("activation")},
		},
		Shape: op.LikeInput(0), SelfChecking: true,
		Kernel: func(n *op.Node) (op.Kernel, error) {
			l := loop.Activate(ActivationOf(n))
			return l.Kernel(1), nil
		},
	})
}

func chainOf(n *op.Node) (*loop.Chain, error) {
	p := op.Get[Program](n.Attrs, "program")
	if p.Inputs != len(n.InTypes) || p.Inputs > MaxProgramInputs || !slices.Equal(p.outputTypes(), n.OutTypes) {
		return nil, status.Invalidf("a program of %d inputs and the outputs %v cannot have Tin=%v and Tout=%v",
			p.Inputs, p.outputTypes(), n.InTypes, n.OutTypes)
	}
	return loop.NewChain(n.InTypes, p.Steps, p.Outputs, p.Axes)
}
