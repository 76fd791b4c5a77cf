package isa

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
	"github.com/mmcloughlin/avo/x86"
)

const avx512Lanes, avx512Bytes = 16, 64

// avx512 is x86-64 with AVX-512 F, CD, BW, DQ and VL, and BMI2. Only tails stay in mask registers: a comparison's
// result goes on to a vector, as on the other machines.
type avx512 struct{ amd64 }

func newAVX512() avx512 { return avx512{newAMD64(avx512Bytes)} }

// A splat is one word of memory that an instruction reads into every lane. The linker aligns data to 32 bytes at most,
// so a whole vector might straddle two cache lines.
type splat struct {
	Mem
	size int // 4 or 8
}

func (x avx512) Bits(b uint32) Operand {
	return splat{x.symbol(fmt.Sprintf("word%08x", b), func() { build.DATA(0, operand.U32(b)) }), 4}
}

func (x avx512) Pattern(b uint64) Operand {
	if x.t.Size() < 8 {
		return x.Bits(uint32(x.t.repeated(b) & math.MaxUint32))
	}
	return splat{x.symbol(fmt.Sprintf("word%016x", b), func() { build.DATA(0, operand.U64(b)) }), 8}
}

func (x avx512) as(t Type) Machine {
	x.t = t
	return x
}

func (avx512) Vec() Vec { return build.ZMM() }

func (avx512) Move(dst, src Operand) {
	if s, ok := src.(splat); ok {
		build.Instruction(broadcasts[log2(s.size)].of(dst, s.Mem))
	} else {
		build.VMOVUPS(src, dst)
	}
}

// emit emits an instruction whose last source may be a splat.
func (x avx512) emit(f form, dst Operand, sources ...Operand) {
	last := len(sources) - 1
	s, broadcast := sources[last].(splat)
	if broadcast && s.size != x.t.Size() {
		sources, broadcast = inRegisters(x, sources), false
	} else if broadcast {
		sources = append(sources[:last:last], s.Mem)
	}
	instruction := f.of(dst, sources...)
	if broadcast {
		instruction.Suffixes = []string{"BCST"}
	}
	build.Instruction(instruction)
}

var (
	signedComparisons   = bySize{x86.VPCMPB, x86.VPCMPW, x86.VPCMPD, x86.VPCMPQ}
	unsignedComparisons = bySize{x86.VPCMPUB, x86.VPCMPUW, x86.VPCMPUD, x86.VPCMPUQ}
	integerPredicates   = map[Op]Imm{IsEqual: 0, IsLess: 1, IsAtMost: 2, IsNotEqual: 4, IsAtLeast: 5, IsGreater: 6}

	masksToLanes = bySize{fixed2(x86.VPMOVM2B), fixed2(x86.VPMOVM2W), fixed2(x86.VPMOVM2D), fixed2(x86.VPMOVM2Q)}
	lanesToMasks = bySize{fixed2(x86.VPMOVB2M), fixed2(x86.VPMOVW2M), fixed2(x86.VPMOVD2M), fixed2(x86.VPMOVQ2M)}
	maskedMoves  = bySize{x86.VMOVDQU8, x86.VMOVDQU16, x86.VMOVUPS, x86.VMOVUPD}

	// truncations are by the size of the narrower type, and then of the wider.
	truncations = [...]bySize{{1: x86.VPMOVWB, x86.VPMOVDB, x86.VPMOVQB}, {2: x86.VPMOVDW, x86.VPMOVQW}, {3: x86.VPMOVQD}}

	avx512Conversions = map[[2]Type]form{
		{Uint32, Float32}: x86.VCVTUDQ2PS, {Int64, Float32}: x86.VCVTQQ2PS, {Uint64, Float32}: x86.VCVTUQQ2PS,
		{Uint32, Float64}: x86.VCVTUDQ2PD, {Int64, Float64}: x86.VCVTQQ2PD, {Uint64, Float64}: x86.VCVTUQQ2PD,
		{Float32, Uint32}: x86.VCVTTPS2UDQ, {Float32, Int64}: x86.VCVTTPS2QQ, {Float32, Uint64}: x86.VCVTTPS2UQQ,
		{Float64, Uint32}: x86.VCVTTPD2UDQ, {Float64, Int64}: x86.VCVTTPD2QQ, {Float64, Uint64}: x86.VCVTTPD2UQQ,
		{Float64, Int32}: x86.VCVTTPD2DQ, {Float64, Float32}: x86.VCVTPD2PS,
	}
)

// instruction returns the form of op, or nil.
func (x avx512) instruction(op Op) form {
	predicate, compares := predicates[op]
	integerPredicate, comparesIntegers := integerPredicates[op]
	rounding, rounds := roundings[op]
	switch {
	case op == AndNot:
		return andNot
	case x.t.IsHalf():
	case x.t.IsFloat() && compares:
		return floatComparisons.at(x.t).with(predicate)
	case x.t.IsFloat() && rounds:
		return bySize{2: x86.VRNDSCALEPS, x86.VRNDSCALEPD}.at(x.t).with(rounding)
	case x.t.IsUnsigned() && comparesIntegers:
		return unsignedComparisons.at(x.t).with(integerPredicate)
	case comparesIntegers:
		return signedComparisons.at(x.t).with(integerPredicate)
	}
	return x.form(op)
}

func (x avx512) has(op Op) bool  { return x.instruction(op) != nil }
func (x avx512) shifts(int) bool { return x.t.Size() > 1 }

func (x avx512) Apply(op Op, dst Operand, sources ...Operand) {
	if op == AndNot {
		sources = inRegisters(x, sources)
	}
	if _, compares := predicates[op]; compares {
		holds := build.K()
		x.emit(x.instruction(op), holds, sources...)
		build.Instruction(masksToLanes.at(x.t).of(dst, holds))
	} else {
		x.emit(x.instruction(op), dst, sources...)
	}
}

func (x avx512) resize(to Type, v Vec) Vec {
	if to.Size() > x.t.Size() {
		return x.extend(to, v)
	}
	return x.change(truncations[log2(to.Size())].at(x.t), to, v)
}

func (x avx512) convert(to Type, v Vec) Vec {
	f := conversions[[2]Type{x.t, to}]
	if f == nil {
		f = avx512Conversions[[2]Type{x.t, to}]
	}
	return x.change(f, to, v)
}

// Negative has nothing to do, since blends look only at sign bits.
func (avx512) Negative(v Operand) Operand { return v }

// signs returns a new mask register with the sign bit of each lane of v.
func (x avx512) signs(v Operand) reg.OpmaskVirtual {
	k := build.K()
	build.Instruction(lanesToMasks.at(x.t).of(k, v))
	return k
}

func (x avx512) JumpUnlessAny(mask Vec, label string) {
	k := x.signs(mask)
	build.KORTESTQ(k, k)
	x.Jump(Equal, label)
}

func (x avx512) MulAdd(a, b, c Operand) Operand {
	x.emit(multiplyAdds.at(x.t), a, b, c)
	return a
}

func (x avx512) Blend(dst, mask, yes, no Operand) {
	selected, f := x.signs(mask), bySize{x86.VPBLENDMB, x86.VPBLENDMW, x86.VBLENDMPS, x86.VBLENDMPD}.at(x.t)
	blend := func(o ...Operand) (*ir.Instruction, error) { return f(o[0], o[1], selected, o[2]) }
	x.emit(blend, dst, no, yes)
}

func (avx512) Swap(v Operand, distance int) Vec {
	out := build.ZMM()
	if selector, ok := swapsWithinQuads[distance]; ok {
		build.VPERMILPS(selector, v, out)
	} else {
		build.VSHUFF32X4(swapsWithinQuads[distance/4], v, v, out) // which selects quads as that does lanes
	}
	return out
}

func (avx512) LoadQuads(src ...Mem) Vec {
	v := build.ZMM()
	build.VBROADCASTF32X4(src[0], v)
	for i := 1; i < len(src); i++ {
		build.VINSERTF32X4(Imm(i), src[i], v, v)
	}
	return v
}

func (x avx512) TailMask(n Int) Mask {
	m := Mask{bits: build.K()}
	if x.t.Size() < 4 {
		bits := build.GP64()
		build.MOVQ(operand.I32(-1), bits)
		build.BZHIQ(n, bits, bits)
		build.KMOVQ(bits, m.bits)
		return m
	}
	bits := build.GP32()
	build.MOVL(operand.I32(-1), bits)
	build.BZHIL(n.(reg.GP).As32(), bits, bits)
	build.KMOVW(bits, m.bits)
	return m
}

func (x avx512) ByteMask(bytes Int) Mask {
	if size := x.t.Size(); size > 1 {
		build.SHRQ(Imm(log2(size)), bytes)
	}
	return x.TailMask(bytes)
}

func (x avx512) Selected(m Mask) Vec { return x.result(avx512Bytes, masksToLanes.at(x.t), m.bits) }

func (x avx512) LoadTail(src Mem, m Mask) Vec {
	v := build.ZMM()
	loads := [...]func(src, mask, dst Operand){build.VMOVDQU8_Z, build.VMOVDQU16_Z, build.VMOVUPS_Z, build.VMOVUPD_Z}
	loads[log2(x.t.Size())](src, m.bits, v)
	return v
}

func (x avx512) StoreTail(dst Mem, v Vec, m Mask) {
	build.Instruction(maskedMoves.at(x.t).of(dst, m.bits, v))
}

func (avx512) StoreBools(dst Mem, v Operand) {
	bits := build.ZMM()
	build.VPSRLD(Imm(31), v, bits)
	build.VPMOVDB(bits, dst)
}
