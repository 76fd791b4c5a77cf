package main

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// exact returns the kernels that give the same bits as their twins: roundings, remainders, tests and a few steps of
// arithmetic.
func exact() []kernel {
	unlessZero := func(test, y value) value { return test.equal(0).choose(0, y) }
	return slices.Concat(
		unary("floor", value.floor), unary("ceil", value.ceil), unary("round", value.round),
		unary("sign", func(x value) value { return x.isNaN().choose(x, unlessZero(x, x.sign().or(1))) }),
		unary("sqrt", value.sqrt), unary("reciprocal", func(x value) value { return x.under(1) }),
		test("isFinite", func(a value) value { return a.subInt(inf) }),
		test("isNaN", func(a value) value { return a.f.value(inf).subInt(a) }),
		test("isInf", func(a value) value { return a.xor(inf).subInt(a.f.pattern(1)) }),

		binary("floorDiv", func(x, y value) value { return x.div(y).floor() }),
		binary("truncateDiv", func(x, y value) value { return x.div(y).trunc() }),
		binary("mod", mod), binary("floorMod", floorMod), binary("nextAfter", nextAfter),
		binary("divNoNaN", func(x, y value) value { return unlessZero(y, x.div(y)) }),
		binary("xdivy", func(x, y value) value { return x.equal(0).choose(x, x.div(y)) }),

		binary("reciprocalGrad", func(y, dy value) value { return unlessZero(dy, y.neg().mul(y).mul(dy)) }),
		binary("sqrtGrad", func(y, dy value) value { return unlessZero(dy, dy.mul(0.5).div(y)) }),
		binary("rsqrtGrad", func(y, dy value) value { return unlessZero(dy, dy.mul(y).mul(-0.5).mul(y.square())) }))
}

// test returns the kernels of a function whose result is the sign bit that fn gives for a magnitude.
func test(name string, fn func(a value) value) []kernel {
	return []kernel{
		{name + "32", 32, []int{1, 4}, func(_ *formula, in [][]value) []value { return []value{fn(in[0][0].abs())} }},
		{name + "64", 32, []int{1, 8}, func(f *formula, in [][]value) []value {
			wide := f.formula(64)
			of := func(x value) value { return fn(wide.apply(isa.And, x, wide.pattern(math.MaxInt64))) }
			return []value{f.apply(isa.Odds, of(in[0][0]), of(in[0][1]))}
		}},
	}
}

// mod's quotient is right or one too large, and either way the remainder is exact.
func mod(x, y value) value {
	a, b := x.abs(), y.abs()
	q := a.div(b).trunc()
	x.f.leave(q.reaches(math.Ldexp(1, x.f.fractionBits())).or(b.equal(inf)))
	r := q.mulFrom(b, a)
	return r.below(0).choose(r.add(b), r).flip(x)
}

func floorMod(x, y value) value {
	r := mod(x, y)
	return r.flip(y).below(0).choose(r.add(y), r)
}

// nextAfter moves the bits of x by one.
func nextAfter(x, y value) value {
	one := x.f.pattern(1)
	z := y.flip(x).above(x.abs()).choose(x.addInt(one), x.subInt(one))
	z = x.equal(y).choose(y, x.equal(0).choose(y.sign().or(one), z))
	return x.isNaN().or(y.isNaN()).choose(nan, z)
}
