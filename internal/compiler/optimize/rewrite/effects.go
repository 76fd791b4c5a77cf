package rewrite

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/kernels/elementwise"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
)

// checkedByShape lists ops that refuse an input only for its shape, whatever its dtype. The element-wise ops on floats do
// so too.
var checkedByShape = slices.Concat(Views, Convolutions, BatchNorms, Layers, BatchedProducts, fused.Reductions,
	[]string{
		"Const", "Add", "AddV2", "Sub", "Mul", "Neg", "AddN", "Cast", "LogicalNot", "Select", "SelectV2", "_Activation",
		"_Elementwise", "MatMul", "_DenseGroup", "_DenseStack", "_SeparableConv", "_Attention", "Softmax", "BiasAdd", "BiasAddGrad",
		"Conv2DBackpropInput", "Conv2DBackpropFilter", "DepthwiseConv2dNativeBackpropInput",
		"DepthwiseConv2dNativeBackpropFilter", "FusedBatchNormGradV3", "MaxPool", "MaxPoolGrad", "_ZeroPaddedMaxPool",
		"AvgPool", "AvgPoolGrad", "Transpose", "Split", "Unpack", "Pack", "ConcatV2", "Tile", "Fill", "BroadcastTo", "Pad",
		"_Gate", "_Recurrent", "_JoinedConv", "ReverseV2",
		"Slice", "StridedSlice", "StridedSliceGrad", "ZerosLike", "_Copy", "_Moments", "_NormGrad", "_ReluGradSums", "_ReluMaxPoolGrad",
	})

// Infallible reports whether n is pure and sure to succeed, memory allowing, so that it may run at any time.
func (o *Engine) Infallible(n *node) bool {
	onFloats := elementwise.Defined(n.Op) && !slices.ContainsFunc(n.InTypes, dense.DType.IsInteger)
	if !n.Pure() || (!onFloats && !n.Is(checkedByShape...)) || !o.Rewritable(n) {
		return false
	}
	_, final, err := n.InferShapes(n.InFacts())
	return final && err == nil
}

// MayTouch reports whether n might read or write the variable. Only constant handles are known to be of different ones.
func MayTouch(n *node, handle edge) bool {
	v := VariableOf(handle)
	return n.Form() != graph.Plain || slices.ContainsFunc(n.In, func(e edge) bool {
		return e.DType() == dense.Resource && (v == nil || VariableOf(e) == nil || VariableOf(e) == v)
	})
}

// DropControlEdges leaves the order of g's nodes to say what its control edges said. Only those that can carry
// deadness remain. The first sweep then makes a target of each node with effects.
func DropControlEdges(g *graph.Graph) {
	conditional := g.Conditional()
	for _, n := range g.Nodes {
		n.Control = slices.DeleteFunc(n.Control, func(c *node) bool { return !conditional[c] })
	}
}
