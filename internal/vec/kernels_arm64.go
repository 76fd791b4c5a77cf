//go:build !purego

package vec

// runnable lists the implementations that this processor runs, best first. Go requires NEON.
func runnable() []*kernels { return []*kernels{&neon, &portable} }

var neon = kernels{
	name: "neon",

	add: addNEON, sub: subNEON, mul: mulNEON, div: divNEON,
	maximum: maximumNEON, minimum: minimumNEON, squaredDifference: squaredDifferenceNEON,
	reluGrad: reluGradNEON, sigmoidGrad: sigmoidGradNEON, tanhGrad: tanhGradNEON,
	addScalar: addScalarNEON, subScalar: subScalarNEON, mulScalar: mulScalarNEON, divScalar: divScalarNEON,
	maximumScalar: maximumScalarNEON, minimumScalar: minimumScalarNEON,
	squaredDifferenceScalar: squaredDifferenceScalarNEON, scalarSub: scalarSubNEON, scalarDiv: scalarDivNEON,
	axpy: axpyNEON, scaleShift: scaleShiftNEON, mulAdd: mulAddNEON,
	neg: negNEON, abs: absNEON, sqrt: sqrtNEON, rsqrt: rsqrtNEON,
	exp: expNEON, log: logNEON, erf: erfNEON, erfc: erfcNEON,
	expm1: expm1NEON, log1p: log1pNEON, softplus: softplusNEON, sin: sinNEON, cos: cosNEON,
	relu6Grad: relu6GradNEON, less: lessNEON, lessEqual: lessEqualNEON, choose: chooseNEON,
	addRow: addRowNEON, mulRow: mulRowNEON, rowSums: rowSumsNEON,
	sum: sumNEON, max: maxNEON, min: minNEON, dot: dotNEON, addFourRows: addFourRowsNEON,
	maxWindow: maxWindowNEON, sumWindow: sumWindowNEON, softmax: softmaxNEON, expSum: expSumNEON,
	maxWindowGrad: maxWindowGradNEON, layerNorm: layerNormNEON, lstmCell: lstmCellNEON, adam: adamNEON,
	transposeStrip: transposeStripNEON, transposeTiles: transposeTilesNEON,

	activations: [...]strided{
		KindClamp: clampNEON, KindLeakyRelu: leakyReluNEON, KindElu: eluNEON, KindSigmoid: sigmoidNEON,
		KindTanh: tanhNEON, KindSwish: swishNEON, KindHardSwish: hardSwishNEON, KindGelu: geluNEON,
		KindGeluTanh: geluTanhNEON,
	},
}
