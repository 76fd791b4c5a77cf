package main

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// exponentials returns the kernels of exponentials, logarithms, powers and what is made of them. Package vec has the
// float32 activations that layers end with.
func exponentials() []kernel {
	const seluScale, seluDepth = 1.0507009873554804934193349852946, 1.7580993408473768599402175208123
	return slices.Concat(
		unary("exp", exp), unary("expm1", expm1), unary("log", logarithm), unary("log1p", log1p),
		unary("sinh", sinh), unary("cosh", cosh), unary("asinh", asinh), unary("acosh", acosh), unary("atanh", atanh),
		unary("softplus", softplus), unary("rsqrt", rsqrt), binary("pow", pow),
		unary("powScalar", func(x value) value { return powAny(x, x.f.parameter(0)) }), unary("square", value.square),
		unary("cube", cube), unary("root", root),
		unary("selu", func(x value) value { return x.below(0).choose(expm1Below(x).mul(seluDepth), x.mul(seluScale)) }),
		binary("xlogy", func(x, y value) value { return x.equal(0).choose(x, x.mul(logarithm(y))) }),
		binary("xlog1py", func(x, y value) value { return x.equal(0).choose(x, x.mul(log1p(y))) }),
		binary("softplusGrad", func(dy, x value) value { return dy.div(exp(x.neg()).add(1)) }),
		[]kernel{
			of1(tanh).kernel("tanh64", 64, 1),
			of1(func(x value) value { return exp(x.neg()).add(1).under(1) }).kernel("sigmoid64", 64, 1),
			of1(func(x value) value { return x.below(0).choose(expm1Below(x), x) }).kernel("elu64", 64, 1),
		})
}

// ln2 returns the natural logarithm of 2 as a sum.
func (f *formula) ln2() (high, low float64) {
	const narrow, wide = 0x1.62e43p-1, 0x1.62e42fefa39efp-1
	return f.either(narrow, wide), f.either(math.Ln2-narrow, math.Ln2-wide)
}

// powerOfTwo returns 2^n for a whole n, if that is a normal number.
func powerOfTwo(n value) value { return n.add(n.f.magic() + n.f.bias()).shiftLeft(n.f.fractionBits()) }

// scale returns x*2^n for a whole n of up to twice the range of an exponent.
func scale(x, n value) value {
	f := x.f
	if f.machine.CanCalculate(isa.Scale) {
		return f.apply(isa.Scale, x, n)
	}
	if f.precision == medium {
		return x.mul(powerOfTwo(n))
	}
	magic := f.magic() + f.bias()
	half := n.mulAdd(0.5, magic)
	rest := n.sub(half).add(2 * magic)
	return x.mul(half.shiftLeft(f.fractionBits())).mul(rest.shiftLeft(f.fractionBits()))
}

// doublings returns the whole number nearest to x/ln2.
func doublings(x value) value { return x.mulAdd(math.Log2E, x.f.magic()).sub(x.f.magic()) }

// reduce splits x into n*ln2 + r.
func reduce(x value) (n, r value) {
	high, low := x.f.ln2()
	n = doublings(x)
	if r = n.mulFrom(high, x); x.f.precision != medium {
		r = n.mulFrom(low, r)
	}
	return n, r
}

// expLimit is a little more than the greatest magnitude whose exponential is neither zero nor infinite.
func (f *formula) expLimit() float64 {
	if f.precision == medium {
		return 200
	}
	return f.either(104, 746)
}

// exp flushes a subnormal float32, which would slow down whatever reads it.
func exp(x value) value {
	const leastNormal, leastInfinite = -87.33654, 88.72284
	f := x.f
	parts := func(x value) (p, n value) {
		n, r := reduce(x)
		return r.fitted("exp").mulAdd(r, 1).mulAdd(r, 1), n
	}
	switch {
	case f.bits == 64:
		return scale(parts(x.atMost(f.expLimit()).atLeast(-f.expLimit())))
	case f.machine.CanCalculate(isa.Scale):
		return x.below(leastNormal).choose(0, scale(parts(x.atMost(f.expLimit()))))
	}
	p, _ := parts(x)
	y := p.addInt(x.mulAdd(math.Log2E, f.magic()).shiftLeft(f.fractionBits()))
	return x.below(leastNormal).choose(0, x.below(leastInfinite).choose(y, x.add(inf)))
}

// nearOverflow is a little less than the greatest number whose exponential is finite.
func (f *formula) nearOverflow() float64 { return f.either(88, 709) }

// expm1Within is expm1, but for the sign of a zero, where x is within nearOverflow of zero.
func expm1Within(x value) value {
	n, r := reduce(x)
	grown, factor := r.fitted("expm1").mulAdd(r.square(), r), powerOfTwo(n)
	return grown.mulAdd(factor, factor.sub(1))
}

// expm1Below is expm1 below nearOverflow, but for the sign of a zero.
func expm1Below(x value) value { return expm1Within(x.atLeast(-40)) }

func expm1(x value) value {
	x.f.leave(x.above(x.f.nearOverflow()))
	return expm1Below(x).or(x.sign())
}

// split returns m from 0.75 to 1.5 and a whole e, such that the logarithm of x is that of m*2^e. That holds for zero,
// infinity and negative numbers too.
func split(x value) (m, e value) {
	f := x.f
	if f.machine.CanCalculate(isa.Mantissa) {
		m = f.apply(isa.Mantissa, x)
		return m, f.apply(isa.Exponent, x).sub(f.apply(isa.Exponent, m))
	}
	bits := f.fractionBits()
	integer := math.Ldexp(1, bits)
	normal, offset := x, f.value(integer+f.bias())
	if f.precision != medium {
		subnormal := x.below(f.leastNormal())
		normal, offset = subnormal.choose(x.mul(integer), x), subnormal.choose(integer+f.bias()+float64(bits), offset)
	}
	moved := normal.addInt(f.pattern(1 << (bits - 1))) // 0.75 becomes 1
	m, e = moved.and(f.pattern(1<<bits-1)).addInt(0.75), moved.shiftRight(bits).or(integer).sub(offset)
	e = x.below(inf).choose(e, x)
	return m, x.upTo(0).choose(x.equal(0).choose(-inf, nan), e)
}

// logarithm uses log(1+d) = 2*atanh(s), where s = d/(2+d) and so 2s = d - s*d.
func logarithm(x value) value {
	m, e := split(x)
	d := m.sub(1)
	s := d.div(m.add(1))
	z := s.square()
	return e.mulAdd(math.Ln2, s.mulFrom(z.add(z).mulFrom(z.fitted("atanh"), d), d))
}

// log1p corrects the logarithm of 1+x for the rounding of that sum.
func log1p(x value) value {
	u := x.add(1)
	correction := x.sub(u.sub(1)).div(u)
	correction = correction.isNaN().choose(0, correction)
	return logarithm(u).add(correction).or(x.sign())
}

func softplus(x value) value { return log1p(exp(x.or(x.f.signBit()))).add(x.atLeast(0)) }

func sinh(x value) value {
	a := x.abs()
	x.f.leave(a.above(x.f.nearOverflow()))
	e := expm1Within(a)
	return e.div(e.add(1)).add(e).mul(0.5).flip(x)
}

func cosh(x value) value {
	a := x.abs()
	x.f.leave(a.above(x.f.nearOverflow()))
	e := exp(a)
	return e.mulAdd(0.5, e.under(0.5))
}

func tanh(x value) value {
	a := x.abs().atMost(20)
	e := expm1Within(a.add(a))
	return e.div(e.add(2)).flip(x)
}

func asinh(x value) value {
	a := x.abs()
	x.f.leave(a.above(math.Sqrt(x.f.greatest()) / 2))
	return log1p(a.square().div(a.mulAdd(a, 1).sqrt().add(1)).add(a)).flip(x)
}

func acosh(x value) value {
	x.f.leave(x.above(math.Sqrt(x.f.greatest()) / 2))
	t := x.sub(1)
	return t.below(0).choose(nan, log1p(t.mulAdd(t, t.add(t)).sqrt().add(t)))
}

func atanh(x value) value {
	a := x.abs()
	return log1p(a.add(a).div(a.from(1))).mul(0.5).flip(x)
}

// rsqrt improves an estimate by a step of Newton's method, which gives NaN where the estimate is zero or infinite.
func rsqrt(x value) value {
	if x.bits == 64 || !x.f.machine.CanCalculate(isa.NearRsqrt) {
		return x.sqrt().under(1)
	}
	y := x.f.apply(isa.NearRsqrt, x)
	better := x.mul(y).mulFrom(y, 1).mulAdd(y.mul(0.5), y)
	return better.isNaN().choose(y, better)
}

var cubeInDouble = inDouble(of1(func(x value) value { return x.square().mul(x) }))

func cube(x value) value { return cubeInDouble(x) }

// root is the power of one half, which unlike the square root is never negative.
func root(x value) value { return x.equal(-inf).choose(inf, x.add(0).sqrt()) }

func powAny(x, y value) value {
	f := x.f
	var z value
	if f.bits == 32 {
		z = inDouble(of2(func(a, y value) value { return exp(logarithm(a).mul(y)) }))(x.abs(), y)
	} else {
		z = powInTwoParts(x.abs(), y)
	}
	f.leave(z.isNaN().or(x.equal(-inf)))
	size := y.abs()
	z = size.mul(0.5).floor().mulFrom(2, size).equal(1).choose(z.flip(x), z)
	return x.below(0).and(y.round().unequal(y)).choose(nan, z)
}

// pow gives the same bits as the short cuts for the exponents 2, 3, 0.5 and -1.
func pow(x, y value) value {
	z := y.equal(2).choose(x.square(), powAny(x, y))
	z = y.equal(3).choose(cube(x), z)
	z = y.equal(-1).choose(x.under(1), z)
	return y.equal(0.5).choose(root(x), z)
}

// sum returns a+b and its rounding error, where a is zero or the larger.
func sum(a, b value) (high, low value) {
	high = a.add(b)
	return high, a.sub(high).add(b)
}

// product returns a*b, and by how much its rounding made it too large.
func product(a value, b operand) (rounded, excess value) {
	rounded = a.mul(b)
	return rounded, a.mulFrom(b, rounded)
}

// logInTwoParts returns a sum that is the logarithm of a float64 to about 64 bits.
func logInTwoParts(x value) (high, low value) {
	const third, ln2High = 0x1.5555555555555p-2, 0x1.62e42fefa38p-1 // any exponent times ln2High is exact
	m, e := split(x)
	d, divisor := m.sub(1), m.add(1)
	inverse := divisor.under(1)
	s := d.mul(inverse)
	sLow := s.mulFrom(m.sub(divisor.sub(1)), s.mulFrom(divisor, d)).mul(inverse)

	z, zExcess := product(s, s)
	c, cExcess := product(s, z)
	cExcess = s.mulAdd(zExcess, cExcess)
	t, tExcess := product(c, third)
	low = c.mul(1./3 - third).sub(cExcess.mulAdd(third, tExcess))
	low = z.mulAdd(z, z).mulAdd(sLow, low).add(sLow)
	low = c.mul(z).mulAdd(z.fitted("atanhRest"), low)

	high, lost := sum(s, t)
	low = low.add(lost)
	high, lost = sum(e.mul(ln2High), high.add(high))
	return sum(high, low.mulAdd(2, e.mulAdd(math.Ln2-ln2High, lost)))
}

// powInTwoParts returns a^y so precisely that a result which is a float64 comes out exactly.
func powInTwoParts(a, y value) value {
	f := a.f
	high, low := logInTwoParts(a)
	p, excess := product(a.equal(0).choose(-inf, high), y)
	low = p.abs().below(f.expLimit()).choose(y.mul(low).sub(excess), 0)
	p = p.atMost(f.expLimit()).atLeast(-f.expLimit())

	ln2High, ln2Low := f.ln2()
	n := doublings(p)
	r, low := n.mulFrom(ln2High, p), n.mulFrom(ln2Low, low)
	high, rest := sum(f.value(1), r)
	rest = r.fitted("expm1").mulAdd(r.square(), rest)
	return scale(high.add(high.add(rest).mulAdd(low, rest)), n)
}
