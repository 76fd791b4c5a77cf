package isa

import (
	"flag"
	"fmt"
	"go/types"
	"log"
	"math"
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const avx2Lanes, avx2Bytes = 8, 32

// avx2 is x86-64 with AVX2 and FMA. It emits through avo's global builder, whose operands are in Go's order.
type avx2 struct {
	data map[string]Mem // read-only symbols already emitted
}

func newAVX2() avx2 { return avx2{map[string]Mem{}} }

func (avx2) Import(path string, _ *types.Package) { build.Package(path) }

func (avx2) Function(name, signature string) {
	build.TEXT(name, attr.NOSPLIT, "func"+signature)
	build.Pragma("noescape")
}

func (avx2) Param(name string) gotypes.Component { return build.Param(name) }
func (avx2) Result() gotypes.Component           { return build.ReturnIndex(0) }
func (avx2) CheckStack()                         { build.Attributes(0) }

func (avx2) Frame(vectors int) Int {
	r := build.GP64()
	build.LEAQ(build.AllocLocal((vectors+1)*avx2Bytes).Offset(avx2Bytes), r)
	build.ANDQ(operand.I8(-avx2Bytes), r)
	return r
}

// Return leaves the vector unit in the state that Go code expects.
func (avx2) Return() {
	build.VZEROUPPER()
	build.RET()
}

func (avx2) Write(dir, pkg string) {
	flags := map[string]string{"out": dir + "/simd_amd64.s", "stubs": dir + "/simd_amd64.go", "pkg": pkg}
	for name, value := range flags {
		if err := flag.Set(name, value); err != nil {
			log.Fatal(err)
		}
	}
	build.ConstraintExpr("!purego")
	build.Generate()
}

func (avx2) Int() Int                      { return build.GP64() }
func (avx2) Variable() Operand             { return build.AllocLocal(8) }
func (avx2) Clear(dst Int)                 { build.XORQ(dst, dst) }
func (avx2) Set(dst, src Operand)          { build.MOVQ(src, dst) }
func (avx2) SetAddress(dst Int, m Mem)     { build.LEAQ(m, dst) }
func (avx2) Add(dst, src Operand)          { build.ADDQ(src, dst) }
func (avx2) Sub(dst, src Operand)          { build.SUBQ(src, dst) }
func (avx2) Multiply(dst, src Int, by Imm) { build.IMUL3Q(by, src, dst) }
func (avx2) ShiftLeft(dst Int, by Imm)     { build.SHLQ(by, dst) }
func (avx2) Compare(a, b Operand)          { build.CMPQ(a, b) }
func (avx2) CompareWord(a Mem, b uint32)   { build.CMPL(a, operand.U32(b)) }
func (avx2) Label(name string)             { build.Label(name) }

func (avx2) AlignLoop() {
	build.Instruction(&ir.Instruction{Opcode: "PCALIGN", Operands: []Operand{Imm(32)}})
}

func (avx2) Jump(when Condition, label string) {
	[...]func(Operand){
		Always: build.JMP, Equal: build.JEQ, NotEqual: build.JNE,
		Less: build.JLT, AtMost: build.JLE, Greater: build.JGT, AtLeast: build.JGE,
	}[when](operand.LabelRef(label))
}

func (x avx2) JumpUnlessBit(r Int, bit int, label string) {
	build.TESTL(operand.U32(1<<bit), r.(reg.GP).As32())
	x.Jump(Equal, label)
}

func (x avx2) CountDown(n Operand, label string) {
	build.DECQ(n)
	x.Jump(NotEqual, label)
}

func (avx2) Prefetch(m Mem, level int) {
	[...]func(Operand){1: build.PREFETCHT0, 2: build.PREFETCHT1}[level](m)
}

func (avx2) Vec() Vec                     { return build.YMM() }
func (avx2) ClearVec(dst Vec)             { build.VXORPS(dst, dst, dst) }
func (avx2) Move(dst, src Operand)        { build.VMOVUPS(src, dst) }
func (avx2) MoveAligned(dst, src Operand) { build.VMOVAPS(src, dst) }

// StoreFirst avoids SSE's move, which stalls some processors for tens of nanoseconds while the upper lanes are in use.
func (avx2) StoreFirst(dst Mem, v Vec) { build.VMOVSS(v.AsX(), dst) }

func (x avx2) Bits(b uint32) Operand {
	return x.table(fmt.Sprintf("splat%08x", b), avx2Lanes, func(int) uint32 { return b })
}

// table returns the file-local symbol name of n words, and emits it on first use.
func (x avx2) table(name string, n int, word func(i int) uint32) Mem {
	m, ok := x.data[name]
	if !ok {
		m = build.GLOBL(name+"AVX2", attr.RODATA|attr.NOPTR)
		for i := 0; i < n; i += 2 {
			build.DATA(4*i, operand.U64(uint64(word(i))|uint64(word(i+1))<<32))
		}
		x.data[name] = m
	}
	return m
}

func (avx2) Broadcast(src Mem) Vec {
	v := build.YMM()
	build.VBROADCASTSS(src, v)
	return v
}

func compareAVX2(predicate Imm) func(...Operand) {
	return func(o ...Operand) { build.VCMPPS(predicate, o[0], o[1], o[2]) }
}

var avx2Ops = [...]func(...Operand){
	Add: build.VADDPS, Sub: build.VSUBPS, Mul: build.VMULPS, Div: build.VDIVPS, Max: build.VMAXPS, Min: build.VMINPS,
	Sqrt: build.VSQRTPS, Accumulate: build.VFMADD231PS, Residue: build.VFMSUB231PS,
	And: build.VANDPS, Or: build.VORPS, Xor: build.VXORPS, SubInt: build.VPSUBD, IntToFloat: build.VCVTDQ2PS,
	IsEqual: compareAVX2(0x00), IsLess: compareAVX2(0x11), IsAtMost: compareAVX2(0x12), IsGreater: compareAVX2(0x1e),
	IsNotLess: compareAVX2(0x15), IsNotAtLeast: compareAVX2(0x19),
	IsNumber: compareAVX2(0x07), IsNaN: compareAVX2(0x03),
	ZipLow: build.VUNPCKLPS, ZipHigh: build.VUNPCKHPS, ZipLowPairs: build.VUNPCKLPD, ZipHighPairs: build.VUNPCKHPD,
}

func (avx2) Apply(op Op, dst Operand, sources ...Operand) {
	operands := append([]Operand{dst}, sources...)
	slices.Reverse(operands)
	avx2Ops[op](operands...)
}

func (avx2) Shift(dst, src Operand, by int) {
	if by > 0 {
		build.VPSLLD(Imm(by), src, dst)
	} else {
		build.VPSRAD(Imm(-by), src, dst)
	}
}

func (avx2) MulAdd(a, b, c Operand) Operand {
	build.VFMADD213PS(c, b, a)
	return a
}

func (avx2) Blend(dst, mask, yes, no Operand) { build.VBLENDVPS(mask, yes, no, dst) }

// Negative has nothing to do, since blends look only at sign bits.
func (avx2) Negative(v Operand) Operand { return v }

func (avx2) Swap(v Operand, distance int) Vec {
	out := build.YMM()
	switch distance {
	case 1:
		build.VPERMILPS(Imm(0xb1), v, out)
	case 2:
		build.VPERMILPS(Imm(0x4e), v, out)
	default:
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
	return Mask{Vec: v}
}

func (avx2) LoadTail(src Mem, m Mask) Vec {
	v := build.YMM()
	build.VMASKMOVPS(src, m.Vec, v)
	return v
}

// StoreTail costs some tens of cycles on AMD processors.
func (avx2) StoreTail(dst Mem, v Vec, m Mask) { build.VMASKMOVPS(v, m.Vec, dst) }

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
