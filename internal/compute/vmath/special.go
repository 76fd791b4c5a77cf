package vmath

import (
	"math"
	"math/cmplx"

	"gonum.org/v1/gonum/mathext"
)

// The special functions are within 16 ULP in float32, and agree with their twins to about 14 digits in float64. Near a
// zero that is not at the origin, the error is that of the numbers around it.
var (
	// Erf64 is for float64. Package vec has the one for float32.
	Erf64  = define1(erf64, nearly, each[float64](math.Erf))
	Erfc   = unary(erfc32, math.Erfc)
	Erfinv = unary(erfinv32, math.Erfinv)
	// Ndtri is the quantile of the normal distribution.
	Ndtri   = unary(ndtri32, ndtri)
	Lgamma  = unary(lgamma32, lgamma)
	Digamma = unary(digamma32, digamma)

	Dawson = unary(dawson32, dawson)
	// Expint is the exponential integral Ei, which TensorFlow leaves undefined below zero.
	Expint     = unary(expint32, expint)
	Spence     = unary(spence32, spence)
	FresnelCos = unary(fresnelCos32, func(x float64) float64 { return real(fresnel(x)) })
	FresnelSin = unary(fresnelSin32, func(x float64) float64 { return imag(fresnel(x)) })
)

const (
	epsilon    = 0x1p-54
	eulerGamma = 0.57721566490153286060651209008240243
)

// timesExp returns factor*exp(x), even where exp(x) alone would overflow.
func timesExp(factor, x float64) float64 {
	root := math.Exp(x / 2)
	return factor * root * root
}

// sumSeries adds first and the terms that follow, each ratio(k) times the one before, until they no longer matter.
// A series that is only asymptotic must get that far before it diverges.
func sumSeries(first float64, ratio func(k float64) float64) float64 {
	sum := first
	for k, term := 1.0, first; math.Abs(term) > epsilon*math.Abs(sum); k++ {
		term *= ratio(k)
		sum += term
	}
	return sum
}

func lgamma(x float64) float64 {
	if a := math.Abs(x); a < 0x1p-70 {
		return -log(a)
	}
	y, _ := math.Lgamma(math.Copysign(min(math.Abs(x), math.MaxFloat64), x)) // -Inf is a pole like any other
	return y
}

// digamma is written here because gonum's is good to only about ten digits.
func digamma(x float64) float64 {
	if x <= 0 {
		if x == math.Floor(x) {
			return math.NaN()
		}
		return digamma(1-x) - math.Pi/tan(math.Pi*(x-math.Round(x)))
	}
	sum := 0.0
	for ; x < 12; x++ {
		sum -= 1 / x
	}
	z := 1 / (x * x)
	return sum + math.Log(x) - 0.5/x -
		z*(1.0/12-z*(1.0/120-z*(1.0/252-z*(1.0/240-z*(1.0/132-z*(691.0/32760-z/12))))))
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

func expint(x float64) float64 {
	switch {
	case x < 0:
		return math.NaN()
	case x > 45:
		return sumSeries(timesExp(1/x, x), func(k float64) float64 { return k / x })
	}
	return eulerGamma + log(x) + sumSeries(x, func(k float64) float64 { return x * k / ((k + 1) * (k + 1)) })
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
