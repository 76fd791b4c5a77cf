package fused

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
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

// Fusable reports whether a Program takes the node. It broadcasts the inputs even if the op alone insists on equal
// shapes.
func Fusable(n *op.Node) bool {
	wrong := func(d dense.DType) bool { return d != dense.Float32 }
	if slices.ContainsFunc(n.InTypes, wrong) || slices.ContainsFunc(n.OutTypes, wrong) || n.Str("data_format") == "NCHW" {
		return false
	}
	return loop.Defined(n.Op) || n.Op == "_Activation" || (n.Op == "AddN" && len(n.InTypes) > 1)
}

// Add appends a node that reads the given values, and returns the number of its result.
func (p *Program) Add(n *op.Node, args ...int) int {
	add := func(s loop.Step) int {
		p.Steps = append(p.Steps, s)
		return p.Inputs + len(p.Steps) - 1
	}
	if n.Op != "AddN" {
		return add(loop.Step{Op: n.Op, Args: args, Activation: ActivationOf(n), Alpha: n.Float("alpha"),
			KeepDims: n.Bool("keep_dims")})
	}
	sum := args[0]
	for _, v := range args[1:] {
		sum = add(loop.Step{Op: "AddV2", Args: []int{sum, v}})
	}
	return sum
}

// Attrs returns the attributes of the op whose results are the given values.
func (p Program) Attrs(outputs ...int) op.Attrs {
	p.Outputs = outputs
	return op.Attrs{"M": len(outputs), "program": p}
}

// ActivationOf returns the attribute of an _Activation, and the zero activation for any other op.
func ActivationOf(n *op.Node) vec.Activation { return op.Get[vec.Activation](n.Attrs, "activation") }

func init() {
	least := 1
	op.Define("_Elementwise", op.Def{
		Signature: &op.Signature{
			Inputs: []op.Arg{list("inputs", "N")}, Outputs: []op.Arg{list("results", "M")},
			Attrs: []op.AttrDef{
				{Name: "N", Kind: "int", Min: &least}, {Name: "M", Kind: "int", Min: &least}, structAttr[Program]("program"),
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
	// TensorFlow's log-sum-exp takes this of each row's maximum. As one op on float32 it can be part of a program.
	loop.Define("_FiniteOrZero", loop.Op{Loops: loop.Loops{loop.Map1(finiteOrZero)}, Signature: &op.Signature{
		Inputs:  []op.Arg{{Name: "x", TypeAttr: "T"}},
		Outputs: []op.Arg{{Name: "y", TypeAttr: "T"}},
		Attrs:   []op.AttrDef{{Name: "T", Kind: "type"}},
	}})
}

func chainOf(n *op.Node) (*loop.Chain, error) {
	p := op.Get[Program](n.Attrs, "program")
	if p.Inputs != len(n.InTypes) || p.Inputs > MaxProgramInputs || len(p.Outputs) != len(n.OutTypes) {
		return nil, status.Invalidf("a program of %d inputs and %d outputs cannot have N=%d and M=%d",
			p.Inputs, len(p.Outputs), len(n.InTypes), len(n.OutTypes))
	}
	return loop.NewChain(p.Inputs, p.Steps, p.Outputs, p.Axes)
}

func finiteOrZero(dst, x []float32) {
	for i, v := range x {
		if !(-math.MaxFloat32 <= v && v <= math.MaxFloat32) {
			v = 0
		}
		dst[i] = v
	}
}
