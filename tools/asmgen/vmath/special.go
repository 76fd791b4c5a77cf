package main

import (
	"fmt"
	"math"
	"slices"
)

func special() []kernel {
	return slices.Concat(
		[]kernel{of1(erf).kernel("erf64", 64, 1)}, unary("erfc", erfc), unary("erfinv", erfinv), unary("ndtri", ndtri),
		delicate("lgamma", lgamma), delicate("digamma", digamma), bessel(0).kernels(), bessel(1).kernels(),
		unary("dawson", dawson), delicate("expint", expint), delicate("spence", spence),
		delicate("fresnelCos", func(x value) value { c, _ := fresnel(x); return c }),
		delicate("fresnelSin", func(x value) value { _, s := fresnel(x); return s }))
}

// erfcTail is erfc from a half up.
func erfcTail(a value) value {
	a = a.atMost(a.f.either(10, 28))
	z, excess := product(a, a)
	e := exp(z.neg())
	return a.sub(3).div(a.add(3)).fitted("erfc").div(a.add(0.5)).mul(e.mulAdd(excess, e))
}

func erfCentre(x value) value { return x.square().fitted("erf").mul(x) }

func erf(x value) value {
	a := x.abs()
	return a.below(1).choose(erfCentre(x), erfcTail(a).from(1).flip(x))
}

func erfc(x value) value {
	a := x.abs()
	y := erfcTail(a)
	return a.below(0.5).choose(erfCentre(x).from(1), x.below(0).choose(y.from(2), y))
}

// inverseError returns erfinv(x), given 1-x*x.
func inverseError(x, complement value) value {
	w := logarithm(complement).neg()
	x.f.leave(w.above(17))
	return w.below(6.25).choose(w.fitted("erfinv"), w.sqrt().fitted("erfinvTail")).mul(x)
}

func erfinv(x value) value { return inverseError(x, x.mulFrom(x, 1)) }

func ndtri(p value) value {
	return inverseError(p.mulAdd(2, -1), p.mulFrom(p, p).mul(4)).mul(math.Sqrt2)
}

// halfTurns returns the angle pi*a, where a is not negative.
func halfTurns(a value) angle {
	f := a.f
	f.leave(a.above(1e13))
	quarters := a.mulAdd(2, f.magic())
	return angle{quarters, quarters.sub(f.magic()).mulFrom(0.5, a).mul(math.Pi)}
}

// lgamma has a polynomial from 1 to 3, and Stirling's series above. Smaller numbers move up by one, and negative ones
// are reflected.
func lgamma(x value) value {
	a := x.abs()
	log, small := logarithm(a), a.below(1)
	fromOne, fromTwo := small.choose(a, a.sub(1)), small.choose(a.sub(1), a.sub(2))
	near := fromTwo.add(2).fitted("lgamma").mul(fromOne).mulAdd(fromTwo, small.choose(log.neg(), 0))
	r := a.under(1)
	far := a.sub(0.5).mulAdd(log.sub(1), r.square().fitted("lgammaTail").mulAdd(r, math.Log(2*math.Pi)/2-0.5))
	y := a.below(3).choose(near, far)
	wave := halfTurns(x.neg().atLeast(0)).sin().abs().mul(1 / math.Pi)
	y = x.below(0).choose(logarithm(wave).add(log).add(y).from(0), y)
	x.f.leave(y.isNaN())
	return y
}

// digamma has the same pieces as lgamma.
func digamma(x value) value {
	const (
		root     = 1.461632144968362341262659542325721328468196204
		rootHigh = 0x1.762d86356be3fp0
	)
	negative := x.upTo(0)
	turn := halfTurns(x.neg().atLeast(0))
	sin := turn.sin()
	reflection := sin.equal(0).choose(nan, turn.cos().div(sin))
	a := negative.choose(x.from(1), x)
	log, r, small := logarithm(a), a.under(1), a.below(1)
	z := r.square()
	far := z.mulFrom(z.fitted("digammaTail"), r.mulFrom(0.5, log))
	moved := small.choose(a.add(1), a)
	near := moved.fitted("digamma").mulAdd(moved.sub(rootHigh).sub(root-rootHigh), small.choose(r.neg(), 0))
	y := a.below(3).choose(near, far)
	return negative.choose(reflection.mulAdd(math.Pi, y), y)
}

// A bessel is the order of a Bessel function. Each has a series near zero, and an expansion in the reciprocal.
type bessel int

func (n bessel) kernels() []kernel {
	name := func(kind, scaled string) string { return fmt.Sprint("bessel", kind, int(n), scaled, "Of") }
	return slices.Concat(
		unary(name("I", ""), n.i), unary(name("I", "e"), n.scaledI), unary(name("K", ""), n.k),
		unary(name("K", "e"), n.scaledK), delicate(name("J", ""), n.j), delicate(name("Y", ""), n.y))
}

func (n bessel) fitted(x value, format string) value { return x.fitted(fmt.Sprintf(format, n)) }

// series returns the function of the first kind, whose polynomial has the name format, near zero.
func (n bessel) series(a value, format string) value {
	z := a.square()
	y := n.fitted(z, format).mulAdd(z, 1)
	if n == 1 {
		y = y.mul(a.mul(0.5))
	}
	return y
}

// tail returns a polynomial in 1/a over the root of a.
func (n bessel) tail(a value, format string) value {
	r := a.under(1)
	return n.fitted(r, format).mul(r.sqrt())
}

// signed continues a function of the first kind below zero.
func (n bessel) signed(y, x value) value {
	if n == 1 {
		return y.flip(x)
	}
	return y
}

// pole returns the polynomial of a function of the second kind, with the power of x that it leaves out.
func (n bessel) pole(x value, format string) value {
	x.f.leave(x.below(4 * x.f.leastNormal()))
	y := n.fitted(x.square(), format)
	if n == 1 {
		y = y.div(x)
	}
	return y
}

func (n bessel) i(x value) value {
	a := x.abs()
	x.f.leave(a.above(x.f.nearOverflow()))
	return n.signed(a.below(8).choose(n.series(a, "i%d"), n.tail(a, "i%dTail").mul(exp(a))), x)
}

func (n bessel) scaledI(x value) value {
	a := x.abs()
	return n.signed(a.below(8).choose(n.series(a, "i%d").mul(exp(a.neg())), n.tail(a, "i%dTail")), x)
}

func (n bessel) nearK(x value) value {
	term := n.series(x, "i%d").mul(logarithm(x.mul(0.5)))
	return term.mulAdd(2*int(n)-1, n.pole(x, "k%d"))
}

func (n bessel) k(x value) value {
	return x.below(2).choose(n.nearK(x), n.tail(x, "k%dTail").mul(exp(x.neg())))
}

func (n bessel) scaledK(x value) value {
	return x.below(2).choose(n.nearK(x).mul(exp(x)), n.tail(x, "k%dTail"))
}

func (n bessel) phase(a value) angle {
	return angleOf(a, n.fitted(a.under(1), "phase%d").sub(float64(2*n+1)*math.Pi/4))
}

func (n bessel) j(x value) value {
	a := x.abs()
	return n.signed(a.below(4).choose(n.series(a, "j%d"), n.phase(a).cos().mul(n.tail(a, "modulus%d"))), x)
}

func (n bessel) y(x value) value {
	near := n.series(x, "j%d").mul(2/math.Pi).mulAdd(logarithm(x), n.pole(x, "y%d"))
	return x.below(4).choose(near, n.phase(x).sin().mul(n.tail(x, "modulus%d")))
}

func dawson(x value) value {
	a := x.abs()
	r := a.under(1)
	y := a.below(6.5).choose(a.fitted("dawson2"), r.square().fitted("dawson3")).mul(r)
	y = a.below(4).choose(a.fitted("dawson1"), y)
	return a.below(2).choose(a.square().fitted("dawson0").mul(a), y).flip(x)
}

func expint(x value) value {
	const eulerGamma = 0.57721566490153286060651209008240243
	x.f.leave(x.above(x.f.expLimit() - 40))
	r := x.under(1)
	far := x.below(40).choose(r.fitted("expint1"), r.fitted("expint2"))
	far = x.below(14).choose(r.fitted("expint0"), far).mul(r).mul(exp(x))
	return x.below(6).choose(x.fitted("expint").mulAdd(x, eulerGamma).add(logarithm(x)), far)
}

// fresnel returns C(x) and S(x), which spiral in on a half.
func fresnel(x value) (c, s value) {
	a := x.abs()
	x.f.leave(a.above(36974))
	z, r := a.square(), a.under(1)
	re, im := r.square().fitted("spiralReal").mul(r), r.square().fitted("spiralImag").mul(r)
	turn := halfTurns(z.mul(0.5))
	sin, cos, near := turn.sin(), turn.cos(), a.below(1.5)
	c = near.choose(z.square().fitted("fresnelCos").mul(a), im.mulAdd(sin, re.mulFrom(cos, 0.5)))
	s = near.choose(z.square().fitted("fresnelSin").mul(z).mul(a), im.mulFrom(cos, re.mulFrom(sin, 0.5)))
	return c.flip(x), s.flip(x)
}

// spence is a polynomial in the logarithm from a half to 2. Larger numbers are inverted, and smaller ones reflected.
func spence(x value) value {
	f := x.f
	f.leave(x.equal(0).or(x.equal(inf)))
	log, large := logarithm(x), x.above(2)
	t := large.choose(x.under(1), x)
	logT, small := large.choose(log.neg(), log), t.below(0.5)
	u := small.choose(log1p(t.neg()), logT).from(0)
	y := u.mul(0.25).mulFrom(u, u.odd("spence"))
	y = small.choose(logT.mulAdd(u, math.Pi*math.Pi/6).sub(y), y)
	return large.choose(log.mul(0.5).mulFrom(log, y.neg()), y)
}
