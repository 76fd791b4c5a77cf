package optimize

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/kernels/elementwise"
)

var (
	withBodies = []string{
		"PartitionedCall", "StatefulPartitionedCall", "If", "StatelessIf", "Case", "StatelessCase",
		"While", "StatelessWhile",
	}
	identities   = []string{"Identity", "IdentityN", "StopGradient", "PreventGradient", "Snapshot", "NoOp"}
	convolutions = []string{"Conv2D", "DepthwiseConv2dNative"}
	linearOps    = []string{"Add", "AddV2", "Sub", "Mul", "RealDiv", "Neg"}
	nonlinearOps = []string{
		"Square", "Sigmoid", "Tanh", "Erf", "Erfc", "Relu", "Relu6", "Maximum", "Minimum", "ClipByValue",
	}
	batchNorms = []string{"FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"}
)

// simplification is swept first, and is also applied to every node that another stage emits.
var simplification = &stage{name: "simplification", infer: true}

// fusionStages run in order on a simplified graph.
var fusionStages []*stage

// blocks joins whole layers and does away with lists, after which other rules would find nothing to match. So it waits
// until the shapes are as known as they get.
var blocks = &stage{name: "blocks", repeat: true}

// The rules refer back to the stages, so they cannot be their initializers.
func init() {
	simplification.rules = []rule{
		{"inline", Inline, withBodies, inline},
		{"prune-bodies", Prune, withBodies, pruneBodies},
		{"drop-identity", Dependency, identities, dropIdentity},
		{"drop-true-assert", Dependency, []string{"Assert"}, dropTrueAssert},
		{"resolve-handle", Fold, []string{"VarHandleOp"}, resolveHandle},
		{"read-frozen", Fold, readsVariable, readFrozen},
		{"fold-shapes", Shapes, nil, foldShapes},
		{"fold-like", Shapes, []string{"ZerosLike", "OnesLike"}, foldLike},
		{"fold-constants", Fold, nil, foldConstants},
		{"drop-same-shape", Arithmetic, []string{
			"Reshape", "Squeeze", "EnsureShape", "BroadcastTo", "Tile", "Pad", "PadV2", "Slice",
		}, dropSameShape},
		{"drop-cast", Arithmetic, []string{"Cast"}, dropCast},
		{"merge-views", Arithmetic, views, mergeViews},
		{"simplify-transpose", Arithmetic, []string{"Transpose"}, simplifyTranspose},
		{"absorb-transpose", Arithmetic, []string{"MatMul"}, absorbTranspose},
		{"drop-neutral", Arithmetic, []string{"Add", "AddV2", "Sub", "Mul", "RealDiv", "Pow"}, dropNeutral},
		{"cheapen-by-constant", Arithmetic, []string{"RealDiv", "Pow"}, cheapenByConstant},
		{"absorb-negation", Arithmetic, []string{"Add", "AddV2", "Sub"}, absorbNegation},
		{"drop-reduction", Arithmetic, elementwise.Reductions, dropReduction},
		{"drop-single-sum", Arithmetic, []string{"AddN"}, dropSingleSum},
		{"merge-common", CSE, nil, mergeCommon}, // last, since it remembers the nodes that stay
	}
	fusionStages = []*stage{
		{name: "layout", needs: channelsFirst, rules: []rule{
			{"run-channels-last", Layout, slices.Concat(convolutions, batchNorms, []string{
				"BiasAdd", "MaxPool", "AvgPool",
			}), runChannelsLast},
			{"sink-transpose", Layout, slices.Concat(linearOps, nonlinearOps, []string{
				"LeakyRelu", "Elu", "Pad",
			}), sinkTranspose},
			{"simplify-transpose", Layout, []string{"Transpose"}, simplifyTranspose},
		}},
		{name: "layers", rules: []rule{
			{"conv-to-layer", Remap, convolutions, convToLayer},
			{"product-to-layer", Remap, []string{"MatMul", "BatchMatMulV2", "BatchMatMulV3"}, productToLayer},
			{"einsum-to-layer", Remap, []string{"Einsum"}, einsumToLayer},
			{"bias-to-sum", Remap, []string{"BiasAdd", "BiasAddV1"}, biasToSum},
			{"batch-norm-to-affine", Remap, batchNorms, batchNormToAffine},
			{"batch-norm-to-layer-norm", Remap, batchNorms, batchNormToLayerNorm},
			{"pad-into-max-pool", Remap, []string{"MaxPool"}, padIntoMaxPool},
			{"recognise-layer-norm", Remap, linearOps, recogniseLayerNorm},
			{"recognise-activation", Remap, []string{"Mul", "RealDiv"}, recogniseActivation},
			{"recognise-attention", Remap, batchedProducts, recogniseAttention},
			{"transpose-into-attention", Remap, []string{"Transpose"}, transposeIntoAttention},
			{"recognise-cell", Remap, []string{"Add", "AddV2"}, recogniseCell},
			{"recognise-hidden", Remap, []string{"Mul"}, recogniseHidden},
			{"hoist-from-loop", Loops, []string{"While", "StatelessWhile"}, hoistFromLoop},
		}},
		{name: "epilogues", repeat: true, rules: []rule{
			{"fuse-bias", Remap, []string{"Add", "AddV2", "Sub"}, fuseBias},
			{"fuse-scale", Remap, []string{"Mul", "RealDiv"}, fuseScale},
			{"fuse-residual", Remap, []string{"Add", "AddV2"}, fuseResidual},
			{"recognise-clamp", Remap, []string{"Maximum", "Minimum", "ClipByValue"}, recogniseClamp},
			{"fuse-activation", Remap, []string{
				"Relu", "Relu6", "LeakyRelu", "Elu", "Sigmoid", "Tanh", "_Activation",
			}, fuseActivation},
		}},
		{name: "updates", needs: func(n *node) bool { return n.Op == "AssignSubVariableOp" }, rules: []rule{
			{"recognise-adam", Remap, []string{"AssignSubVariableOp"}, recogniseAdam},
		}},
	}
	blocks.rules = []rule{
		{"fuse-expansion", Remap, []string{"_DepthwiseConv"}, fuseExpansion},
		{"fuse-projection", Remap, []string{"_Conv"}, fuseProjection},
		{"recognise-lstm", Remap, []string{"While", "StatelessWhile"}, recogniseLSTM},
		{"lists-to-tensors", Loops, []string{"While", "StatelessWhile"}, listsToTensors},
		{"stack-of-list", Loops, []string{"TensorListStack"}, stackOfList},
		{"recognise-finite-or-zero", JIT, []string{"Select", "SelectV2"}, recogniseFiniteOrZero},
		{"gate-weights", Remap, []string{"_Conv"}, gateWeights},
	}
}
