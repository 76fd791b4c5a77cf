//go:build !purego

package vec

import "golang.org/x/sys/cpu"

// runnable lists the implementations that this processor runs, best first.
func runnable() []*kernels {
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		return []*kernels{&avx2, &portable}
	}
	return []*kernels{&portable}
}

var avx2 = kernels{
	name: "avx2",

	add: addAVX2, sub: subAVX2, mul: mulAVX2, div: divAVX2,
	maximum: maximumAVX2, minimum: minimumAVX2, squaredDifference: squaredDifferenceAVX2,
	reluGrad: reluGradAVX2, sigmoidGrad: sigmoidGradAVX2, tanhGrad: tanhGradAVX2,
	addScalar: addScalarAVX2, subScalar: subScalarAVX2, mulScalar: mulScalarAVX2, divScalar: divScalarAVX2,
	maximumScalar: maximumScalarAVX2, minimumScalar: minimumScalarAVX2,
	squaredDifferenceScalar: squaredDifferenceScalarAVX2, scalarSub: scalarSubAVX2, scalarDiv: scalarDivAVX2,
	axpy: axpyAVX2, scaleShift: scaleShiftAVX2, mulAdd: mulAddAVX2,
	neg: negAVX2, abs: absAVX2, sqrt: sqrtAVX2, rsqrt: rsqrtAVX2,
	exp: expAVX2, log: logAVX2, erf: erfAVX2, erfc: erfcAVX2,
	expm1: expm1AVX2, log1p: log1pAVX2, softplus: softplusAVX2, sin: sinAVX2, cos: cosAVX2,
	relu6Grad: relu6GradAVX2, less: lessAVX2, lessEqual: lessEqualAVX2, choose: chooseAVX2,
	addRow: addRowAVX2, mulRow: mulRowAVX2, rowSums: rowSumsAVX2,
	sum: sumAVX2, max: maxAVX2, min: minAVX2, dot: dotAVX2, addFourRows: addFourRowsAVX2,
	maxWindow: maxWindowAVX2, sumWindow: sumWindowAVX2, softmax: softmaxAVX2, expSum: expSumAVX2,
	maxWindowGrad: maxWindowGradAVX2, layerNorm: layerNormAVX2, lstmCell: lstmCellAVX2, adam: adamAVX2,
	transposeStrip: transposeStripAVX2, transposeTiles: transposeTilesAVX2,

	activations: [...]strided{
		KindClamp: clampAVX2, KindLeakyRelu: leakyReluAVX2, KindElu: eluAVX2, KindSigmoid: sigmoidAVX2,
		KindTanh: tanhAVX2, KindSwish: swishAVX2, KindHardSwish: hardSwishAVX2, KindGelu: geluAVX2,
		KindGeluTanh: geluTanhAVX2,
	},
}
