package main

import (
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// A value is a bundle of vectors that go through the same computation. Each operation is emitted for the whole bundle
// before the next, so that independent instructions are neighbours and hide each other's latency. A value of one
// vector, such as a constant, combines with a bundle of any size.
type value []operand.Op

func (v value) at(i int) operand.Op { return v[i%len(v)] }

// gen emits code for one instruction set. Its operations return fresh registers, unless their name ends in Into.
type gen struct{ *isa.ISA }

// Predicates of VCMPPS.
const (
	equal      = operand.U8(0x00)
	unordered  = operand.U8(0x03)
	less       = operand.U8(0x11)
	lessEqual  = operand.U8(0x12)
	ordered    = operand.U8(0x07)
	notLess    = operand.U8(0x15) // true for NaN
	notAtLeast = operand.U8(0x19) // true for NaN
	greater    = operand.U8(0x1e)
)

const (
	signBit   = 1 << 31
	minNormal = 0x1p-126
)

var inf = float32(math.Inf(1))

func (g gen) constant(f float32) value { return value{g.Const(f)} }
func (g gen) bits(b uint32) value      { return value{g.Bits(b)} }

// each returns a bundle of n fresh registers, each set by emit.
func (g gen) each(n int, emit func(i int, out reg.VecVirtual)) value {
	v := make(value, n)
	for i := range v {
		out := g.Vec()
		emit(i, out)
		v[i] = out
	}
	return v
}

// copies returns n fresh registers that hold v.
func (g gen) copies(n int, v value) value {
	return g.each(n, func(i int, out reg.VecVirtual) { build.VMOVUPS(v.at(i), out) })
}

// loaded returns v in registers.
func (g gen) loaded(v value) value {
	if operand.IsMem(v[0]) {
		return g.copies(len(v), v)
	}
	return v
}

// shared returns v for use by a bundle of n. A constant is loaded once rather than by each instruction, since the
// polynomials would otherwise be bound by loads.
func (g gen) shared(n int, v value) value {
	if len(v) < n {
		return g.loaded(v)
	}
	return v
}

// An instruction takes its operands in Go's order: last source first, destination last.
type instruction func(...operand.Op)

func (g gen) op(f instruction, a, b value) value {
	a, b = g.loaded(a), g.shared(len(a), b)
	return g.each(max(len(a), len(b)), func(i int, out reg.VecVirtual) { f(b.at(i), a.at(i), out) })
}

func (g gen) add(a, b value) value { return g.op(build.VADDPS, a, b) }
func (g gen) sub(a, b value) value { return g.op(build.VSUBPS, a, b) }
func (g gen) mul(a, b value) value { return g.op(build.VMULPS, a, b) }
func (g gen) div(a, b value) value { return g.op(build.VDIVPS, a, b) }
func (g gen) and(a, b value) value { return g.op(build.VANDPS, a, b) }
func (g gen) or(a, b value) value  { return g.op(build.VORPS, a, b) }
func (g gen) xor(a, b value) value { return g.op(build.VXORPS, a, b) }

// max and min return b where either operand is NaN.
func (g gen) max(a, b value) value { return g.op(build.VMAXPS, a, b) }
func (g gen) min(a, b value) value { return g.op(build.VMINPS, a, b) }

// maximum and minimum return NaN where either operand is NaN.
func (g gen) maximum(a, b value) value { return g.keepingNaN(g.max, a, b) }
func (g gen) minimum(a, b value) value { return g.keepingNaN(g.min, a, b) }

func (g gen) keepingNaN(f func(a, b value) value, a, b value) value {
	a = g.loaded(a)
	return g.or(f(a, b), g.compare(a, unordered, a))
}

// clamp keeps a NaN in x.
func (g gen) clamp(x, lo, hi value) value { return g.min(hi, g.max(lo, x)) }

func (g gen) neg(x value) value { return g.xor(x, g.bits(signBit)) }
func (g gen) abs(x value) value { return g.and(x, g.bits(signBit-1)) }

func (g gen) square(x value) value {
	x = g.loaded(x)
	return g.mul(x, x)
}

func (g gen) sqrt(x value) value {
	return g.each(len(x), func(i int, out reg.VecVirtual) { build.VSQRTPS(x[i], out) })
}

// compare returns all ones in the lanes where the predicate holds of a and b.
func (g gen) compare(a value, predicate operand.U8, b value) value {
	return g.op(func(o ...operand.Op) { build.VCMPPS(predicate, o[0], o[1], o[2]) }, a, b)
}

// choose returns yes in the lanes where the sign bit of mask is set, and no elsewhere.
func (g gen) choose(mask, yes, no value) value {
	no = g.loaded(no)
	return g.each(len(mask), func(i int, out reg.VecVirtual) { build.VBLENDVPS(mask[i], yes.at(i), no.at(i), out) })
}

// shift applies an integer shift instruction.
func (g gen) shift(f instruction, x value, by uint8) value {
	return g.each(len(x), func(i int, out reg.VecVirtual) { f(operand.U8(by), x[i], out) })
}

// into emits f with acc as its destination.
func (g gen) into(f instruction, acc, a, b value) value {
	a, b = g.loaded(a), g.shared(len(acc), b)
	for i := range acc {
		f(b.at(i), a.at(i), acc[i])
	}
	return acc
}

// fmaInto sets a to a*b+c.
func (g gen) fmaInto(a, b, c value) value { return g.into(build.VFMADD213PS, a, b, c) }

// accumulateInto adds a*b to acc.
func (g gen) accumulateInto(acc, a, b value) value {
	return g.into(build.VFMADD231PS, acc, a, b)
}

// polynomial returns c[0] + c[1]*x + c[2]*x*x + ...
func (g gen) polynomial(x value, c ...float32) value {
	p := g.copies(len(x), g.constant(c[len(c)-1]))
	for i := len(c) - 2; i >= 0; i-- {
		g.fmaInto(p, x, g.constant(c[i]))
	}
	return p
}

// fold combines all lanes of all vectors of v with f, and returns the result in every lane.
func (g gen) fold(f instruction, v value) value {
	for len(v) > 1 {
		v = g.op(f, v[:len(v)/2], v[len(v)/2:])
	}
	for distance := g.Lanes / 2; distance > 0; distance /= 2 {
		v = g.op(f, v, value{g.Swap(v[0], distance)})
	}
	return v
}
