package isa

import (
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
	"github.com/mmcloughlin/avo/x86"
)

const avx512Lanes, avx512Bytes = 16, 64

// avx512 is x86-64 with AVX-512 F and DQ, and BMI2. Only tails stay in mask registers: a comparison's result goes on to
// a vector, as on the other machines.
type avx512 struct{ amd64 }

func newAVX512() avx512 { return avx512{amd64{avx512Bytes, map[string]Mem{}}} }

// A splat is one word of memory that an instruction reads into every lane. The linker aligns data to 32 bytes at most,
// so a whole vector might straddle two cache lines.
type splat struct{ Mem }

func (x avx512) Bits(b uint32) Operand {
	return splat{x.symbol(fmt.Sprintf("word%08x", b), func() { build.DATA(0, operand.U32(b)) })}
}

func (avx512) Vec() Vec { return build.ZMM() }

func (avx512) Move(dst, src Operand) {
	if s, ok := src.(splat); ok {
		build.VBROADCASTSS(s.Mem, dst)
	} else {
		build.VMOVUPS(src, dst)
	}
}

func (avx512) Broadcast(src Mem) Vec {
	v := build.ZMM()
	build.VBROADCASTSS(src, v)
	return v
}

// emit emits an instruction whose last source may be a splat.
func (avx512) emit(f form, dst Operand, sources ...Operand) {
	last := len(sources) - 1
	s, broadcast := sources[last].(splat)
	if broadcast {
		sources = append(sources[:last:last], s.Mem)
	}
	instruction := f.of(dst, sources...)
	if broadcast {
		instruction.Suffixes = []string{"BCST"}
	}
	build.Instruction(instruction)
}

func (x avx512) Apply(op Op, dst Operand, sources ...Operand) {
	if predicate, ok := predicates[op]; ok {
		holds := build.K()
		x.emit(comparison(predicate), holds, sources...)
		build.VPMOVM2D(holds, dst)
	} else {
		x.emit(arithmetic[op], dst, sources...)
	}
}

func (x avx512) MulAdd(a, b, c Operand) Operand {
	x.emit(x86.VFMADD213PS, a, b, c)
	return a
}

func (x avx512) Blend(dst, mask, yes, no Operand) {
	selected := build.K()
	build.VPMOVD2M(mask, selected)
	blend := func(o ...Operand) (*ir.Instruction, error) { return x86.VBLENDMPS(o[0], o[1], selected, o[2]) }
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

func (avx512) TailMask(n Int) Mask {
	bits, m := build.GP32(), Mask{bits: build.K()}
	build.MOVL(operand.I32(-1), bits)
	build.BZHIL(n.(reg.GP).As32(), bits, bits)
	build.KMOVW(bits, m.bits)
	return m
}

func (x avx512) ByteMask(bytes Int) Mask {
	build.SHRQ(Imm(2), bytes)
	return x.TailMask(bytes)
}

func (avx512) Selected(m Mask) Vec {
	v := build.ZMM()
	build.VPMOVM2D(m.bits, v)
	return v
}

func (avx512) LoadTail(src Mem, m Mask) Vec {
	v := build.ZMM()
	build.VMOVUPS_Z(src, m.bits, v)
	return v
}

func (avx512) StoreTail(dst Mem, v Vec, m Mask) { build.VMOVUPS(v, m.bits, dst) }

func (avx512) LoadBools(src Mem) Vec {
	v, holds := build.ZMM(), build.K()
	build.VPMOVZXBD(src, v)
	build.VPTESTMD(v, v, holds)
	build.VPMOVM2D(holds, v)
	return v
}

func (avx512) StoreBools(dst Mem, v Operand) {
	bits := build.ZMM()
	build.VPSRLD(Imm(31), v, bits)
	build.VPMOVDB(bits, dst)
}
