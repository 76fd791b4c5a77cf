package vec

import (
	"math"
)

// portable is the implementation in plain Go: the fallback, and the oracle of the others. It computes transcendental
// functions in float64.
var portable = kernels{

	axpy: func(dst, x []float32, s float32) {
		for i, v := range x {
			dst[i] += s * v
		}
	},
	addRow: func(dst, x, y []float32, rows int) {
		for r := range rows {
			for i, v := range y {
				dst[r*len(y)+i] = x[r*len(y)+i] + v
			}
		}
	},
	mulRow: func(dst, x, y []float32, rows int) {
		for r := range rows {
			for i, v := range y {
				dst[r*len(y)+i] = x[r*len(y)+i] * v
			}
		}
	},
	sqrt: func(dst, x []float32) {
		for i, v := range x {
			dst[i] = sqrt(v)
		}
	},

	erf: viaFloat64(math.Erf),

	scaleShift: byRow(func(dst, x []float32, scale, shift float32) {
		for i, v := range x {
			dst[i] = v*scale + shift
		}
	}),
	activations: [...]strided{
		KindClamp: byRow(func(dst, x []float32, lo, hi float32) {
			for i, v := range x {
				dst[i] = Clamp(v, lo, hi)
			}
		}),
		KindLeakyRelu: byRow(func(dst, x []float32, slope, _ float32) {
			for i, v := range x {
				if v <= 0 {
					v *= slope
				}
				dst[i] = v
			}
		}),
		KindHardSwish: byRow(func(dst, x []float32, _, _ float32) {
			for i, v := range x {
				dst[i] = v * (min(max(v+3, 0), 6) * (1. / 6))
			}
		}),
		KindHardSwishQuotient: byRow(func(dst, x []float32, _, _ float32) {
			for i, v := range x {
				dst[i] = v * min(max(v+3, 0), 6) / 6
			}
		}),
		KindElu:     smooth(func(x float64) float64 { return math.Copysign(max(x, 0)+math.Expm1(min(x, 0)), x) }),
		KindSigmoid: smooth(sigmoid),
		KindTanh:    smooth(math.Tanh),
		KindSwish:   smooth(func(x float64) float64 { return x * sigmoid(x) }),
		KindGelu:    smooth(func(x float64) float64 { return x * math.Erfc(-x/math.Sqrt2) / 2 }),
		KindGeluTanh: smooth(func(x float64) float64 {
			return x * sigmoid(2*math.Sqrt2/math.SqrtPi*(x+0.044715*x*x*x))
		}),
	},

	sum: sumPortable, max: maxPortable, min: minPortable, dot: dotPortable,
	maxWindow: maxWindowPortable, sumWindow: sumWindowPortable, softmax: softmaxPortable, expSum: expSumPortable,
	layerNorm: layerNormPortable, lstmCell: lstmCellPortable,
}

func sqrt(x float32) float32    { return float32(math.Sqrt(float64(x))) }
func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func viaFloat64(f func(float64) float64) unary {
	return func(dst, x []float32) {
		for i, v := range x {
			dst[i] = float32(f(float64(v)))
		}
	}
}

func byRow(f func(dst, x []float32, alpha, beta float32)) strided {
	return func(dst, x []float32, rows, cols, stride int, alpha, beta float32) {
		for r := range rows {
			f(dst[r*stride:][:cols], x[r*stride:][:cols], alpha, beta)
		}
	}
}

func smooth(f func(float64) float64) strided {
	row := viaFloat64(f)
	return byRow(func(dst, x []float32, _, _ float32) { row(dst, x) })
}
