package rewrite

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// Ops that several rules treat alike.
var (
	Views           = []string{"Reshape", "Squeeze", "ExpandDims"} // they change only the shape of their first input
	Convolutions    = []string{"Conv2D", "DepthwiseConv2dNative"}
	BatchedProducts = []string{"Einsum", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"}
	BatchNorms      = []string{"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}
	Layers          = []string{"_Dense", "_Conv", "_DepthwiseConv", "_LayerNorm"}
	Linear          = []string{"Add", "AddV2", "Sub", "Mul", "RealDiv", "Neg"}
	Nonlinear       = []string{"Square", "Sigmoid", "Tanh", "Erf", "Erfc", "Relu", "Relu6", "Maximum", "Minimum", "ClipByValue"}
	Whiles          = []string{"While", "StatelessWhile"}
)

// IntsOf returns the elements of a constant integer tensor.
func IntsOf(e edge) ([]int, bool) {
	t, ok := e.Value()
	if !ok {
		return nil, false
	}
	return t.Ints(), true
}

// NumberOf returns the value of a real constant with one element.
func NumberOf(e edge) (float64, bool) {
	t, ok := e.Value()
	if !ok || t.Len() != 1 || (!t.DType().IsFloat() && !t.DType().IsInteger()) {
		return 0, false
	}
	return t.Float(0), true
}

// ScalarOf returns the value of a constant of rank 0.
func ScalarOf(e edge) (float64, bool) {
	v, ok := NumberOf(e)
	return v, ok && e.Shape().Rank() == 0
}

// IsConstant reports whether e's value is known.
func IsConstant(e edge) bool { return e.Fact().Value.Valid() }

// sameConstant reports whether a and b are equal constants.
func sameConstant(a, b edge) bool {
	return IsConstant(a) && IsConstant(b) && dense.Equal(a.Fact().Value, b.Fact().Value)
}

// IsAll reports whether e is a real constant that holds only the value v, and spreads over x. The sign of a float's zero
// counts.
func IsAll(e edge, v float64, x edge) bool {
	t, ok := e.Value()
	if !ok || (!t.DType().IsFloat() && !t.DType().IsInteger()) || !SpreadsOver(e.Shape(), x.Shape()) {
		return false
	}
	for i := range t.Len() {
		if f := t.Float(i); f != v || (t.DType().IsFloat() && math.Signbit(f) != math.Signbit(v)) {
			return false
		}
	}
	return true
}

// VariableOf returns the variable that e is a constant handle of, or nil.
func VariableOf(e edge) *op.Variable {
	if t, ok := e.Value(); ok && t.DType() == dense.Resource && t.Len() == 1 {
		v, _ := dense.Data[any](t)[0].(*op.Variable)
		return v
	}
	return nil
}

// LastDim returns the size of the last axis, or op.Unknown.
func LastDim(e edge) int {
	if dims := e.Shape().Dims; len(dims) > 0 {
		return dims[len(dims)-1]
	}
	return op.Unknown
}

// IsFloat32 reports whether n's first output is float32, and of a known rank.
func IsFloat32(n *node) bool {
	return len(n.OutTypes) > 0 && n.OutTypes[0] == dense.Float32 && n.Facts[0].Shape.Ranked
}

// SpreadsOver reports whether broadcasting small with x is sure to give the shape of x.
func SpreadsOver(small op.Shape, x op.Shape) bool {
	if !small.Known() || small.Rank() > max(0, x.Rank()) {
		return false
	}
	for i, d := range small.Dims {
		if d != 1 && d != x.Dims[x.Rank()-small.Rank()+i] {
			return false
		}
	}
	return true
}

// Permutation returns the constant permutation of a valid Transpose.
func Permutation(n *node) ([]int, bool) {
	perm, ok := IntsOf(n.In[1])
	if !ok || !n.Out(0).Shape().Ranked || slices.ContainsFunc(perm, func(axis int) bool { return axis < 0 }) {
		return nil, false
	}
	return perm, true
}

// Permute reorders a list that has the same number of entries for each axis.
func Permute(list, perm []int) []int {
	var result []int
	for _, axis := range perm {
		per := len(list) / len(perm)
		result = append(result, list[axis*per:(axis+1)*per]...)
	}
	return result
}

// CountUses counts the readers of each edge of g, whose outputs are among them.
func CountUses(g *graph.Graph) map[edge]int {
	uses := make(map[edge]int, len(g.Nodes))
	for _, n := range g.Nodes {
		for _, e := range n.In {
			uses[e]++
		}
	}
	for _, e := range g.Outputs {
		uses[e]++
	}
	return uses
}
