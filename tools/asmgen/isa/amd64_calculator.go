package isa

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
	"github.com/mmcloughlin/avo/x86"
)

func (f form) emit(dst Operand, in ...reg.Register) { build.Instruction(f.of(dst, operands(in)...)) }

// calculate is what both machines share. extract and insert move the upper half of a vector.
func (x amd64) calculate(m Machine, extract, insert form, op Op, dst reg.Register, in []reg.Register) bool {
	switch half := x.bytes / 2; op {
	case MulAdd, NegMulAdd:
		factor := slices.Index(in[:2], dst)
		if factor < 0 {
			return false
		}
		forms := map[Op]bySize{MulAdd: multiplyAdds, NegMulAdd: {2: x86.VFNMADD213PS, x86.VFNMADD213PD}}
		forms[op].at(x.t).emit(dst, in[1-factor], in[2])
	case WidenHigh:
		form(x86.VCVTPS2PD).emit(dst, low(x.result(half, extract.with(1), in[0]), half))
	case Narrow:
		high := m.as(Float64).convert(Float32, in[1].(Vec))
		m.Move(dst, m.as(Float64).convert(Float32, in[0].(Vec)))
		insert.with(1).emit(dst, dst, low(high, half))
	default:
		return false
	}
	return true
}

func (x avx2) calculate(op Op, dst reg.Register, in []reg.Register) bool {
	swapMiddle := func(dst, src Operand) { build.VPERMPD(Imm(0xd8), src, dst) } // of the four quarters
	switch op {
	case Evens, Odds:
		forms := map[Op]bySize{
			Evens: {2: form(x86.VSHUFPS).with(0x88), x86.VUNPCKLPD}, Odds: {2: form(x86.VSHUFPS).with(0xdd), x86.VUNPCKHPD},
		}
		forms[op].at(x.t).emit(dst, in...)
		swapMiddle(dst, dst)
	case InterleaveLow, InterleaveHigh:
		second := x.Vec()
		swapMiddle(second, in[1])
		swapMiddle(dst, in[0])
		x.Apply(ZipLow+op-InterleaveLow, dst, dst, second)
	default:
		return x.amd64.calculate(x, fixed3(x86.VEXTRACTF128), fixed4(x86.VINSERTF128), op, dst, in)
	}
	return true
}

func (avx512) truth() reg.Register { return build.K() }

var avx512Calculations = map[Op]bySize{
	Scale: {2: x86.VSCALEFPS, x86.VSCALEFPD}, Exponent: {2: x86.VGETEXPPS, x86.VGETEXPPD},
	Mantissa:  {2: form(x86.VGETMANTPS).with(0x0f), form(x86.VGETMANTPD).with(0x0f)},
	NearRsqrt: {2: x86.VRSQRT14PS, x86.VRSQRT14PD},
	Both:      {2: fixed3(x86.KANDW), fixed3(x86.KANDW)}, Either: {2: fixed3(x86.KORW), fixed3(x86.KORW)},
}

func (x avx512) calculate(op Op, dst reg.Register, in []reg.Register) bool {
	switch f := avx512Calculations[op].at(x.t); {
	case f != nil:
		f.emit(dst, in...)
	case op.GivesTruth():
		x.instruction(op).emit(dst, in...)
	case op == Choose:
		bySize{2: x86.VBLENDMPS, x86.VBLENDMPD}.at(x.t).emit(dst, in[0], in[2], in[1])
	case op == Xor3:
		first := max(0, slices.Index(in, dst))
		if in[first] != dst {
			x.MoveAligned(dst, in[first])
		}
		form(x86.VPTERNLOGD).with(0x96).emit(dst, slices.Delete(slices.Clone(in), first, first+1)...)
	case op >= Evens && op <= InterleaveHigh:
		picked := x.Vec()
		x.MoveAligned(picked, in[2])
		form(x86.VPERMI2PS).emit(picked, in[0], in[1])
		x.MoveAligned(dst, picked)
	default:
		return x.amd64.calculate(x, x86.VEXTRACTF64X4, x86.VINSERTF64X4, op, dst, in)
	}
	return true
}

// order returns the indices of the words that a shuffle takes from its two sources.
func (x avx512) order(op Op) Mem {
	words := x.t.Size() / 4
	lanes := avx512Lanes / words
	return x.symbol(fmt.Sprintf("order%d%s", op-Evens, x.t), func() {
		for word := range avx512Lanes {
			i := word / words
			from := map[Op]int{
				Evens: 2 * i, Odds: 2*i + 1, InterleaveLow: i/2 + i%2*lanes, InterleaveHigh: (lanes+i)/2 + i%2*lanes,
			}[op]
			build.DATA(4*word, operand.U32(from*words+word%words))
		}
	})
}
