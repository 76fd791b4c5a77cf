package main

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// A pair is the parts of complex numbers, or any two lanes that are neighbours in memory.
type pair struct{ re, im value }

func unzip(vectors []value) pair {
	f := vectors[0].f
	return pair{f.apply(isa.Evens, vectors[0], vectors[1]), f.apply(isa.Odds, vectors[0], vectors[1])}
}

func (z pair) zip() []value {
	f := z.re.f
	re, im := f.marked(z.re), f.marked(z.im)
	return []value{f.apply(isa.InterleaveLow, re, im), f.apply(isa.InterleaveHigh, re, im)}
}

// ofParts returns the kernels for complex64 and complex128 of a function. lanes has the lanes in an element of the
// result and of each operand.
func ofParts(name string, lanes []int, body func(in [][]value) []value) []kernel {
	var kernels []kernel
	for _, bits := range []int{32, 64} {
		sizes := slices.Clone(lanes)
		for i := range sizes {
			sizes[i] *= bits / 8
		}
		kernels = append(kernels, kernel{fmt.Sprint(name, "Complex", 2*bits), bits, sizes,
			func(_ *formula, in [][]value) []value { return body(in) }})
	}
	return kernels
}

func complexes() []kernel {
	measure := func(name string, fn func(z pair) value) []kernel {
		return ofParts(name, []int{1, 2}, func(in [][]value) []value {
			y := fn(unzip(in[0]))
			return []value{y.f.marked(y)}
		})
	}
	unary := func(name string, fn func(z pair) pair) []kernel {
		return ofParts(name, []int{2, 2}, func(in [][]value) []value { return fn(unzip(in[0])).zip() })
	}
	binary := func(name string, fn func(z, w pair) pair) []kernel {
		return ofParts(name, []int{2, 2, 2}, func(in [][]value) []value { return fn(unzip(in[0]), unzip(in[1])).zip() })
	}
	return slices.Concat(
		ofParts("join", []int{2, 1, 1}, func(in [][]value) []value { return pair{in[0][0], in[1][0]}.zip() }),
		measure("real", func(z pair) value { return z.re }), measure("imag", func(z pair) value { return z.im }),
		measure("abs", pair.abs), measure("angle", pair.angle),
		binary("mul", pair.mul), binary("div", pair.div),
		binary("mulNoNaN", func(z, w pair) pair { return z.mul(w).unlessZero(w) }),
		binary("tanhGrad", func(y, dy pair) pair { return y.mul(y).complement().mul(dy) }),
		binary("sigmoidGrad", func(y, dy pair) pair { return y.mul(dy).mul(y.complement()) }),
		binary("squaredDifference", func(z, w pair) pair {
			re, im := z.re.sub(w.re), z.im.sub(w.im)
			return pair{re, im.neg()}.mul(pair{re, im})
		}),
		binary("divNoNaN", func(z, w pair) pair { return z.quotient(w).unlessZero(w).finite() }),
		binary("xdivy", func(z, w pair) pair {
			q, zero := z.quotient(w), z.isZero()
			return pair{zero.choose(z.re, q.re), zero.choose(z.im, q.im)}.finite()
		}),
		unary("conj", func(z pair) pair { return pair{z.re, z.im.neg()} }),
		unary("reciprocal", pair.reciprocal), unary("sign", pair.direction), unary("sqrt", pair.sqrt),
		unary("exp", pair.exp), unary("log", pair.log), unary("tanh", pair.tanh),
		unary("rsqrt", func(z pair) pair { return z.sqrt().reciprocal() }))
}

// finite returns z, and leaves to Go the lanes in which a part is not finite.
func (z pair) finite() pair {
	z.re.f.leave(z.re.abs().add(z.im.abs()).notBelow(inf))
	return z
}

func (z pair) isZero() value { return z.re.equal(0).and(z.im.equal(0)) }

func (z pair) unlessZero(w pair) pair {
	zero := w.isZero()
	return pair{zero.choose(0, z.re), zero.choose(0, z.im)}
}

// mul rounds each product, so that a number times its conjugate is real.
func (z pair) mul(w pair) pair {
	return pair{z.re.mul(w.re).sub(z.im.mul(w.im)), z.re.mul(w.im).add(z.im.mul(w.re))}
}

// complement is 1-z.
func (z pair) complement() pair { return pair{z.re.f.value(1).sub(z.re), z.re.f.value(0).sub(z.im)} }

// quotient is Smith's, in float64. It scales w by its larger part.
func (z pair) quotient(w pair) pair {
	part := func(combine func(a, b, p, q value) value) value {
		return inDouble(func(in ...value) value {
			a, b, c, d := in[0], in[1], in[2], in[3]
			steep := d.abs().above(c.abs())
			ratio := steep.choose(c, d).div(steep.choose(d, c))
			p, q := steep.choose(ratio, 1), steep.choose(1, ratio)
			return combine(a, b, p, q).div(c.mul(p).add(d.mul(q)))
		})(z.re, z.im, w.re, w.im)
	}
	return pair{
		part(func(a, b, p, q value) value { return a.mul(p).add(b.mul(q)) }),
		part(func(a, b, p, q value) value { return b.mul(p).sub(a.mul(q)) }),
	}
}

func (z pair) div(w pair) pair  { return z.quotient(w).finite() }
func (z pair) reciprocal() pair { return pair{z.re.f.value(1), z.re.f.value(0)}.div(z) }

// hypot leaves to Go the lanes whose squares overflow or underflow.
func hypot(re, im value) value {
	squares := re.mulAdd(re, im.square())
	if re.f.leave(squares.notBelow(inf)); re.f.precision != medium {
		re.f.leave(squares.below(1e-290).and(re.abs().add(im.abs()).above(0)))
	}
	return squares.sqrt()
}

func (z pair) abs() value   { return inDouble(of2(hypot))(z.re, z.im) }
func (z pair) angle() value { return atan2(z.im, z.re) }

// length is abs, and leaves to Go the lanes in which that is subnormal or near overflow.
func (z pair) length() value {
	f, length := z.re.f, z.abs()
	f.leave(length.above(f.greatest() / 4).or(length.below(4 * f.leastNormal()).and(length.above(0))))
	return length
}

func (z pair) direction() pair {
	length := z.length()
	return pair{z.re.div(length), z.im.div(length)}.unlessZero(z)
}

func (z pair) sqrt() pair {
	larger := z.length().add(z.re.abs()).mul(0.5).sqrt()
	smaller := larger.equal(0).choose(0, z.im.abs().div(larger.add(larger)))
	negative := z.re.below(0)
	return pair{negative.choose(smaller, larger), negative.choose(larger, smaller).flip(z.im)}
}

func (z pair) exp() pair {
	z.re.f.leave(z.re.above(z.re.f.nearOverflow()))
	size := exp(z.re)
	turn := angleOf(z.im.abs(), nil)
	return pair{turn.cos().mul(size), turn.sin().flip(z.im).mul(size)}.finite()
}

func (z pair) log() pair {
	return pair{inDouble(of2(func(re, im value) value { return logarithm(hypot(re, im)) }))(z.re, z.im), z.angle()}
}

// tanh is (sinh x cosh x + i sin y cos y) / (sinh^2 x + cos^2 y), in which nothing cancels.
func (z pair) tanh() pair {
	z.re.f.leave(z.re.abs().above(20))
	s := sinh(z.re)
	turn := angleOf(z.im.abs(), nil)
	sin, cos := turn.sin().flip(z.im), turn.cos()
	divisor := s.mulAdd(s, cos.square())
	return pair{s.mulAdd(s, 1).sqrt().mul(s).div(divisor), sin.mul(cos).div(divisor)}.finite()
}
