package isa

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"
)

// Scanner is a [Machine] that can visit the float32 lanes that are not zero, one after the other.
type Scanner interface {
	// MarkNonzero sets a bit of marks, from bit first on, for each lane of src that differs from zeros, as a NaN does.
	MarkNonzero(marks Int, src Mem, zeros Vec, first int)
	// LowestBit returns a new register with the number of the lowest bit that is set.
	LowestBit(marks Int) Int
	// ClearLowestBit clears that bit, and jumps unless that leaves zero.
	ClearLowestBit(marks Int, label string)
}

const differs = Imm(0x04)

func (x avx2) MarkNonzero(marks Int, src Mem, zeros Vec, first int) {
	lanes, bits := build.YMM(), build.GP64()
	build.VCMPPS(differs, src, zeros, lanes)
	build.VMOVMSKPS(lanes, bits.As32())
	x.mark(marks, bits, first)
}

func (x avx512) MarkNonzero(marks Int, src Mem, zeros Vec, first int) {
	lanes, bits := build.K(), build.GP64()
	build.VCMPPS(differs, src, zeros, lanes)
	build.KMOVW(lanes, bits.As32())
	x.mark(marks, bits, first)
}

func (amd64) mark(marks Int, bits reg.GPVirtual, first int) {
	if first > 0 {
		build.SHLQ(Imm(first), bits)
	}
	build.ORQ(bits, marks)
}

// LowestBit needs no BMI1, since without that the same bytes are a BSF.
func (amd64) LowestBit(marks Int) Int {
	bit := build.GP64()
	build.TZCNTQ(marks, bit)
	return bit
}

func (x amd64) ClearLowestBit(marks Int, label string) {
	below := build.GP64()
	build.LEAQ(Mem{Base: marks, Disp: -1}, below)
	build.ANDQ(below, marks)
	x.Jump(NotEqual, label)
}
