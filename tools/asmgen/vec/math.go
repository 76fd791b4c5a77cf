package main

import (
	"math"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// The coefficients in this file are minimax fits of the relative error.
// Package vec states and tests the bounds.

const (
	ln2High = float32(math.Ln2)

	// Below expLow the halved scale of expParts is zero, and at expHigh the product overflows.
	expLow, expHigh = -87.5, 89
)

// roundingMagic, added to a number of moderate size, rounds it to an integer and leaves that in the low bits.
const roundingMagic = 0x1.8p23

// The scale of an exponential is divided by 2^halved to reach results above 2^127, or by 2^whole where there are none.
const whole, halved = 0, 1

// expReduce splits sign*x into n*ln2High + sign*t, where sign is 1 or -1, and also returns scale = 2^(n-down). It
// overwrites x. n-down must lie between -127, which gives zero, and 127.
func (g gen) expReduce(x value, sign float32, down int) (t, scale value) {
	magic := g.constant(roundingMagic + 127 - float32(down))
	n := g.accumulateInto(g.copies(len(x), magic), x, g.constant(sign*math.Log2E))
	scale = g.shift(n, 23)
	n = g.sub(n, magic)
	return g.accumulateInto(x, n, g.constant(-sign*ln2High)), scale
}

// expParts returns p and scale, whose product is exp(sign*x).
func (g gen) expParts(x value, sign float32, down int) (p, scale value) {
	t, scale := g.expReduce(x, sign, down)
	c := []float32{1, 0.9999997, 0.4999915, 0.16667636, 0.041897967, 0.008290316} // exp on [-ln2/2, ln2/2]
	for i := range c {
		c[i] *= float32(int(1) << down)
		if i%2 == 1 {
			c[i] *= sign
		}
	}
	return g.polynomial(t, c...), scale
}

// expNegative returns the factors of exp(x) for x <= 0.
func (g gen) expNegative(x value) (p, scale value) {
	return g.expParts(g.max(g.constant(expLow-math.Ln2), x), 1, whole)
}

// logistic returns numerator/(1+exp(-x)).
func (g gen) logistic(numerator, x value) value {
	p, scale := g.expParts(g.clamp(x, g.constant(-expHigh), g.constant(-expLow)), -1, halved)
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
