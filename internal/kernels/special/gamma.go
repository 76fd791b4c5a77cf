package special

import (
	"math"

	"gonum.org/v1/gonum/mathext"

	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	unary("Lgamma", vmath.Lgamma, is("Digamma"))
	unary("Digamma", vmath.Digamma, func(g *op.Backward, x, _ op.Value) op.Value {
		return g.Op("Polygamma", g.Number(1, x), x)
	})
	binary("Polygamma", batched(2, polygammas), loop.Partials(op.SavesInputs, nil,
		func(g *op.Backward, dz, n, x op.Value) op.Value {
			return g.Mul(dz, g.Op("Polygamma", g.Add(n, g.Number(1, n)), x))
		}))
	binary("Zeta", batched(2, zetas), loop.Partials(op.SavesInputs, nil,
		func(g *op.Backward, dz, x, q op.Value) op.Value {
			return g.Mul(g.Mul(dz, g.Neg(x)), g.Op("Zeta", g.Add(x, g.Number(1, x)), q))
		}))
	binary("Igamma", batched(2, masses(true)), igammaGrad(1))
	binary("Igammac", batched(2, masses(false)), igammaGrad(-1))
	binary("IgammaGradA", batched(2, massSlopes), loop.Gradient{})
	binary("RandomGammaGrad", batched(2, sampleSlopes), loop.Gradient{})
	loop.Define("Betainc", loop.Op{Loops: batched(3, betaMasses), Shape: betaincShape,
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

func polygammas(b *batch) []float64 {
	n, x, s := b.in[0], b.in[1], b.take()
	for i := range s {
		s[i] = n[i] + 1
	}
	y := b.zetas(s, x)
	var digammas []float64
	for i, n := range n {
		switch {
		case n < 0 || !isInteger(n):
			y[i] = math.NaN()
		case n == 0:
			if digammas == nil {
				digammas = b.of(vmath.Digamma, x)
			}
			y[i] = digammas[i]
		case n < 20:
			signedFactorial := -1.0
			for k := 1.0; k <= n; k++ {
				signedFactorial *= -k
			}
			y[i] *= signedFactorial
		default:
			y[i] *= math.Pow(-1, n+1) * math.Gamma(n+1)
		}
	}
	return y
}

func zetas(b *batch) []float64 { return b.zetas(b.in[0], b.in[1]) }

// bernoulli holds the Bernoulli numbers of the indices 2, 4, 6 ..., over the factorials of those.
var bernoulli = [...]float64{
	1. / 12, -1. / 720, 1. / 30240, -1. / 1209600, 1. / 47900160, -691. / 1307674368000, 1. / 74724249600,
	-3617. / 10670622842880000, 43867. / 5109094217170944000, -174611. / 802857662698291200000,
}

// zetas adds the first terms of each sum of (q+k)^-s, and takes the rest from the formula of Euler and Maclaurin.
func (b *batch) zetas(s, q []float64) []float64 {
	first, corrections := 10, bernoulli[:]
	if b.tolerance > epsilon {
		first, corrections = 6, bernoulli[:6]
	}
	y, powers, exponents := b.take(), b.take(), b.take()
	for i := range y {
		y[i], exponents[i] = 0, -s[i]
	}
	for k := 0; k <= first; k++ {
		for i := range y {
			powers[i] = q[i] + float64(k)
		}
		if vmath.Pow.Wide(powers, powers, exponents); k < first {
			fold.Accumulate(fold.Sum, y, powers, 1, len(y))
		}
	}
	for i, s := range s {
		w := q[i] + float64(first)
		r, k := 1/w, s
		tail, term := w/(s-1)+0.5, s*r
		for _, c := range corrections {
			tail, term, k = tail+c*term, term*((k+1)*(k+2)*(r*r)), k+2
		}
		if y[i] += powers[i] * tail; !(s > 1 && s < 1e4 && q[i] > 0 && y[i] > 1e-250 && y[i] < 1e300) {
			y[i] = zeta(s, q[i])
		}
	}
	return y
}

// zeta is for the arguments that zetas does not take.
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
