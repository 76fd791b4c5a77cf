package special

import (
	"math"
	"math/cmplx"

	"gonum.org/v1/gonum/mathext"

	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	unary("Lgamma", vmath.Lgamma, is("Digamma"))
	unary("Digamma", vmath.Digamma, func(g *op.Backward, x, _ op.Value) op.Value {
		return g.Op("Polygamma", g.Number(1, x), x)
	})
	binary("Polygamma", polygamma, loop.Partials(op.SavesInputs, nil,
		func(g *op.Backward, dz, n, x op.Value) op.Value {
			return g.Mul(dz, g.Op("Polygamma", g.Add(n, g.Number(1, n)), x))
		}))
	binary("Zeta", zeta, loop.Partials(op.SavesInputs, nil, func(g *op.Backward, dz, x, q op.Value) op.Value {
		return g.Mul(g.Mul(dz, g.Neg(x)), g.Op("Zeta", g.Add(x, g.Number(1, x)), q))
	}))
	binary("Igamma", igamma, igammaGrad(1))
	binary("Igammac", igammac, igammaGrad(-1))
	binary("IgammaGradA", igammaSlope, loop.Gradient{})
	binary("RandomGammaGrad", sampleSlope, loop.Gradient{})
	loop.Define("Betainc", loop.Op{Loops: loop.Func3(betainc), Shape: betaincShape,
		Grad: loop.Gradient{Saves: op.SavesInputs, Func: betaincGrad}})
}

func igammaGrad(sign float64) loop.Gradient {
	return loop.Partials(op.SavesInputs, func(g *op.Backward, dz, a, x op.Value) op.Value {
		return g.Mul(scaled(g, sign, dz), g.Op("IgammaGradA", a, x))
	}, func(g *op.Backward, dz, a, x op.Value) op.Value {
		power := g.Mul(g.Sub(a, g.Number(1, a)), g.Op("Log", x))
		return g.Mul(scaled(g, sign, dz), g.Op("Exp", g.Sub(g.Sub(power, x), g.Op("Lgamma", a))))
	})
}

// betaincShape lets only scalars broadcast.
func betaincShape(s *op.Infer) error {
	var shaped []int
	for i := range s.NumInputs() {
		if len(s.Dims(i)) > 0 {
			shaped = append(shaped, i)
		}
	}
	if s.Set(0); shaped != nil {
		s.SetShape(0, s.SameShape(shaped[0], shaped[1:]...))
	}
	return nil
}

func betaincGrad(g *op.Backward) {
	a, b, x := g.Input(0), g.Input(1), g.Input(2)
	one := g.Number(1, x)
	logBeta := g.Sub(g.Add(g.Op("Lgamma", a), g.Op("Lgamma", b)), g.Op("Lgamma", g.Add(a, b)))
	powers := g.Add(g.Op("Xlog1py", g.Sub(b, one), g.Neg(x)), g.Op("Xlogy", g.Sub(a, one), x))
	g.SetBroadcast(2, g.Mul(g.Upstream(0), g.Op("Exp", g.Sub(powers, logBeta))))
}

func isInteger(x float64) bool { return x == math.Floor(x) }

func polygamma(n, x float64) float64 {
	switch {
	case n < 0 || !isInteger(n):
		return math.NaN()
	case n == 0:
		return vmath.DigammaOf(x)
	}
	return math.Pow(-1, n+1) * math.Gamma(n+1) * zeta(n+1, x)
}

func zeta(x, q float64) float64 {
	switch {
	case x == 1 || (x > 1 && q <= 0 && isInteger(q) && math.Mod(x, 2) == 0):
		return math.Inf(1)
	case !(x > 1) || math.IsNaN(q) || (q <= 0 && (isInteger(q) || !isInteger(x))):
		return math.NaN()
	case q < 0: // the terms at negative numbers, however many, are a difference of two tails
		sign := math.Pow(-1, x)
		return zeta(x, q-math.Floor(q)) + sign*zeta(x, math.Ceil(q)-q) - sign*zeta(x, 1-q)
	}
	if first := math.Pow(q, -x); first == 0 || math.IsInf(first, 0) || math.IsInf(x, 0) {
		return first
	}
	return mathext.Zeta(x, q)
}

// farBelow reports whether the gamma distribution of shape a has less mass below x than any float64 can show.
func farBelow(a, x float64) bool { return math.IsInf(a, 1) || (a > 1e4 && x < a/2) }

func igamma(a, x float64) float64 {
	switch {
	case x == 0:
		return 0
	case !(a > 0 && x > 0):
		return math.NaN()
	case farBelow(a, x):
		return 0
	case math.IsInf(x, 1):
		return 1
	}
	return mathext.GammaIncReg(a, x)
}

func igammac(a, x float64) float64 {
	switch {
	case !(a > 0 && x >= 0):
		return math.NaN()
	case math.IsInf(x, 1):
		return 0
	case farBelow(a, x):
		return 1
	}
	return mathext.GammaIncRegComp(a, x)
}

// igammaSlope is the derivative of igamma in a. It subtracts from zero, where negating would give -0.
func igammaSlope(a, x float64) float64 { return 0 - sampleSlope(a, x)*gammaDensity(a, x) }

func gammaDensity(a, x float64) float64 {
	if x == 0 || math.IsInf(x, 1) || farBelow(a, x) {
		return 0
	}
	return math.Exp((a-1)*math.Log(x) - x - vmath.LgammaOf(a))
}

// sampleSlope returns how fast a sample x of the gamma distribution moves with the shape a, at a fixed quantile. The
// mass below x, or that above it, is x times the density times a sum, whose slope comes from a small imaginary step.
func sampleSlope(a, x float64) float64 {
	const step, mostTerms = 1e-30, 1e5
	switch {
	case x == 0:
		return 0
	case !(a > 0 && x > 0):
		return math.NaN()
	case math.IsInf(max(a, x), 1):
		return 0
	case a > 1e5: // the sums would take thousands of terms, and the start of Temme's expansion is good to 1e-8
		if x == a {
			return 1 + 1/(6*a)
		}
		logRatio := math.Log1p((x - a) / a)
		if x < a/2 {
			logRatio = math.Log(x) - math.Log(a)
		}
		return (1 + 1/(6*a)) * logRatio * (x / (x - a))
	}
	z, w := complex(a, step), complex(x, 0)
	settled := func(change, sum complex128) bool {
		return math.Abs(real(change)) <= epsilon*math.Abs(real(sum)) &&
			math.Abs(imag(change)) <= epsilon*math.Abs(imag(sum))
	}
	slope := func(sum complex128, psi float64) float64 { return imag(sum)/step + real(sum)*(math.Log(x)-psi) }
	if x > 1 && x > a { // Legendre's continued fraction for the mass above, by Steed's algorithm
		d := 1 / (w + 1 - z)
		sum := -d
		for k, change := 1.0, sum; k < mostTerms && !settled(change, sum) && !cmplx.IsNaN(sum); k++ {
			numerator, before := complex(k, 0)*(z-complex(k, 0)), d
			d = 1 / (w + complex(2*k+1, 0) - z + numerator*d)
			change *= -numerator * before * d
			sum += change
		}
		return -x * slope(sum, vmath.DigammaOf(a))
	}
	// The series for the mass below has a factor 1/a, which is kept apart so that a tiny a cancels nothing.
	sum := complex(1, 0)
	for k, term := 1.0, sum; k < mostTerms && !settled(term, sum) && !cmplx.IsNaN(sum); k++ {
		term *= w / (z + complex(k, 0))
		sum += term
	}
	return -x / a * slope(sum, vmath.DigammaOf(a+1))
}

func betainc(a, b, x float64) float64 {
	switch {
	case a <= 0 || b <= 0:
	case x == 0 || x == 1:
		return math.Abs(x)
	case x > 0 && x < 1 && a+b <= math.MaxFloat64:
		return mathext.RegIncBeta(a, b, x)
	}
	return math.NaN()
}
