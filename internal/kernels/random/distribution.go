package random

import (
	"math"
	"sync"
)

// A sampler draws one number from a stream of its own. Invalid parameters give NaN rather than an endless loop.
type sampler interface {
	// prepare takes the parameters for the draws that follow.
	prepare(p []float64)
	draw(s *stream) float64
}

// gamma is the method of Marsaglia and Tsang, "A simple method for generating gamma variables".
type gamma struct{ alpha, d, c float64 }

func (g *gamma) prepare(p []float64) {
	if g.alpha, g.d = p[0], p[0]-1.0/3; g.alpha < 1 {
		g.d = g.alpha + 2.0/3
	}
	g.c = 1.0 / 3 / math.Sqrt(g.d)
}

func (g *gamma) draw(s *stream) float64 {
	switch {
	case !(g.alpha >= 0):
		return math.NaN()
	case g.alpha == 1:
		return -math.Log1p(-s.uniform())
	case g.alpha == 0 || g.alpha > math.MaxFloat64:
		return g.alpha
	}
	for {
		x := s.normal()
		v := 1 + g.c*x
		if v <= 0 {
			continue
		}
		v, x = v*v*v, x*x
		if u := s.uniform(); u < 1-0.0331*x*x || math.Log(u) < x/2+g.d*(1-v+math.Log(v)) {
			if g.alpha < 1 {
				return g.d * v * math.Exp(s.logUniform()/g.alpha)
			}
			return g.d * v
		}
	}
}

// logFactorials holds the first of them.
var logFactorials = sync.OnceValue(func() *[256]float64 {
	table := new([256]float64)
	for k := range table {
		table[k], _ = math.Lgamma(float64(k + 1))
	}
	return table
})

// logFactorial takes a number that is not negative.
func logFactorial(k float64) float64 {
	if table := logFactorials(); k < float64(len(table)) && k == math.Floor(k) {
		return table[int(k)]
	}
	y, _ := math.Lgamma(k + 1)
	return y
}

// poisson multiplies uniform numbers for a small rate, and otherwise uses Hörmann's transformed rejection (PTRS).
type poisson struct{ rate, floor, a, b, inverseAlpha, sure, logRate float64 }

func (d *poisson) prepare(p []float64) {
	if d.rate = p[0]; d.rate < 10 {
		d.floor = math.Exp(-d.rate)
		return
	}
	d.b = 0.931 + 2.53*math.Sqrt(d.rate)
	d.a, d.inverseAlpha = -0.059+0.02483*d.b, 1.1239+1.1328/(d.b-3.4)
	d.sure, d.logRate = 0.9277-3.6224/(d.b-2), math.Log(d.rate)
}

func (d *poisson) draw(s *stream) float64 {
	if d.rate < 10 {
		k := 0.0
		for product := s.uniform(); product > d.floor; product *= s.uniform() {
			k++
		}
		return k
	}
	if !finite(d.rate) {
		return d.rate
	}
	for {
		u, v := s.uniform()-0.5, s.uniform()
		edge := 0.5 - math.Abs(u)
		k := math.Floor((2*d.a/edge+d.b)*u + d.rate + 0.43)
		if edge >= 0.07 && v <= d.sure {
			return k
		}
		if k >= 0 && (edge >= 0.013 || v <= edge) &&
			math.Log(v*d.inverseAlpha/(d.a/(edge*edge)+d.b)) <= k*d.logRate-d.rate-logFactorial(k) {
			return k
		}
	}
}

// binomial sums geometric gaps where few successes are expected, and otherwise uses Hörmann's BTRS. It counts failures
// where those are fewer.
type binomial struct {
	count, p                   float64
	failures                   bool
	logMiss                    float64
	a, b, alpha, mode, logOdds float64
}

func (d *binomial) prepare(p []float64) {
	if d.count, d.p, d.failures = p[0], p[1], p[1] > 0.5; d.failures {
		d.p = 1 - d.p
	}
	if d.count*d.p < 10 {
		d.logMiss = math.Log1p(-d.p)
		return
	}
	spread := math.Sqrt(d.count * d.p * (1 - d.p))
	d.b, d.mode, d.logOdds = 1.15+2.53*spread, math.Floor((d.count+1)*d.p), math.Log(d.p/(1-d.p))
	d.a, d.alpha = -0.0873+0.0248*d.b+0.01*d.p, (2.83+5.1/d.b)*spread
}

func (d *binomial) draw(s *stream) float64 {
	switch {
	case d.count <= 0:
		return 0
	case d.failures:
		return d.count - d.fewer(s)
	}
	return d.fewer(s)
}

func (d *binomial) fewer(s *stream) float64 {
	switch {
	case d.p <= 0:
		return 0
	case !finite(d.count * d.p):
		return math.NaN()
	case d.count*d.p < 10:
		for k, trials := 0.0, 0.0; ; k++ {
			if trials += math.Ceil(s.logUniform() / d.logMiss); trials > d.count {
				return k
			}
		}
	}
	for {
		u, v := s.uniform()-0.5, s.uniform()
		edge := 0.5 - math.Abs(u)
		k := math.Floor((2*d.a/edge+d.b)*u + d.count*d.p + 0.5)
		if edge >= 0.07 && v <= 0.92-4.2/d.b {
			return k
		}
		if k >= 0 && k <= d.count && math.Log(v*d.alpha/(d.a/(edge*edge)+d.b)) <= (k-d.mode)*d.logOdds+
			logFactorial(d.mode)+logFactorial(d.count-d.mode)-logFactorial(k)-logFactorial(d.count-k) {
			return k
		}
	}
}
