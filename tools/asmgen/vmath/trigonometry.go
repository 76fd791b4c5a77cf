package main

import (
	"math"
	"slices"
)

func trigonometry() []kernel {
	return slices.Concat(
		unary("sin", sin), unary("cos", cos), unary("tan", tan),
		unary("asin", asin), unary("acos", acos), unary("atan", atan), binary("atan2", atan2))
}

// An angle is a number of quarter turns, in the low bits, and a rest of up to about an eighth of a turn.
type angle struct{ quarters, rest value }

// newAngle returns the angle a + offset, where a is not negative, and the offset is small or nil.
func newAngle(a, offset value) angle {
	const (
		narrowHigh, narrowMiddle = 0x1.921fb6p0, -0x1.777a5cp-25
		wideHigh, wideMiddle     = 0x1.921fb54442d18p0, 0x1.1a62633145c07p-54
	)
	f, whole := a.f, a
	if offset != nil {
		whole = a.add(offset)
	}
	quarters := whole.mulAdd(2/math.Pi, f.magic())
	n := quarters.sub(f.magic())
	rest := n.mulFrom(f.either(narrowMiddle, wideMiddle), n.mulFrom(f.either(narrowHigh, wideHigh), a))
	if f.precision != medium {
		rest = n.mulFrom(f.either(math.Pi/2-narrowHigh-narrowMiddle, math.Pi/2-wideHigh-wideMiddle), rest)
	}
	if offset != nil {
		rest = rest.add(offset)
	}
	return angle{quarters, rest}
}

// angleOf is newAngle for a number that may be too large for it.
func angleOf(a, offset value) angle {
	a.f.leave(a.above(a.f.either(1e5, 1e13)))
	return newAngle(a, offset)
}

// ofRest returns the sine and the cosine of the rest.
func (a angle) ofRest() (sin, cos value) {
	z := a.rest.square()
	return a.rest.odd("sin"), z.fitted("cos").mulAdd(z, 1)
}

// bit moves a bit of the quarters to the sign.
func (a angle) bit(i int) value { return a.quarters.shiftLeft(a.quarters.bits - 1 - i) }

// isOdd holds for an odd number of quarters.
func (a angle) isOdd() value { return a.bit(0).or(1).below(0) }

func (a angle) sin() value {
	sin, cos := a.ofRest()
	return a.isOdd().choose(cos, sin).flip(a.bit(1))
}

func (a angle) cos() value {
	sin, cos := a.ofRest()
	return a.isOdd().choose(sin, cos).flip(a.bit(1).xor(a.bit(0)))
}

func sin(x value) value { return angleOf(x.abs(), nil).sin().flip(x) }
func cos(x value) value { return angleOf(x.abs(), nil).cos() }

func tan(x value) value {
	a := angleOf(x.abs(), nil)
	sin, cos := a.ofRest()
	return a.isOdd().choose(cos, sin).div(a.isOdd().choose(sin, cos)).flip(x.xor(a.bit(0)))
}

// arcsine returns the arcsine of |x| where that is at most a half, and elsewhere half its arccosine.
func arcsine(x value) (y, large value) {
	a := x.abs()
	large = a.above(0.5)
	z := large.choose(a.mulFrom(0.5, 0.5), a.square())
	s := large.choose(z.sqrt(), a)
	return z.fitted("asin").mulAdd(z.mul(s), s), large
}

func asin(x value) value {
	y, large := arcsine(x)
	return large.choose(y.mulFrom(2, math.Pi/2), y).flip(x)
}

func acos(x value) value {
	y, large := arcsine(x)
	y = y.flip(x)
	return large.choose(y.mulAdd(2, x.below(0).choose(math.Pi, 0)), y.from(math.Pi/2))
}

func atan(x value) value {
	a := x.abs()
	steep := a.above(1)
	y := steep.choose(a.under(1), a).odd("atan")
	return steep.choose(y.from(math.Pi/2), y).flip(x)
}

func atan2(y, x value) value {
	rise, run := y.abs(), x.abs()
	steep := rise.above(run)
	less, more := steep.choose(run, rise), steep.choose(rise, run)
	x.f.leave(less.equal(inf))
	z := more.equal(0).choose(less, less.div(more)).odd("atan")
	z = steep.choose(z.from(math.Pi/2), z)
	return x.signed().choose(z.from(math.Pi), z).flip(y)
}
