package random

import "math"

// Each sampler here draws one number from a stream of its own. Invalid parameters give NaN rather than an endless loop.

// gamma is the method of Marsaglia and Tsang, "A simple method for generating gamma variables".
func gamma(s *stream, alpha float64) float64 {
	switch {
	case !(alpha >= 0):
		return math.NaN()
	case alpha == 1:
		return -math.Log1p(-s.uniform())
	case alpha == 0 || math.IsInf(alpha, 1):
		return alpha
	}
	d := alpha - 1.0/3
	if alpha < 1 {
		d = alpha + 2.0/3
	}
	c := 1.0 / 3 / math.Sqrt(d)
	for {
		x := s.normal()
		v := 1 + c*x
		if v <= 0 {
			continue
		}
		v, x = v*v*v, x*x
		if u := s.uniform(); u < 1-0.0331*x*x || math.Log(u) < x/2+d*(1-v+math.Log(v)) {
			if alpha < 1 {
				return d * v * math.Pow(s.uniform(), 1/alpha)
			}
			return d * v
		}
	}
}

func logFactorial(k float64) float64 {
	y, _ := math.Lgamma(k + 1)
	return y
}

// poisson multiplies uniform numbers for a small rate, and otherwise uses Hörmann's transformed rejection (PTRS).
func poisson(s *stream, rate float64) float64 {
	if rate < 10 {
		k := 0.0
		for product, floor := s.uniform(), math.Exp(-rate); product > floor; product *= s.uniform() {
			k++
		}
		return k
	}
	if !finite(rate) {
		return rate
	}
	b := 0.931 + 2.53*math.Sqrt(rate)
	a, inverseAlpha := -0.059+0.02483*b, 1.1239+1.1328/(b-3.4)
	for {
		u, v := s.uniform()-0.5, s.uniform()
		edge := 0.5 - math.Abs(u)
		k := math.Floor((2*a/edge+b)*u + rate + 0.43)
		if edge >= 0.07 && v <= 0.9277-3.6224/(b-2) {
			return k
		}
		if k >= 0 && (edge >= 0.013 || v <= edge) &&
			math.Log(v*inverseAlpha/(a/(edge*edge)+b)) <= k*math.Log(rate)-rate-logFactorial(k) {
			return k
		}
	}
}

// binomial sums geometric gaps where few successes are expected, and otherwise uses Hörmann's BTRS.
func binomial(s *stream, count, p float64) float64 {
	switch {
	case count <= 0 || p <= 0:
		return 0
	case p >= 1:
		return count
	case !finite(count * p):
		return math.NaN()
	case p > 0.5:
		return count - binomial(s, count, 1-p)
	case count*p < 10:
		for k, trials := 0.0, 0.0; ; k++ {
			if trials += math.Ceil(math.Log(s.uniform()) / math.Log1p(-p)); trials > count {
				return k
			}
		}
	}
	spread, mode := math.Sqrt(count*p*(1-p)), math.Floor((count+1)*p)
	b := 1.15 + 2.53*spread
	a, alpha := -0.0873+0.0248*b+0.01*p, (2.83+5.1/b)*spread
	for {
		u, v := s.uniform()-0.5, s.uniform()
		edge := 0.5 - math.Abs(u)
		k := math.Floor((2*a/edge+b)*u + count*p + 0.5)
		if edge >= 0.07 && v <= 0.92-4.2/b {
			return k
		}
		if k >= 0 && k <= count && math.Log(v*alpha/(a/(edge*edge)+b)) <= (k-mode)*math.Log(p/(1-p))+
			logFactorial(mode)+logFactorial(count-mode)-logFactorial(k)-logFactorial(count-k) {
			return k
		}
	}
}
