package main

import "slices"

// analytic returns the kernels of the elementary functions of complex numbers.
func analytic() []kernel {
	timesLog := func(log func(pair) pair) func(z, w pair) pair {
		return func(z, w pair) pair { return z.isZero().choosePair(z, z.mul(log(w))).finite() }
	}
	return slices.Concat(
		ofComplex("sqrt", pair.sqrt), ofComplex("rsqrt", func(z pair) pair { return z.sqrt().reciprocal() }),
		ofComplex("exp", pair.exp), ofComplex("expm1", pair.expm1),
		ofComplex("log", pair.log), ofComplex("log1p", pair.log1p),
		ofComplex("sigmoid", func(z pair) pair { return z.neg().exp().plus(1).reciprocal() }),
		ofComplex("sinh", pair.sinh), ofComplex("cosh", pair.cosh), ofComplex("tanh", pair.tanh),
		ofComplex("sin", turned(pair.sinh)), ofComplex("cos", func(z pair) pair { return z.turn().cosh() }),
		ofComplex("tan", turned(pair.tanh)),
		ofComplex("asin", pair.asin), ofComplex("acos", pair.acos), ofComplex("atan", turned(pair.atanh)),
		ofComplex("asinh", turned(pair.asin)), ofComplex("acosh", pair.acosh), ofComplex("atanh", pair.atanh),
		ofComplexes("xlogy", timesLog(pair.log)), ofComplexes("xlog1py", timesLog(pair.log1p)),
		narrow(ofComplexes("pow", pair.pow)))
}

// turn returns z times i.
func (z pair) turn() pair { return pair{z.im.neg(), z.re} }

// turned returns f(iz)/i, which exchanges circular and hyperbolic functions.
func turned(f func(pair) pair) func(pair) pair {
	return func(z pair) pair {
		w := f(z.turn())
		return pair{w.im, w.re.neg()}
	}
}

func (z pair) sqrt() pair {
	larger := z.length().add(z.re.abs()).mul(0.5).sqrt()
	smaller := larger.equal(0).choose(0, z.im.abs().div(larger.add(larger)))
	negative := z.re.below(0)
	return pair{negative.choose(smaller, larger), negative.choose(larger, smaller).flip(z.im)}
}

// circle returns exp(ix).
func circle(x value) pair {
	turn := angleOf(x.abs(), nil)
	return pair{turn.cos(), turn.sin().flip(x)}
}

// times multiplies each part of z by a number of its own.
func (z pair) times(re, im value) pair { return pair{z.re.mul(re), z.im.mul(im)}.finite() }

func (z pair) exp() pair {
	z.re.f.leave(z.re.above(z.re.f.nearOverflow()))
	return circle(z.im).times(exp(z.re), exp(z.re))
}

func (z pair) expm1() pair {
	grown, half := expm1(z.re), circle(z.im.mul(0.5))
	twice := grown.mulAdd(2, 2).mul(half.im)
	return pair{twice.mulFrom(half.im, grown), twice.mul(half.re)}.finite()
}

func (z pair) sinh() pair { return circle(z.im).times(sinh(z.re), cosh(z.re)) }
func (z pair) cosh() pair { return circle(z.im).times(cosh(z.re), sinh(z.re)) }

// tanh is (sinh x cosh x + i sin y cos y) / (sinh^2 x + cos^2 y), in which nothing cancels.
func (z pair) tanh() pair {
	z.re.f.leave(z.re.abs().above(20))
	s, c := sinh(z.re), circle(z.im)
	divisor := s.mulAdd(s, c.re.square())
	return pair{s.mulAdd(s, 1).sqrt().mul(s).div(divisor), c.im.mul(c.re).div(divisor)}.finite()
}

func (z pair) log() pair {
	logLength := inDouble(of2(func(re, im value) value { return logarithm(squares(re, im)).mul(0.5) }))
	return pair{logLength(z.re, z.im), z.angle()}
}

func (z pair) log1p() pair {
	logLength := inDouble(of2(func(x, y value) value {
		near := x.add(2).mulAdd(x, y.square())
		return near.abs().below(0.5).choose(log1p(near), logarithm(squares(x.add(1), y))).mul(0.5)
	}))
	return pair{logLength(z.re, z.im), z.plus(1).angle()}
}

func (z pair) pow(w pair) pair {
	return partsInDouble(func(z, w pair) pair { return z.log().mul(w).finite().exp() })(z, w).finite()
}

// moderate leaves to Go the lanes in which z is vast or NaN.
func (z pair) moderate() pair {
	z.re.f.leave(z.re.abs().add(z.im.abs()).notBelow(1e15))
	return z
}

// The inverse functions are those of Kahan's "Branch cuts for complex elementary functions".

func (z pair) asin() pair {
	s, t := z.moderate().neg().plus(1).sqrt(), z.plus(1).sqrt()
	return pair{atan2(z.re, s.mul(t).re), asinh(s.conj().mul(t).im)}
}

func (z pair) acos() pair {
	s, t := z.moderate().neg().plus(1).sqrt(), z.plus(1).sqrt()
	return pair{atan2(s.re, t.re).mul(2), asinh(t.conj().mul(s).im)}
}

func (z pair) acosh() pair {
	s, t := z.moderate().plus(-1).sqrt(), z.plus(1).sqrt()
	return pair{asinh(s.conj().mul(t).re), atan2(s.im, t.re).mul(2)}
}

func (z pair) atanh() pair {
	a, y := z.moderate().re.abs(), z.im
	gap := a.from(1)
	distance := gap.mulAdd(gap, y.square())
	a.f.leave(distance.below(1e-30))
	re := log1p(a.mul(4).div(distance)).mul(0.25).flip(z.re)
	return pair{re, atan2(y.add(y), y.mulFrom(y, gap.mul(a.add(1)))).mul(0.5)}
}
