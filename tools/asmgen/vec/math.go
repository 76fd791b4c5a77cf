package main

import (
	"math"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// The coefficients in this file are minimax fits of the relative error, or Taylor series where written as fractions.
// Package vec states and tests the bounds.

const (
	ln2High = float32(math.Ln2)
	ln2Low  = float32(math.Ln2 - float64(ln2High))

	// Below expLow the halved scale of expParts is zero, and at expHigh the product overflows.
	expLow, expHigh = -87.5, 89

	leastNormalExp = -87.33654 // the least x whose exp is not subnormal
)

// roundingMagic, added to a number of moderate size, rounds it to an integer and leaves that in the low bits.
const roundingMagic = 0x1.8p23

// The scale of an exponential is divided by 2^halved to reach results above 2^127, or by 2^whole where there are none.
const whole, halved = 0, 1

// expReduce splits sign*x into n*ln2High + sign*t, where sign is 1 or -1, and also returns scale = 2^(n-down). It
// overwrites x. n-down must lie between -127, which gives zero, and 127.
func (g gen) expReduce(x value, sign float32, down int) (t, n, scale value) {
	magic := g.constant(roundingMagic + 127 - float32(down))
	n = g.accumulateInto(g.copies(len(x), magic), x, g.constant(sign*math.Log2E))
	scale = g.shift(n, 23)
	n = g.sub(n, magic)
	return g.accumulateInto(x, n, g.constant(-sign*ln2High)), n, scale
}

// expParts returns p and scale, whose product is exp(sign*x). If refine is not nil, it may correct expReduce's t.
func (g gen) expParts(x value, sign float32, down int, refine func(t, n value)) (p, scale value) {
	t, n, scale := g.expReduce(x, sign, down)
	if refine != nil {
		refine(t, n)
	}
	c := []float32{1, 0.9999997, 0.4999915, 0.16667636, 0.041897967, 0.008290316} // exp on [-ln2/2, ln2/2]
	for i := range c {
		c[i] *= float32(int(1) << down)
		if i%2 == 1 {
			c[i] *= sign
		}
	}
	return g.polynomial(t, c...), scale
}

func (g gen) exp(x value) value {
	x = g.clamp(x, g.constant(expLow), g.constant(expHigh))
	// The least normal results need a scale that is subnormal, for which expReduce gives zero.
	least := g.and(g.compare(x, isa.IsNotLess, g.constant(leastNormalExp)), g.constant(minNormal/2))
	p, scale := g.expParts(x, 1, halved, func(t, n value) { g.accumulateInto(t, n, g.constant(-ln2Low)) })
	return g.mul(p, g.max(scale, least))
}

// keepingZeros returns f, which must give +0 for both zeros, with the sign of a zero restored.
func (g gen) keepingZeros(f func(value) value) func(value) value {
	return func(x value) value {
		zeros := g.and(g.compare(x, isa.IsEqual, g.constant(0)), x)
		return g.or(f(x), zeros)
	}
}

func (g gen) expm1(x value) value {
	t, n, scale := g.expReduce(g.clamp(x, g.constant(expLow), g.constant(expHigh)), 1, halved)
	g.accumulateInto(t, n, g.constant(-ln2Low))
	p := g.mulAdd(g.polynomial(t, 1./2, 1./6, 1./24, 1./120, 1./720, 1./5040), g.square(t), t)
	half := g.mulAdd(p, scale, g.sub(scale, g.constant(0.5)))
	return g.add(half, half)
}

// expNegative returns the factors of exp(x) for x <= 0.
func (g gen) expNegative(x value) (p, scale value) {
	return g.expParts(g.max(g.constant(expLow-math.Ln2), x), 1, whole, nil)
}

// logistic returns numerator/(1+exp(-x)).
func (g gen) logistic(numerator, x value) value {
	p, scale := g.expParts(g.clamp(x, g.constant(-expHigh), g.constant(-expLow)), -1, halved, nil)
	return g.div(numerator, g.mulAdd(p, scale, g.constant(1)))
}

func (g gen) sigmoid(x value) value { return g.logistic(g.constant(1), x) }

// oddRational returns x*P(x*x)/Q(x*x), with x clamped to the limit, the first number at which that rounds to 1.
func (g gen) oddRational(x value, limit float32, p, q []float32) value {
	x = g.clamp(x, g.constant(-limit), g.constant(limit))
	z := g.square(x)
	numerator := g.mul(g.polynomial(z, p...), x)
	return g.div(numerator, g.polynomial(z, q...))
}

func (g gen) tanh(x value) value {
	return g.oddRational(x, 7.755162,
		[]float32{1, 0.12930356, 0.0029558097, 1.1475136e-05},
		[]float32{1, 0.4626361, 0.023835793, 0.00023931521, 2.4732395e-07})
}

func (g gen) erf(x value) value {
	return g.oddRational(x, 3.614443,
		[]float32{1.1283791, 0.18966724, 0.052668136, 0.0037383635, 0.0002850625, 2.0664693e-06},
		[]float32{1, 0.501421, 0.11381913, 0.014914312, 0.0011573802, 3.8269995e-05})
}

// erfc is exp(-x*x) times a rational function for positive x, and 2-erfc(-x) for negative x.
func (g gen) erfc(x value) value {
	a := g.min(g.constant(9.35), g.abs(x)) // the square of the limit underflows expParts and is above expLow
	z := g.square(a)
	rounding := g.into(isa.Residue, g.copies(len(z), z), a, a) // a*a - z, exactly
	e := g.mul(g.expParts(z, -1, halved, func(t, n value) {
		g.into(isa.Add, t, t, g.accumulateInto(rounding, n, g.constant(ln2Low)))
	}))
	p := g.polynomial(a, 1, 1.2303271, 0.7230656, 0.22511828, 0.03192249)
	y := g.mul(e, g.div(p, g.polynomial(a, 1, 2.3587067, 2.3845742, 1.309415, 0.3990419, 0.056580313)))
	return g.choose(g.negative(x), g.sub(g.constant(2), y), y)
}

// log splits x into 2^e * (1+f), with 1+f between sqrt(1/2) and sqrt(2).
func (g gen) log(x value) value {
	const sqrtHalf, signAndExponent = 0x3f3504f3, 0xff800000
	subnormal := g.compare(x, isa.IsLess, g.constant(minNormal))
	normal := g.choose(subnormal, g.mul(x, g.constant(0x1p23)), x)
	exponent := g.and(g.op(isa.SubInt, normal, g.bits(sqrtHalf)), g.bits(signAndExponent))
	f := g.sub(g.op(isa.SubInt, normal, exponent), g.constant(1))
	exponent = g.shift(exponent, -23)
	e := g.unaryOp(isa.IntToFloat, exponent)
	e = g.sub(e, g.and(subnormal, g.constant(23)))

	y := g.polynomial(f, -0.4999999, 0.3333395, -0.25001752, 0.19962043, -0.16570605, 0.14918433, -0.14306898,
		0.08732537) // (log(1+f)-f)/f^2
	y = g.accumulateInto(g.mulAdd(y, g.square(f), f), e, g.constant(ln2High))

	y = g.choose(g.compare(x, isa.IsEqual, g.constant(0)), g.constant(-inf), y)
	y = g.choose(g.compare(x, isa.IsEqual, g.constant(inf)), x, y)
	return g.or(y, g.compare(x, isa.IsNotAtLeast, g.constant(0)))
}

// log1p corrects the logarithm of 1+x for the rounding of that sum.
func (g gen) log1p(x value) value {
	u := g.add(x, g.constant(1))
	correction := g.div(g.sub(x, g.sub(u, g.constant(1))), u)
	return g.add(g.and(correction, g.compare(correction, isa.IsNumber, correction)), g.log(u))
}

func (g gen) softplus(x value) value {
	return g.add(g.log1p(g.exp(g.or(x, g.bits(signBit)))), g.max(g.constant(0), x))
}

// sine returns sin(x + quarters*pi/2). It reduces x by quarter turns, and then takes a sine or a cosine.
func (g gen) sine(x value, quarters uint32) value {
	const ( // pi/2 to 72 bits
		high   = 0x1.921fb6p0
		middle = -0x1.777a5cp-25
		low    = math.Pi/2 - high - middle
	)
	magic := g.constant(roundingMagic + float32(quarters))
	quadrant := g.accumulateInto(g.copies(len(x), magic), x, g.constant(2/math.Pi))
	turns := g.sub(quadrant, magic)
	for _, part := range []float32{high, middle, low} {
		g.accumulateInto(x, turns, g.constant(-part))
	}
	z := g.square(x)
	sin := g.mul(g.polynomial(z, 1, -1./6, 1./120, -1./5040, 1./362880), x)
	cos := g.polynomial(z, 1, -1./2, 1./24, -1./720, 1./40320, -1./3628800)
	y := g.choose(g.negative(g.shift(quadrant, 31)), cos, sin)
	return g.xor(y, g.and(g.shift(quadrant, 30), g.bits(signBit)))
}

func (g gen) sin(x value) value { return g.sine(x, 0) }
func (g gen) cos(x value) value { return g.sine(x, 1) }

func (g gen) elu(x value) value {
	p, scale := g.expNegative(x) // meaningless, and not chosen, where x is positive
	return g.choose(g.compare(x, isa.IsLess, g.constant(0)), g.mulAdd(p, scale, g.constant(-1)), x)
}

func (g gen) hardSwish(x value) value {
	return g.mul(x, g.mul(g.clamp(g.add(x, g.constant(3)), g.constant(0), g.constant(6)), g.constant(1./6)))
}

func (g gen) hardSwishQuotient(x value) value {
	return g.div(g.mul(x, g.clamp(g.add(x, g.constant(3)), g.constant(0), g.constant(6))), g.constant(6))
}

func (g gen) gelu(x value) value {
	half := g.constant(0.5)
	return g.mul(g.mulAdd(g.erf(g.mul(x, g.constant(1/math.Sqrt2))), half, half), x)
}

// geluTanh uses (1+tanh(u))/2 = sigmoid(2u).
func (g gen) geluTanh(x value) value {
	const k = 2 * math.Sqrt2 / math.SqrtPi
	return g.logistic(x, g.mul(g.polynomial(g.square(x), k, k*0.044715), x))
}
