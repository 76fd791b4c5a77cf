package special

import (
	"math"

	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	unary("BesselI0", func(x float64) float64 { return timesExp(scaledI(0, x), math.Abs(x)) }, is("BesselI1"))
	// The slope at 0 is 1/2, but TensorFlow gives 1.
	unary("BesselI1", func(x float64) float64 { return timesExp(scaledI(1, x), math.Abs(x)) }, lowered("BesselI0", 1))
	unary("BesselI0e", func(x float64) float64 { return scaledI(0, x) }, func(g *op.Backward, x, y op.Value) op.Value {
		return g.Sub(g.Op("BesselI1e", x), g.Mul(g.Op("Sign", x), y))
	})
	unary("BesselI1e", func(x float64) float64 { return scaledI(1, x) }, func(g *op.Backward, x, y op.Value) op.Value {
		return g.Sub(lowered("BesselI0e", 0.5)(g, x, y), g.Mul(g.Op("Sign", x), y))
	})
	unary("BesselK0", func(x float64) float64 { return scaledK(0, x) * math.Exp(-x) }, minus("BesselK1"))
	unary("BesselK1", func(x float64) float64 { return scaledK(1, x) * math.Exp(-x) },
		func(g *op.Backward, x, y op.Value) op.Value { return g.Neg(g.Add(g.Op("BesselK0", x), g.Div(y, x))) })
	unary("BesselK0e", func(x float64) float64 { return scaledK(0, x) },
		func(g *op.Backward, x, y op.Value) op.Value { return g.Sub(y, g.Op("BesselK1e", x)) })
	unary("BesselK1e", func(x float64) float64 { return scaledK(1, x) },
		func(g *op.Backward, x, y op.Value) op.Value {
			return g.Sub(g.Sub(y, g.Div(y, x)), g.Op("BesselK0e", x))
		})
	unary("BesselJ0", wave(math.J0), minus("BesselJ1"))
	unary("BesselJ1", wave(besselJ1), lowered("BesselJ0", 0.5))
	unary("BesselY0", waveFromPole(math.Y0), minus("BesselY1"))
	unary("BesselY1", waveFromPole(math.Y1),
		func(g *op.Backward, x, y op.Value) op.Value { return g.Sub(g.Op("BesselY0", x), g.Div(y, x)) })
}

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

// lowered returns the slope f0(x) - y/x of a function of order 1, where f0 is the named one of order 0.
func lowered(name string, atZero float64) slope {
	return func(g *op.Backward, x, y op.Value) op.Value {
		return patched(g, g.Sub(g.Op(name, x), g.Div(y, x)), x, 0, atZero)
	}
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
		return (1 + x) * (-math.Log(x/2) - eulerGamma)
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
