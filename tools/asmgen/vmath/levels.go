package main

import (
	"slices"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// levels returns the kernels of quantization. Each is made with parameters for all lanes, and with some for each.
func levels() []kernel {
	both := func(name string, operands int, fn func(p func(int) value, in ...value) value) []kernel {
		return slices.Concat(
			function(func(in ...value) value { return fn(in[0].f.parameter, in...) }).floats(name, operands),
			function(func(in ...value) value { return fn(in[0].f.column, in...) }).floats(name+"Varying", operands))
	}
	rounding := func(name string, by func(x value, y operand) value, round func(value) value) []kernel {
		return both(name, 1, func(p func(int) value, in ...value) value {
			x := in[0].upTo(p(0)).choose(p(0), in[0].atMost(p(1)))
			return round(by(x.sub(p(2)), p(3)).sub(p(4))).sub(p(5)).atMost(p(7)).atLeast(p(6)).mul(p(8))
		})
	}
	up := func(x value) value { return x.add(0.5).floor() }
	away := func(x value) value { return x.add(x.sign().or(0.5 - x.f.either(0x1p-25, 0x1p-54))).trunc() }
	return slices.Concat(
		rounding("levelUp", value.mul, up), rounding("levelEven", value.mul, value.round),
		narrow(rounding("levelAway", value.mul, away)), narrow(rounding("levelUpDividing", value.div, up)),
		narrow(both("restore", 1, func(p func(int) value, in ...value) value {
			return in[0].add(p(0)).mul(p(1)).add(p(2))
		})),
		narrow(both("restoreInt", 1, func(p func(int) value, in ...value) value {
			return in[0].f.apply(isa.IntToFloat, in[0].subInt(p(0))).mul(p(1))
		})),
		both("within", 2, func(p func(int) value, in ...value) value {
			return in[1].reaches(p(0)).and(in[1].upTo(p(1))).choose(in[0], 0)
		}))
}

// narrow returns those of some kernels that are for float32.
func narrow(kernels []kernel) []kernel {
	return slices.DeleteFunc(kernels, func(k kernel) bool { return k.bits != 32 })
}
