package isa

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

const avx2Lanes, avx2Bytes = 8, 32

// avx2 is x86-64 with AVX2 and FMA.
type avx2 struct{ amd64 }

func newAVX2() avx2 { return avx2{amd64{avx2Bytes, map[string]Mem{}}} }

func (avx2) Vec() Vec              { return build.YMM() }
func (avx2) Move(dst, src Operand) { build.VMOVUPS(src, dst) }

func (x avx2) Bits(b uint32) Operand {
	return x.table(fmt.Sprintf("splat%08x", b), avx2Lanes, func(int) uint32 { return b })
}

// table returns a symbol of n words.
func (x avx2) table(name string, n int, word func(i int) uint32) Mem {
	return x.symbol(name+"AVX2", func() {
		for i := 0; i < n; i += 2 {
			build.DATA(4*i, operand.U64(uint64(word(i))|uint64(word(i+1))<<32))
		}
	})
}

func (avx2) Broadcast(src Mem) Vec {
	v := build.YMM()
	build.VBROADCASTSS(src, v)
	return v
}

func (avx2) Apply(op Op, dst Operand, sources ...Operand) {
	if predicate, ok := predicates[op]; ok {
		build.Instruction(comparison(predicate).of(dst, sources...))
	} else {
		build.Instruction(arithmetic[op].of(dst, sources...))
	}
}

func (avx2) MulAdd(a, b, c Operand) Operand {
	build.VFMADD213PS(c, b, a)
	return a
}

func (avx2) Blend(dst, mask, yes, no Operand) { build.VBLENDVPS(mask, yes, no, dst) }

func (avx2) Swap(v Operand, distance int) Vec {
	out := build.YMM()
	if selector, ok := swapsWithinQuads[distance]; ok {
		build.VPERMILPS(selector, v, out)
	} else {
		build.VPERM2F128(Imm(1), v, v, out)
	}
	return out
}

func (avx2) LoadQuads(src ...Mem) Vec {
	v := build.YMM()
	build.VBROADCASTF128(src[0], v)
	build.VINSERTF128(Imm(1), src[1], v, v)
	return v
}

func (x avx2) TailMask(n Int) Mask {
	ramp := x.table("tailMask", 2*avx2Lanes, func(i int) uint32 {
		if i < avx2Lanes {
			return math.MaxUint32
		}
		return 0
	})
	base, back, v := build.GP64(), build.GP64(), build.YMM()
	build.LEAQ(ramp, base)
	build.MOVQ(n, back)
	build.NEGQ(back)
	build.VMOVUPS(Mem{Base: base, Index: back, Scale: 4, Disp: avx2Bytes}, v)
	return Mask{lanes: v}
}

func (avx2) Selected(m Mask) Vec { return m.lanes }

func (avx2) LoadTail(src Mem, m Mask) Vec {
	v := build.YMM()
	build.VMASKMOVPS(src, m.lanes, v)
	return v
}

// StoreTail costs some tens of cycles on AMD processors.
func (avx2) StoreTail(dst Mem, v Vec, m Mask) { build.VMASKMOVPS(v, m.lanes, dst) }

func (x avx2) LoadBools(src Mem) Vec {
	v := build.YMM()
	build.VPMOVZXBD(src, v)
	build.VPCMPGTD(x.Bits(0), v, v)
	return v
}

func (avx2) StoreBools(dst Mem, v Operand) {
	bits, packed := build.YMM(), build.XMM()
	build.VPSRLD(Imm(31), v, bits)
	build.VEXTRACTI128(Imm(1), bits, packed)
	build.VPACKUSDW(packed, bits.AsX(), packed)
	build.VPACKUSWB(packed, packed, packed)
	build.VMOVQ(packed, dst)
}
