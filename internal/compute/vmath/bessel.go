package vmath

import "math"

// The Bessel functions are as precise as the other special functions. Those that end in e are scaled by exp(-|x|) for
// I, and by exp(x) for K.
var (
	BesselI0  = unary(besselI0Of32, func(x float64) float64 { return timesExp(scaledI(0, x), math.Abs(x)) })
	BesselI1  = unary(besselI1Of32, func(x float64) float64 { return timesExp(scaledI(1, x), math.Abs(x)) })
	BesselI0e = unary(besselI0eOf32, func(x float64) float64 { return scaledI(0, x) })
	BesselI1e = unary(besselI1eOf32, func(x float64) float64 { return scaledI(1, x) })
	BesselK0  = unary(besselK0Of32, func(x float64) float64 { return scaledK(0, x) * math.Exp(-x) })
	BesselK1  = unary(besselK1Of32, func(x float64) float64 { return scaledK(1, x) * math.Exp(-x) })
	BesselK0e = unary(besselK0eOf32, func(x float64) float64 { return scaledK(0, x) })
	BesselK1e = unary(besselK1eOf32, func(x float64) float64 { return scaledK(1, x) })
	BesselJ0  = unary(besselJ0Of32, wave(math.J0))
	BesselJ1  = unary(besselJ1Of32, wave(besselJ1))
	BesselY0  = unary(besselY0Of32, waveFromPole(math.Y0))
	BesselY1  = unary(besselY1Of32, waveFromPole(math.Y1))
)

// besselJ1 is odd, which that of package math is not near zero.
func besselJ1(x float64) float64 { return math.Copysign(1, x) * math.J1(math.Abs(x)) }

// wave returns f with no value at infinity, as in TensorFlow.
func wave(f func(float64) float64) func(float64) float64 {
	return func(x float64) float64 {
		if math.IsInf(x, 0) {
			return math.NaN()
		}
		return f(x)
	}
}

// waveFromPole is wave for a function that TensorFlow continues below zero with its value at zero.
func waveFromPole(f func(float64) float64) func(float64) float64 {
	f = wave(f)
	return func(x float64) float64 { return f(max(x, 0)) }
}

// scaledI returns exp(-|x|) times the modified Bessel function of the first kind, of order 0 or 1.
func scaledI(order, x float64) float64 {
	if x < 0 {
		return (1 - 2*order) * scaledI(order, -x)
	}
	if x > 22 {
		return sumSeries(1/math.Sqrt(2*math.Pi)/math.Sqrt(x), func(k float64) float64 {
			return ((2*k-1)*(2*k-1) - 4*order) / (8 * k * x)
		})
	}
	return math.Exp(-x) * sumSeries(math.Pow(x/2, order),
		func(k float64) float64 { return x * x / (4 * k * (k + order)) })
}

// scaledK returns exp(x) times the modified Bessel function of the second kind, of order 0 or 1. That is the integral
// over t > 0 of exp(-x(cosh t - 1)) cosh(order t), on which the trapezoid rule converges geometrically.
func scaledK(order, x float64) float64 {
	switch {
	case x < 0:
		return math.Inf(1)
	case math.IsInf(x, 1):
		return 0
	case x < 1e-9 && order == 0:
		return (1 + x) * (math.Ln2 - log(x) - eulerGamma)
	case x < 1e-9:
		return 1/math.Abs(x) + 1
	}
	step, sum := min(0.2, 0.6/math.Sqrt(x)), 0.5
	for k, term := 1.0, 1.0; term > epsilon*sum; k++ {
		s := math.Sinh(k * step / 2)
		term = math.Exp(-2*s*s*x) * (1 + order*2*s*s)
		sum += term
	}
	return sum * step
}
