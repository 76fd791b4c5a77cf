package isa

import (
	"slices"

	"github.com/mmcloughlin/avo/reg"
)

// More operations, which only [ISA.Calculate] has. Their sources are a, b and c.
const (
	MulAdd    Op = 1<<8 + iota // a*b + c, rounded once
	NegMulAdd                  // c - a*b, rounded once
	Choose                     // b where the truth a holds, and c elsewhere
	Both                       // of two truths
	Either

	WidenLow // the first half of the float32 lanes of a
	WidenHigh
	Narrow // the float64 lanes of a, and then those of b
	Evens  // the even lanes of a, and then those of b
	Odds
	InterleaveLow // the lanes of the first halves of a and b, by turns
	InterleaveHigh

	// These are optional.
	Xor3
	Scale     // a * 2^b
	Exponent  // the floor of the binary logarithm of |a|
	Mantissa  // a scaled by a power of two to [0.75, 1.5); 1 for zero and infinity, and NaN below zero
	NearRsqrt // to 14 bits
)

// GivesTruth reports whether the destination of [ISA.Calculate] is a register from [ISA.Truth].
func (op Op) GivesTruth() bool {
	_, compares := predicates[op]
	return compares || op == Both || op == Either
}

// A calculator emits an operation if Apply would not do as well, and reports whether it has.
type calculator interface {
	calculate(op Op, dst reg.Register, in []reg.Register) bool
}

// CanCalculate reports whether the machine has an optional operation.
func (a *ISA) CanCalculate(op Op) bool { return op < Xor3 || a.TruthRegisters() > 0 }

// Order returns the constant that a shuffle takes as its third source, or nil if it takes none.
func (a *ISA) Order(op Op) Operand {
	if x, ok := a.Machine.(avx512); ok && op >= Evens && op <= InterleaveHigh {
		return x.order(op)
	}
	return nil
}

// TruthRegisters returns the number of registers for the results of comparisons, or 0 if those are vectors.
func (a *ISA) TruthRegisters() int {
	if _, ok := a.Machine.(Masker); ok {
		return 7
	}
	return 0
}

// Truth returns a new register for the result of a comparison.
func (a *ISA) Truth() reg.Register {
	if x, ok := a.Machine.(avx512); ok {
		return x.truth()
	}
	return a.Vec()
}

// Calculate is Apply for long formulas whose registers the caller allocates. The destination may be any of the sources,
// and at most two more vector registers are taken.
func (a *ISA) Calculate(op Op, dst reg.Register, in ...reg.Register) {
	switch {
	case a.Machine.(calculator).calculate(op, dst, in):
	case op == Both:
		a.Apply(And, dst, operands(in)...)
	case op == Either:
		a.Apply(Or, dst, operands(in)...)
	case op == Choose:
		a.Blend(dst, in[0], in[1], in[2])
	case op == WidenLow:
		a.Move(dst, a.As(Float32).Convert(Float64, in[0].(Vec)))
	case op == MulAdd || op == NegMulAdd:
		sum := dst
		if slices.Contains(in[:2], dst) {
			sum = a.Vec()
		}
		a.copyUnlessSame(sum, in[2])
		a.Apply(map[Op]Op{MulAdd: Accumulate, NegMulAdd: Deduct}[op], sum, in[0], in[1])
		a.copyUnlessSame(dst, sum)
	case op == MulHalves:
		a.As(Uint64).Apply(op, dst, operands(in)...)
	default:
		a.Apply(op, dst, operands(in)...)
	}
}

func (a *ISA) copyUnlessSame(dst, src reg.Register) {
	if dst != src {
		a.MoveAligned(dst, src)
	}
}

func operands(in []reg.Register) []Operand {
	all := make([]Operand, len(in))
	for i, r := range in {
		all[i] = r
	}
	return all
}
