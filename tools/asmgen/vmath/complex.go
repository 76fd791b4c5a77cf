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

func ofComplex(name string, fn func(z pair) pair) []kernel {
	return ofParts(name, []int{2, 2}, func(in [][]value) []value { return fn(unzip(in[0])).zip() })
}

func ofComplexes(name string, fn func(z, w pair) pair) []kernel {
	return ofParts(name, []int{2, 2, 2}, func(in [][]value) []value { return fn(unzip(in[0]), unzip(in[1])).zip() })
}

// complexes returns the kernels of complex arithmetic.
func complexes() []kernel {
	measure := func(name string, fn func(z pair) value) []kernel {
		return ofParts(name, []int{1, 2}, func(in [][]value) []value {
			y := fn(unzip(in[0]))
			return []value{y.f.marked(y)}
		})
	}
	slope := func(name string, fn func(y, dy pair) pair) []kernel {
		return ofComplexes(name, func(y, dy pair) pair { return fn(y.conj(), dy).unlessZero(dy) })
	}
	return slices.Concat(
		ofParts("join", []int{2, 1, 1}, func(in [][]value) []value { return pair{in[0][0], in[1][0]}.zip() }),
		measure("real", func(z pair) value { return z.re }), measure("imag", func(z pair) value { return z.im }),
		measure("abs", pair.abs), measure("angle", pair.angle),
		ofComplex("conj", pair.conj), ofComplex("reciprocal", pair.reciprocal), ofComplex("sign", pair.direction),
		ofComplexes("mul", pair.mul), ofComplexes("div", pair.div),
		ofComplexes("mulNoNaN", func(z, w pair) pair { return z.mul(w).unlessZero(w) }),
		ofComplexes("squaredDifference", func(z, w pair) pair {
			d := pair{z.re.sub(w.re), z.im.sub(w.im)}
			return d.conj().mul(d)
		}),
		ofComplexes("divNoNaN", func(z, w pair) pair { return z.quotient(w).unlessZero(w).finite() }),
		ofComplexes("xdivy", func(z, w pair) pair { return z.isZero().choosePair(z, z.quotient(w)).finite() }),

		ofComplexes("tanhGrad", func(y, dy pair) pair { return y.mul(y).fromOne().mul(dy) }),
		ofComplexes("sigmoidGrad", func(y, dy pair) pair { return y.mul(dy).mul(y.fromOne()) }),
		slope("reciprocalGrad", func(y, dy pair) pair { return y.neg().mul(y).mul(dy) }),
		slope("rsqrtGrad", func(y, dy pair) pair { return y.constant(-0.5).mul(dy.mul(y)).mul(y.mul(y)) }),
		ofComplexes("sqrtGrad", func(y, dy pair) pair {
			return y.constant(0.5).mul(dy).quotient(y.conj()).unlessZero(dy).finite()
		}))
}

// partsInDouble is inDouble for a function of complex numbers.
func partsInDouble(fn func(z, w pair) pair) func(z, w pair) pair {
	return func(z, w pair) pair {
		parts := severalInDouble(func(in []value) []value {
			y := fn(pair{in[0], in[1]}, pair{in[2], in[3]})
			return []value{y.re, y.im}
		}, z.re, z.im, w.re, w.im)
		return pair{parts[0], parts[1]}
	}
}

// constant returns a real number in lanes like those of z.
func (z pair) constant(x float64) pair { return pair{z.re.f.value(x), z.re.f.value(0)} }

func (z pair) neg() pair           { return pair{z.re.neg(), z.im.neg()} }
func (z pair) conj() pair          { return pair{z.re, z.im.neg()} }
func (z pair) plus(x float64) pair { return pair{z.re.add(x), z.im} }
func (z pair) fromOne() pair       { return pair{z.re.from(1), z.im.from(0)} }
func (z pair) isZero() value       { return z.re.equal(0).and(z.im.equal(0)) }

func (x value) choosePair(yes, no pair) pair {
	return pair{x.choose(yes.re, no.re), x.choose(yes.im, no.im)}
}

func (z pair) unlessZero(w pair) pair { return w.isZero().choosePair(z.constant(0), z) }

// finite returns z, and leaves to Go the lanes in which a part is not finite.
func (z pair) finite() pair {
	z.re.f.leave(z.re.abs().add(z.im.abs()).notBelow(inf))
	return z
}

// mul rounds each product, so that a number times its conjugate is real.
func (z pair) mul(w pair) pair {
	return pair{z.re.mul(w.re).sub(z.im.mul(w.im)), z.re.mul(w.im).add(z.im.mul(w.re))}
}

// quotient works in float64. There complex64 has range to spare, and complex128 is scaled by Smith's method.
func (z pair) quotient(w pair) pair {
	return partsInDouble(func(z, w pair) pair {
		if w.re.f.precision == medium {
			inverse := w.re.mulAdd(w.re, w.im.square()).under(1)
			return pair{z.re.mulAdd(w.re, z.im.mul(w.im)).mul(inverse), z.re.mulFrom(w.im, z.im.mul(w.re)).mul(inverse)}
		}
		steep := w.im.abs().above(w.re.abs())
		ratio := steep.choose(w.re, w.im).div(steep.choose(w.im, w.re))
		p, q := steep.choose(ratio, 1), steep.choose(1, ratio)
		divisor := w.re.mul(p).add(w.im.mul(q))
		return pair{z.re.mul(p).add(z.im.mul(q)).div(divisor), z.im.mul(p).sub(z.re.mul(q)).div(divisor)}
	})(z, w)
}

func (z pair) div(w pair) pair  { return z.quotient(w).finite() }
func (z pair) reciprocal() pair { return z.constant(1).div(z) }

// squares returns the sum of two, and leaves to Go the lanes in which they overflow or underflow.
func squares(re, im value) value {
	total := re.mulAdd(re, im.square())
	if total.f.leave(total.notBelow(inf)); total.f.precision != medium {
		total.f.leave(total.below(1e-290).and(re.abs().add(im.abs()).above(0)))
	}
	return total
}

func (z pair) abs() value {
	return inDouble(of2(func(re, im value) value { return squares(re, im).sqrt() }))(z.re, z.im)
}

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
