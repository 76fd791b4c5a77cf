package isa

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/x86"
)

const avx2Lanes, avx2Bytes = 8, 32

// avx2 is x86-64 with AVX2, FMA and F16C.
type avx2 struct{ amd64 }

func newAVX2() avx2 { return avx2{newAMD64(avx2Bytes)} }

func (avx2) Vec() Vec              { return build.YMM() }
func (avx2) Move(dst, src Operand) { build.VMOVUPS(src, dst) }

func (x avx2) Bits(b uint32) Operand {
	return x.table(fmt.Sprintf("splat%08x", b), avx2Lanes, func(int) uint32 { return b })
}

func (x avx2) Pattern(b uint64) Operand {
	if b = x.t.repeated(b); b>>32 == b&math.MaxUint32 {
		return x.Bits(uint32(b))
	}
	return x.table(fmt.Sprintf("splat%016x", b), avx2Lanes, func(i int) uint32 { return uint32(b >> (i % 2 * 32)) })
}

func (x avx2) as(t Type) Machine {
	x.t = t
	return x
}

// table returns a symbol of n words.
func (x avx2) table(name string, n int, word func(i int) uint32) Mem {
	return x.symbol(name+"AVX2", func() {
		for i := 0; i < n; i += 2 {
			build.DATA(4*i, operand.U64(uint64(word(i))|uint64(word(i+1))<<32))
		}
	})
}

// instruction returns the form of op, or nil.
func (x avx2) instruction(op Op) form {
	predicate, compares := predicates[op]
	rounding, rounds := roundings[op]
	switch size := x.t.Size(); {
	case op == AndNot:
		return andNot
	case x.t.IsHalf():
	case x.t.IsFloat() && compares:
		return floatComparisons.at(x.t).with(predicate)
	case x.t.IsFloat() && rounds:
		return bySize{2: fixed3(x86.VROUNDPS), fixed3(x86.VROUNDPD)}.at(x.t).with(rounding)
	case x.t.IsFloat():
	case op == IsEqual:
		return bySize{x86.VPCMPEQB, x86.VPCMPEQW, x86.VPCMPEQD, x86.VPCMPEQQ}.at(x.t)
	case op == IsGreater && !x.t.IsUnsigned():
		return bySize{x86.VPCMPGTB, x86.VPCMPGTW, x86.VPCMPGTD, x86.VPCMPGTQ}.at(x.t)
	case size == 8 && (op == Mul || op == Max || op == Min || op == Abs || op == ShiftRight && x.t == Int64),
		size == 2 && (op == ShiftLeft || op == ShiftRight):
		return nil
	}
	return x.form(op)
}

func (x avx2) has(op Op) bool { return x.instruction(op) != nil }

func (x avx2) shifts(by int) bool {
	return x.t.Size() > 1 && (x.t.Size() < 8 || by > 0 || x.t.IsUnsigned())
}

func (x avx2) Apply(op Op, dst Operand, sources ...Operand) {
	if op == AndNot {
		sources = inRegisters(x, sources)
	}
	build.Instruction(x.instruction(op).of(dst, sources...))
}

func (x avx2) MulAdd(a, b, c Operand) Operand {
	build.Instruction(multiplyAdds.at(x.t).of(a, b, c))
	return a
}

func (x avx2) Blend(dst, mask, yes, no Operand) {
	forms := bySize{fixed4(x86.VPBLENDVB), fixed4(x86.VPBLENDVB), fixed4(x86.VBLENDVPS), fixed4(x86.VBLENDVPD)}
	build.Instruction(forms.at(x.t).of(dst, no, yes, mask))
}

// Negative has little to do, since blends look only at sign bits. But lanes of 16 bits are blended by bytes.
func (x avx2) Negative(v Operand) Operand {
	if x.t.Size() == 2 {
		return x.result(avx2Bytes, x86.VPSRAW, v, Imm(15))
	}
	return v
}

func (x avx2) JumpUnlessAny(mask Vec, label string) {
	build.VPTEST(mask, mask)
	x.Jump(Equal, label)
}

// resize narrows within each half of v, and then joins the halves.
func (x avx2) resize(to Type, v Vec) Vec {
	from, size := x.t.Size(), to.Size()
	if size > from {
		return x.extend(to, v)
	}
	picks := x.table(fmt.Sprintf("narrow%dto%d", from, size), avx2Lanes, func(i int) (word uint32) {
		for b := range 4 {
			at := i%4*4 + b
			word |= uint32(at/size*from+at%size) % 16 << (8 * b)
		}
		return word
	})
	v = x.result(avx2Bytes, x86.VPSHUFB, v, picks)
	if from == 2*size {
		return x.result(avx2Bytes, x86.VPERMQ, v, Imm(0b1000))
	}
	high := x.result(16, fixed3(x86.VEXTRACTI128), v, Imm(1))
	return x.result(16, bitwiseForms[ZipLow][log2(16*size/from)], v.AsX(), high.AsX())
}

func (x avx2) convert(to Type, v Vec) Vec {
	f := conversions[[2]Type{x.t, to}]
	if x.t == Float64 {
		f = map[Type]form{Float32: x86.VCVTPD2PSY, Int32: x86.VCVTTPD2DQY}[to]
	}
	return x.change(f, to, v)
}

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
	build.VMOVUPS(Mem{Base: base, Index: back, Scale: uint8(x.t.Size()), Disp: avx2Bytes}, v)
	return Mask{count: n, size: x.t.Size(), lanes: v}
}

func (x avx2) Selected(m Mask) Vec {
	if m.size != x.t.Size() {
		m = x.TailMask(m.count)
	}
	return m.lanes
}

// LoadTail has no masked move for narrow lanes, so it pushes them in from below, the last first.
func (x avx2) LoadTail(src Mem, m Mask) Vec {
	v, size := build.YMM(), x.t.Size()
	if size >= 4 {
		build.VMASKMOVPS(src, x.Selected(m), v)
		return v
	}
	p, left, top := build.GP64(), build.GP64(), x.localLabel()
	x.SetAddress(p, src)
	x.Set(left, m.count)
	x.ClearVec(v)
	x.Label(top)
	below := x.Broadcast(Mem{Base: p, Index: left, Scale: uint8(size), Disp: -size})
	build.VINSERTI128(Imm(1), v.AsX(), below, below)
	build.VPALIGNR(Imm(16-size), below, v, v)
	x.CountDown(left, top)
	return v
}

// StoreTail costs some tens of cycles on AMD processors.
func (x avx2) StoreTail(dst Mem, v Vec, m Mask) {
	size := x.t.Size()
	if size >= 4 {
		build.VMASKMOVPS(v, x.Selected(m), dst)
		return
	}
	p, left, rest, top := build.GP64(), build.GP64(), build.YMM(), x.localLabel()
	x.SetAddress(p, dst)
	x.Set(left, m.count)
	x.Move(rest, v)
	x.Label(top)
	x.StoreLow(Mem{Base: p}, rest, size)
	build.VPALIGNR(Imm(size), rest, x.Swap(rest, 4), rest)
	x.Add(p, Imm(size))
	x.CountDown(left, top)
}

func (avx2) StoreBools(dst Mem, v Operand) {
	bits, packed := build.YMM(), build.XMM()
	build.VPSRLD(Imm(31), v, bits)
	build.VEXTRACTI128(Imm(1), bits, packed)
	build.VPACKUSDW(packed, bits.AsX(), packed)
	build.VPACKUSWB(packed, packed, packed)
	build.VMOVQ(packed, dst)
}
