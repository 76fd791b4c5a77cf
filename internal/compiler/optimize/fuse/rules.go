// Package fuse holds the rules that replace patterns of ops by the single ops of package kernels/fused.
//
// To add a fusion:
//  1. Define its op in kernels/fused, with a value case, unless one there will do.
//  2. Write a function here that matches the pattern backwards from its last node and emits the op, as padIntoMaxPool
//     does. It must keep to "What a rewrite may change" in docs/reference/optimizer.md, and say why it declines.
//  3. Add a line for it to one of the lists in rules.go.
//  4. Add a case to graphtest.Patterns. The tests then also try its near misses, open shapes and NaN.
package fuse

import (
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
)

type (
	node     = graph.Node
	edge     = graph.Edge
	rewriter = rewrite.Rewriter
)

// Layers gives each layer the one form that the later rules know.
var Layers = []rewrite.Rule{
	rewrite.On("conv-to-layer", convToLayer, rewrite.Convolutions...),
	rewrite.On("pad-after-view", padAfterView, "ExpandDims", "Reshape"),
	rewrite.On("recognise-dilation", recogniseDilation, "BatchToSpaceND"),
	rewrite.On("transposed-to-layer", transposedToLayer, "Conv2DBackpropInput"),
	rewrite.On("product-to-layer", productToLayer, "MatMul", "BatchMatMulV2", "BatchMatMulV3"),
	rewrite.On("einsum-to-layer", einsumToLayer, "Einsum"),
	rewrite.On("bias-to-sum", biasToSum, "BiasAdd", "BiasAddV1"),
	rewrite.On("batch-norm-to-affine", batchNormToAffine, rewrite.BatchNorms...),
	rewrite.On("batch-norm-to-layer-norm", batchNormToLayerNorm, rewrite.BatchNorms...),
	rewrite.On("pad-into-max-pool", padIntoMaxPool, "MaxPool"),
	rewrite.On("recognise-layer-norm", recogniseLayerNorm, rewrite.Linear...),
	rewrite.On("recognise-activation", recogniseActivation, "Mul", "RealDiv"),
	rewrite.On("recognise-attention", recogniseAttention, rewrite.BatchedProducts...),
	rewrite.On("transpose-into-attention", transposeIntoAttention, "Transpose"),
	rewrite.On("recognise-cell", recogniseCell, "Add", "AddV2"),
	rewrite.On("recognise-hidden", recogniseHidden, "Mul"),
}

// Epilogues moves into a layer the element-wise ops that follow it.
var Epilogues = []rewrite.Rule{
	rewrite.On("fuse-bias", fuseBias, "Add", "AddV2", "Sub"),
	rewrite.On("fuse-scale", fuseScale, "Mul", "RealDiv"),
	rewrite.On("fuse-residual", fuseResidual, "Add", "AddV2"),
	rewrite.On("recognise-clamp", recogniseClamp, "Maximum", "Minimum", "ClipByValue"),
	rewrite.On("fuse-activation", fuseActivation, "Relu", "Relu6", "LeakyRelu", "Elu", "Sigmoid", "Tanh", "_Activation"),
}

// Updates joins the assignments of a training step.
var Updates = []rewrite.Rule{rewrite.On("recognise-adam", recogniseAdam, "AssignSubVariableOp")}

// Blocks joins whole layers, after which other rules would find nothing to match.
var Blocks = []rewrite.Rule{
	rewrite.On("fuse-expansion", fuseExpansion, "_DepthwiseConv"),
	rewrite.On("fuse-projection", fuseProjection, "_Conv"),
	rewrite.On("gate-weights", gateWeights, "_Conv"),
	rewrite.On("gate-halves", gateHalves, "Mul"),
	rewrite.On("gate-convolutions", gateConvolutions, "Mul"),
	rewrite.On("join-lookups", joinLookups, "Pack", "ConcatV2"),
	rewrite.On("recognise-recurrence", recogniseRecurrence, rewrite.Whiles...),
	rewrite.On("walk-into-recurrence", walkIntoRecurrence, "Transpose", "ReverseV2"),
}

// Joins moves into a convolution the ops that put its image together. No other rule knows the result.
var Joins = []rewrite.Rule{
	rewrite.On("join-input", joinInput, "_Conv"),
	rewrite.On("pool-first", poolFirst, "AvgPool"),
	rewrite.On("flatten-joins", flattenJoins, "ConcatV2"),
}

// Stacks joins small dense layers, which the rules for loops must have seen apart.
var Stacks = []rewrite.Rule{rewrite.On("stack-layers", stackLayers, "_Dense")}

// ChainLinks rewrites what would break a chain of element-wise ops as ops that Chains can take.
var ChainLinks = []rewrite.Rule{rewrite.On("select-scalars", selectScalars, "Select", "SelectV2")}
