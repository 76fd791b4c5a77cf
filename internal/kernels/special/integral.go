package special

import (
	"math"
	"math/cmplx"

	"gonum.org/v1/gonum/mathext"

	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	unary("Erfinv", math.Erfinv, func(g *op.Backward, _, y op.Value) op.Value {
		return scaled(g, math.SqrtPi/2, g.Op("Exp", g.Op("Square", y)))
	})
	unary("Ndtri", ndtri, func(g *op.Backward, _, y op.Value) op.Value {
		return scaled(g, math.Sqrt2*math.SqrtPi, g.Op("Exp", scaled(g, 0.5, g.Op("Square", y))))
	})
	unary("Dawsn", dawson, func(g *op.Backward, x, y op.Value) op.Value {
		return g.Sub(g.Number(1, x), scaled(g, 2, g.Mul(x, y)))
	})
	unary("Expint", expint, func(g *op.Backward, x, _ op.Value) op.Value { return g.Div(g.Op("Exp", x), x) })
	unary("FresnelCos", func(x float64) float64 { return real(fresnel(x)) }, fresnelSlope("Cos"))
	unary("FresnelSin", func(x float64) float64 { return imag(fresnel(x)) }, fresnelSlope("Sin"))
	unary("Spence", spence, func(g *op.Backward, x, _ op.Value) op.Value {
		return patched(g, g.Div(g.Op("Log", x), g.Sub(g.Number(1, x), x)), x, 1, -1)
	})
}

func fresnelSlope(wave string) slope {
	return func(g *op.Backward, x, _ op.Value) op.Value {
		return g.Op(wave, scaled(g, math.Pi/2, g.Op("Square", x)))
	}
}

func ndtri(p float64) float64 {
	if p >= 0 && p <= 1 {
		return mathext.NormalQuantile(p)
	}
	return math.NaN()
}

func dawson(x float64) float64 {
	if math.Abs(x) > 6.5 {
		return sumSeries(0.5/x, func(k float64) float64 { return (k - 0.5) / (x * x) })
	}
	return math.Exp(-x*x) * sumSeries(x, func(k float64) float64 { return x * x * (2*k - 1) / (k * (2*k + 1)) })
}

// expint is the exponential integral Ei, which TensorFlow leaves undefined below zero.
func expint(x float64) float64 {
	switch {
	case x < 0:
		return math.NaN()
	case x > 45:
		return sumSeries(timesExp(1/x, x), func(k float64) float64 { return k / x })
	}
	return eulerGamma + math.Log(x) + sumSeries(x, func(k float64) float64 { return x * k / ((k + 1) * (k + 1)) })
}

// fresnel returns C(x) + iS(x).
func fresnel(x float64) complex128 {
	phase := math.Pi / 2 * x * x
	switch {
	case x < 0:
		return -fresnel(-x)
	case x > 36974: // where TensorFlow stops following the oscillation
		return 0.5 + 0.5i
	case x > 1.6:
		// The continued fraction of erfc, summed from a depth at which it has converged.
		var tail complex128
		for k := math.Ceil(6 + 250/phase); k > 0; k-- {
			tail = complex(2*k*(2*k-1), 0) / (complex(4*k+1, -2*phase) - tail)
		}
		return 0.5 + 0.5i - cmplx.Rect(x, phase)/(complex(1, -2*phase)-tail)
	}
	series := func(first, offset float64) float64 {
		return sumSeries(first, func(k float64) float64 {
			n := 2*k + offset
			return -phase * phase * (2*n - 3) / (n * (n - 1) * (2*n + 1))
		})
	}
	return complex(series(x, 0), series(x*phase/3, 1))
}

func spence(x float64) float64 {
	if x >= 0 && x <= math.MaxFloat64 {
		return real(mathext.Li2(complex(1-x, 0)))
	}
	return math.NaN()
}
