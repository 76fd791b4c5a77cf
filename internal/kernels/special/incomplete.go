package special

import (
	"math"

	"gonum.org/v1/gonum/mathext"

	"github.com/runnel-ml/runnel/internal/compute/vmath"
)

// The incomplete gamma and beta functions. Shapes of a usual size take short sums, and the others gonum's methods.

func isUsual(shape float64) bool { return shape >= 1.0/16 && shape <= 64 }

// densities returns that of the gamma distribution of each shape a at x, times x if so wanted. It also returns log(x).
func (b *batch) densities(timesX bool) (densities, logs []float64) {
	a, x, lower := b.in[0], b.in[1], 1.0
	if timesX {
		lower = 0
	}
	densities, logs = b.of(vmath.Lgamma, a), b.of(vmath.Log, x)
	for i, log := range logs {
		densities[i] = (a[i]-lower)*log - x[i] - densities[i]
	}
	vmath.Exp.Wide(densities, densities)
	return densities, logs
}

// masses returns Igamma, or else Igammac.
func masses(below bool) func(*batch) []float64 {
	return func(b *batch) []float64 {
		y, _ := b.densities(true)
		for i, a := range b.in[0] {
			switch x := b.in[1][i]; {
			case !(isUsual(a) && x > 0 && x < 700) && below:
				y[i] = igamma(a, x)
			case !(isUsual(a) && x > 0 && x < 700):
				y[i] = igammac(a, x)
			case x < a+1+min(a, 1):
				if y[i] *= gammaSeries(a, x, b.tolerance); !below {
					y[i] = 1 - y[i]
				}
			default:
				if y[i] *= gammaFraction(a, x, b.tolerance); below {
					y[i] = 1 - y[i]
				}
			}
		}
		return y
	}
}

// gammaSeries returns the sum of x^k / (a (a+1) ... (a+k)), over a common denominator.
func gammaSeries(a, x, tolerance float64) float64 {
	sum, power, denominator := 1.0, 1.0, a
	for power > tolerance*sum {
		a++
		power *= x
		sum, denominator = sum*a+power, denominator*a
	}
	return sum / denominator
}

// A fraction is the last two convergents of a continued fraction, p/q and before it pOld/qOld.
type fraction struct{ p, q, pOld, qOld float64 }

// then appends a level, numerator / (denominator + ...).
func (f fraction) then(numerator, denominator float64) fraction {
	return fraction{denominator*f.p + numerator*f.pOld, denominator*f.q + numerator*f.qOld, f.p, f.q}
}

// gammaFraction returns Legendre's continued fraction for the mass above x. Each level is scaled to keep its numbers
// within range, and gap is p*qOld - pOld*q.
func gammaFraction(a, x, tolerance float64) float64 {
	f, gap, scale := fraction{1, x + 1 - a, 0, 1}, 1.0, 1.0
	for k := 1.0; math.Abs(gap) > tolerance*math.Abs(f.p*f.qOld); k++ {
		next := 1 / (x + k)
		numerator := k * (a - k) * scale * next
		f, gap, scale = f.then(numerator, (x+2*k+1-a)*next), gap*numerator, next
	}
	return f.p / f.q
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

// slopes returns sampleSlope for each element, given log(x).
func (b *batch) slopes(logs []float64) []float64 {
	y := b.take()
	for i, a := range b.in[0] {
		if y[i] = a; !takesFraction(a, b.in[1][i]) {
			y[i]++
		}
	}
	vmath.Digamma.Wide(y, y)
	for i, a := range b.in[0] {
		y[i] = sampleSlope(a, b.in[1][i], logs[i]-y[i], b.tolerance)
	}
	return y
}

func sampleSlopes(b *batch) []float64 { return b.slopes(b.of(vmath.Log, b.in[1])) }

// massSlopes returns the derivative of Igamma in a. It subtracts from zero, where negating would give -0.
func massSlopes(b *batch) []float64 {
	densities, logs := b.densities(false)
	y := b.slopes(logs)
	for i, x := range b.in[1] {
		if x == 0 || math.IsInf(x, 1) || farBelow(b.in[0][i], x) {
			densities[i] = 0
		}
		y[i] = 0 - y[i]*densities[i]
	}
	return y
}

func takesFraction(a, x float64) bool { return x > max(a, 1)+1.5 }

// sampleSlope returns how fast a sample x of the gamma distribution moves with the shape a, at a fixed quantile. The
// mass below x, or that above it, is x times the density times a sum, whose terms carry their derivatives along. excess
// is log(x) less the digamma of a, or of a+1 where the series is summed.
func sampleSlope(a, x, excess, tolerance float64) float64 {
	const mostTerms = 1e5
	switch {
	case x == 0:
		return 0
	case !(a > 0 && x > 0):
		return math.NaN()
	case a > math.MaxFloat64 || x > math.MaxFloat64:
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
	if takesFraction(a, x) { // Legendre's continued fraction for the mass above, by Steed's algorithm
		d := 1 / (x + 1 - a)
		dSlope := d * d
		sum, sumSlope, change, changeSlope := d, dSlope, d, dSlope
		for k := 1.0; k < mostTerms && math.Abs(change)+math.Abs(changeSlope) > tolerance*sum; k++ {
			level, levelSlope := k*(a-k)*d, k*(d+(a-k)*dSlope)
			d = 1 / (x + 2*k + 1 - a + level)
			dSlope = d * d * (1 - levelSlope)
			change, changeSlope = -change*level*d, -changeSlope*level*d-change*(levelSlope*d+level*dSlope)
			sum, sumSlope = sum+change, sumSlope+changeSlope
		}
		return x * (sumSlope + sum*excess)
	}
	// The series for the mass below has a factor 1/a, which is kept apart so that a tiny a cancels nothing.
	sum, sumSlope := 1.0, 0.0
	for k, term, harmonic := 1.0, 1.0, 0.0; k < mostTerms && term*(1+harmonic) > tolerance*sum; k++ {
		inverse := 1 / (a + k)
		term, harmonic = term*(x*inverse), harmonic+inverse
		sum, sumSlope = sum+term, sumSlope-term*harmonic
	}
	return -x / a * (sumSlope + sum*excess)
}

func betaMasses(b *batch) []float64 {
	p, q, x, y, t := b.in[0], b.in[1], b.in[2], b.take(), b.take()
	// y becomes x^p (1-x)^q / B(p, q).
	for i := range y {
		y[i], t[i] = p[i]+q[i], -x[i]
	}
	vmath.Lgamma.Wide(y, y)
	vmath.Xlog1py.Wide(t, q, t)
	ofP, ofQ, logs := b.of(vmath.Lgamma, p), b.of(vmath.Lgamma, q), b.of(vmath.Log, x)
	for i := range y {
		y[i] += p[i]*logs[i] + t[i] - ofP[i] - ofQ[i]
	}
	vmath.Exp.Wide(y, y)
	for i, x := range x {
		switch p, q := p[i], q[i]; {
		case !(isUsual(p) && isUsual(q) && x > 0 && x < 1):
			y[i] = betainc(p, q, x)
		case x*(p+q+2) < p+1:
			y[i] *= betaFraction(p, q, x, b.tolerance)
		default:
			y[i] = 1 - y[i]*betaFraction(q, p, 1-x, b.tolerance)
		}
	}
	return y
}

// betaFraction returns the continued fraction of the mass below x, which converges quickly below the mean.
func betaFraction(a, b, x, tolerance float64) float64 {
	gap := -(a + b) * x / (a + 1)
	f := fraction{1, 1, 0, 1}.then(gap, 1)
	for m := 1.0; math.Abs(gap) > tolerance*math.Abs(f.p*f.qOld); m++ {
		n := a + 2*m
		scale := x / ((n - 1) * n * (n + 1))
		even, odd := m*(b-m)*(n+1)*scale, -(a+m)*(a+b+m)*(n-1)*scale
		f, gap = f.then(even, 1).then(odd, 1), gap*even*odd
	}
	return f.p / (f.q * a)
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
