package main

import (
	"math"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// integers returns the kernels that divide integers. They work in float64, where a quotient of numbers below 2^51 never
// rounds to a whole number that it is not.
func integers() []kernel {
	var kernels []kernel
	for _, d := range []struct {
		name   string
		fn     func(x, y value) value
		signed bool
	}{
		{"divInt", truncated, true}, {"modInt", remainder(truncated), true},
		{"floorDivInt", floored, true}, {"floorModInt", remainder(floored), true},
		{"divUint", floored, false}, {"modUint", remainder(floored), false},
	} {
		kernels = append(kernels,
			ofWords(d.fn, d.signed).kernel(d.name+"32", 32, 2), ofLongWords(d.fn, d.signed).kernel(d.name+"64", 64, 2))
	}
	return kernels
}

func truncated(x, y value) value { return x.div(y).trunc() }
func floored(x, y value) value   { return x.div(y).floor() }

func remainder(quotient func(x, y value) value) func(x, y value) value {
	return func(x, y value) value { return quotient(x, y).mulFrom(y, x) }
}

// ofWords applies fn to the even and to the odd lanes of 32-bit integers.
func ofWords(fn func(x, y value) value, signed bool) function {
	const integer = 0x1p52
	return of2(func(x, y value) value {
		f, bias := x.f.formula(64), uint64(0)
		if signed {
			bias = 1 << 31
		}
		low := f.pattern(math.MaxUint32)
		number := func(word value) value {
			return word.xor(f.pattern(math.Float64bits(integer) | bias)).sub(integer + float64(bias))
		}
		even := func(v value) value { return number(f.apply(isa.And, v, low)) }
		odd := func(v value) value {
			return number(f.intern(expression{step: isa.ShiftRight, args: [3]value{v}, number: 32}))
		}
		evens := fn(even(x), even(y)).add(f.magic()).and(low)
		return x.f.apply(isa.Or, evens, fn(odd(x), odd(y)).add(f.magic()).shiftLeft(32))
	})
}

// ofLongWords applies fn to 64-bit integers, and leaves the large ones to Go.
func ofLongWords(fn func(x, y value) value, signed bool) function {
	const bits = 50
	return of2(func(x, y value) value {
		f, high := x.f, x.or(y)
		if signed {
			high = x.addInt(f.pattern(1 << bits)).or(y.addInt(f.pattern(1 << bits)))
		}
		f.leave(high.shiftRight(bits + 1).or(1).unequal(1))
		number := func(v value) value { return v.addInt(f.magic()).sub(f.magic()) }
		return fn(number(x), number(y)).add(f.magic()).subInt(f.magic())
	})
}
