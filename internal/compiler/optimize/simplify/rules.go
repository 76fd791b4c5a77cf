// Package simplify holds the rules that replace standard ops by fewer or cheaper standard ops.
package simplify

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
)

type (
	node     = graph.Node
	edge     = graph.Edge
	rewriter = rewrite.Rewriter
)

// The rules, in groups that can be switched off.
var (
	Inlining   = []rewrite.Rule{rewrite.On("inline", (*rewriter).Inline, withBodies...)}
	Pruning    = []rewrite.Rule{rewrite.On("prune-bodies", pruneBodies, withBodies...)}
	Identities = []rewrite.Rule{
		rewrite.On("drop-identity", dropIdentity,
			"Identity", "IdentityN", "StopGradient", "PreventGradient", "Snapshot", "NoOp"),
		rewrite.On("drop-true-assert", dropTrueAssert, "Assert"),
	}
	Shapes = []rewrite.Rule{
		rewrite.On("fold-shapes", foldShapes),
		rewrite.On("fold-variable-shape", foldVariableShape, "VariableShape"),
		rewrite.On("fold-like", foldLike, "ZerosLike", "OnesLike"),
		rewrite.On("count-sentences", countSentences, "RaggedTensorToTensor"),
		rewrite.On("count-stack", countStack, "TensorListStack"),
	}
	Arithmetic = []rewrite.Rule{
		rewrite.On("drop-same-shape", dropSameShape,
			"Reshape", "Squeeze", "EnsureShape", "BroadcastTo", "Tile", "Pad", "PadV2", "Slice"),
		rewrite.On("drop-cast", dropCast, "Cast"),
		rewrite.On("merge-views", mergeViews, rewrite.Views...),
		rewrite.On("simplify-transpose", simplifyTranspose, "Transpose"),
		rewrite.On("absorb-transpose", absorbTranspose, "MatMul"),
		rewrite.On("absorb-batch-transpose", absorbBatchTranspose, "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"),
		rewrite.On("drop-neutral", dropNeutral, "Add", "AddV2", "Sub", "Mul", "RealDiv", "Pow"),
		rewrite.On("cheapen-by-constant", cheapenByConstant, "RealDiv", "Pow"),
		rewrite.On("absorb-negation", absorbNegation, "Add", "AddV2", "Sub"),
		rewrite.On("drop-reduction", dropReduction, fused.Reductions...),
		rewrite.On("drop-single-sum", dropSingleSum, "AddN"),
		rewrite.On("sink-broadcast", sinkBroadcast, append([]string{"AddN"}, rewrite.Linear...)...),
	}
	Merging = []rewrite.Rule{rewrite.On("merge-common", (*rewriter).MergeCommon)}
	Layout  = []rewrite.Rule{
		rewrite.On("run-channels-last", runChannelsLast,
			slices.Concat(rewrite.Convolutions, rewrite.BatchNorms, []string{"BiasAdd", "MaxPool", "AvgPool"})...),
		rewrite.On("sink-transpose", sinkTranspose,
			slices.Concat(rewrite.Linear, rewrite.Nonlinear, []string{"LeakyRelu", "Elu", "Pad"})...),
		rewrite.On("simplify-transpose", simplifyTranspose, "Transpose"),
	}
)

var withBodies = []string{
	"PartitionedCall", "StatefulPartitionedCall", "If", "StatelessIf", "Case", "StatelessCase", "While", "StatelessWhile",
}

// Variables returns the rules that turn handles, and the reads of frozen variables, into constants.
func (f *Folder) Variables() []rewrite.Rule {
	return []rewrite.Rule{
		rewrite.On("resolve-handle", f.resolveHandle, "VarHandleOp"),
		rewrite.On("read-frozen", f.readFrozen, "ReadVariableOp", "ResourceGather", "VariableShape", "VarIsInitializedOp"),
	}
}

// Constants returns the rule that computes ops on constants.
func (f *Folder) Constants() []rewrite.Rule {
	return []rewrite.Rule{rewrite.On("fold-constants", f.foldConstants)}
}
