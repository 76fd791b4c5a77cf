package vmath

import (
	"math"

	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// The elementary functions are within 3 ULP, unless they say otherwise.
var (
	// Exp flushes a float32 result that is subnormal to zero, as do the functions that are made of it.
	Exp   = unary(exp32, exp)
	Expm1 = unary(expm132, math.Expm1)
	// Log is within 2 ULP.
	Log   = unary(log32, log)
	Log1p = unary(log1p32, math.Log1p)
	// Rsqrt is 1/sqrt(x), within 1 ULP.
	Rsqrt = unary(rsqrt32, func(x float64) float64 { return 1 / math.Sqrt(x) })

	Sin = unary(sin32, math.Sin)
	Cos = unary(cos32, math.Cos)
	// Tan is within 4 ULP.
	Tan   = unary(tan32, tan)
	Asin  = unary(asin32, asin)
	Acos  = unary(acos32, acos)
	Atan  = unary(atan32, math.Atan)
	Atan2 = binary(atan232, atan2)

	// These are within 4 ULP.
	Sinh  = unary(sinh32, sinh)
	Cosh  = unary(cosh32, cosh)
	Asinh = unary(asinh32, math.Asinh)
	Acosh = unary(acosh32, math.Acosh)
	Atanh = unary(atanh32, math.Atanh)
	// Xlogy is x*log(y) and Xlog1py x*log(1+y), but zero wherever x is.
	Xlogy   = binary(xlogy32, times(log))
	Xlog1py = binary(xlog1py32, times(math.Log1p))
)

// The activations are within 5 ULP. Package vec has those of float32 that are missing here.
var (
	Tanh64    = define1(tanh64, nearly, each[float64](math.Tanh))
	Sigmoid64 = define1(sigmoid64, nearly, each[float64](func(x float64) float64 { return 1 / (1 + exp(-x)) }))
	Elu64     = define1(elu64, nearly, each[float64](exponentialUnit(1, 1)))
	Selu      = unary(selu32, exponentialUnit(vec.SeluSlope, vec.SeluDepth))
	Softplus  = unary(softplus32, func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) })
	// SoftplusGrad takes the upstream gradient, and then the input.
	SoftplusGrad = defineZip(softplusGrad32, nearly, softplusGrad[float32], softplusGrad[float64])
)

func softplusGrad[T float](dst, dy, x []T) {
	for i, v := range x {
		dst[i] = dy[i] / T(1+exp(-float64(v)))
	}
}

func exponentialUnit(slope, depth float64) func(float64) float64 {
	return func(x float64) float64 {
		if x < 0 {
			return depth * math.Expm1(x)
		}
		return slope * x
	}
}

// nearOverflow is where the exponentials of package math begin to overflow before their results do.
const nearOverflow = 709

// halfExp returns exp(x)/2 for x above nearOverflow.
func halfExp(x float64) float64 { return math.Exp(x/2) * (math.Exp(x/2) / 2) }

func exp(x float64) float64 {
	if x > nearOverflow {
		return 2 * halfExp(x)
	}
	return math.Exp(x)
}

// log scales a subnormal number, which the assembly of package math gets wrong.
func log(x float64) float64 {
	if x < 0x1p-1022 {
		return math.Log(x*0x1p52) - 52*math.Ln2
	}
	return math.Log(x)
}

func sinh(x float64) float64 {
	if math.Abs(x) > nearOverflow {
		return math.Copysign(halfExp(math.Abs(x)), x)
	}
	return math.Sinh(x)
}

func cosh(x float64) float64 {
	if math.Abs(x) > nearOverflow {
		return halfExp(math.Abs(x))
	}
	return math.Cosh(x)
}

// tan is more precise near zero than that of package math.
func tan(x float64) float64 {
	sin, cos := math.Sincos(x)
	return sin / cos
}

// atan2 keeps the sign of y, which package math loses where y/x underflows.
func atan2(y, x float64) float64 { return math.Copysign(math.Atan2(y, x), y) }

// asin and acos keep their precision near 1 and -1, where those of package math lose half of it.
func asin(x float64) float64 { return math.Atan2(x, math.Sqrt((1-x)*(1+x))) }
func acos(x float64) float64 { return math.Atan2(math.Sqrt((1-x)*(1+x)), x) }

// times returns x*f(y), which is zero wherever x is.
func times[T float64 | complex128](f func(T) T) func(x, y T) T {
	return func(x, y T) T {
		if x == 0 {
			return x
		}
		return x * f(y)
	}
}
