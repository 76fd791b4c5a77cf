// Package isa describes a vector instruction set to the assembly generators, so that a generator is written once in
// terms of lanes and registers and run for each width. It emits through avo's global builder.
package isa

import (
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// ISA is a vector instruction set with 32-bit lanes.
type ISA struct {
	Suffix    string // ends the name of every function generated for it
	Lanes     int    // 32-bit lanes in a register
	Registers int    // vector registers

	newVec func() reg.VecVirtual
	data   map[string]operand.Mem // read-only symbols already emitted
}

// AVX2 is x86-64 with AVX2 and FMA.
var AVX2 = &ISA{Suffix: "AVX2", Lanes: 8, Registers: 16, newVec: build.YMM, data: map[string]operand.Mem{}}

// All lists the instruction sets to generate for, best first.
var All = []*ISA{AVX2}

// Name returns the name of the function base for this instruction set.
func (a *ISA) Name(base string) string { return base + a.Suffix }

// Bytes returns the size of a vector.
func (a *ISA) Bytes() int { return 4 * a.Lanes }

// Vec returns a new virtual vector register.
func (a *ISA) Vec() reg.VecVirtual { return a.newVec() }

// Vecs returns n new virtual vector registers.
func (a *ISA) Vecs(n int) []reg.VecVirtual {
	vs := make([]reg.VecVirtual, n)
	for i := range vs {
		vs[i] = a.Vec()
	}
	return vs
}

// Zero returns a new register that holds zeros.
func (a *ISA) Zero() reg.VecVirtual {
	v := a.Vec()
	build.VXORPS(v, v, v)
	return v
}

// Load returns a new register that holds the vector src, which need not be aligned.
func (a *ISA) Load(src operand.Op) reg.VecVirtual {
	v := a.Vec()
	build.VMOVUPS(src, v)
	return v
}

// Broadcast returns a new register with the float32 src (memory, or the low lane of an XMM register) in every lane.
func (a *ISA) Broadcast(src operand.Op) reg.VecVirtual {
	v := a.Vec()
	build.VBROADCASTSS(src, v)
	return v
}

// Const returns a read-only vector in memory with f in every lane.
func (a *ISA) Const(f float32) operand.Mem { return a.Bits(math.Float32bits(f)) }

// Bits returns a read-only vector in memory with the bit pattern b in every lane.
func (a *ISA) Bits(b uint32) operand.Mem {
	return a.table(fmt.Sprintf("splat%08x", b), a.Lanes, func(int) uint32 { return b })
}

// table returns the file-local symbol name of n words, and emits it on first use.
func (a *ISA) table(name string, n int, word func(i int) uint32) operand.Mem {
	m, ok := a.data[name]
	if !ok {
		m = build.GLOBL(a.Name(name), attr.RODATA|attr.NOPTR)
		for i := 0; i < n; i += 2 {
			build.DATA(4*i, operand.U64(uint64(word(i))|uint64(word(i+1))<<32))
		}
		a.data[name] = m
	}
	return m
}

// Mask selects the first lanes of a vector. On AVX2 it occupies a vector register.
type Mask struct{ reg reg.VecVirtual }

// TailMask returns the mask of the first n lanes, where the 64-bit register n holds 0 to Lanes and is left unchanged.
func (a *ISA) TailMask(n reg.Register) Mask {
	ramp := a.table("tailMask", 2*a.Lanes, func(i int) uint32 {
		if i < a.Lanes {
			return math.MaxUint32
		}
		return 0
	})
	base, back := build.GP64(), build.GP64()
	build.LEAQ(ramp, base)
	build.MOVQ(n, back)
	build.NEGQ(back)
	return Mask{a.Load(operand.Mem{Base: base, Index: back, Scale: 4, Disp: a.Bytes()})}
}

// LoadTail returns a new register with the lanes of src that m selects and zeros in the rest, whose memory is not read.
func (a *ISA) LoadTail(src operand.Mem, m Mask) reg.VecVirtual {
	v := a.Vec()
	build.VMASKMOVPS(src, m.reg, v)
	return v
}

// StoreTail stores the lanes of v that m selects. A masked store costs some tens of cycles on AMD processors.
func (a *ISA) StoreTail(v reg.VecVirtual, dst operand.Mem, m Mask) { build.VMASKMOVPS(v, m.reg, dst) }

// Select returns a new register with the lanes of v that m selects and those of the register rest elsewhere.
func (a *ISA) Select(m Mask, v operand.Op, rest reg.VecVirtual) reg.VecVirtual {
	out := a.Vec()
	build.VBLENDVPS(m.reg, v, rest, out)
	return out
}

// Return ends a function, leaving the vector unit in the state that Go code expects.
func (a *ISA) Return() {
	build.VZEROUPPER()
	build.RET()
}

// Swap returns a new register in which lane i holds lane i^distance of the register v. distance is a power of two.
func (a *ISA) Swap(v operand.Op, distance int) reg.VecVirtual {
	out := a.Vec()
	switch distance {
	case 1:
		build.VPERMILPS(operand.U8(0xb1), v, out)
	case 2:
		build.VPERMILPS(operand.U8(0x4e), v, out)
	default:
		build.VPERM2F128(operand.U8(1), v, v, out)
	}
	return out
}

// LoadBools returns a new register with all ones in the lanes whose byte at src is not zero.
func (a *ISA) LoadBools(src operand.Mem) reg.VecVirtual {
	v := a.Vec()
	build.VPMOVZXBD(src, v)
	build.VPCMPGTD(a.Bits(0), v, v)
	return v
}

// StoreBools stores the sign bit of each lane of the register v as a byte.
func (a *ISA) StoreBools(v operand.Op, dst operand.Mem) {
	bits, packed := a.Vec(), build.XMM()
	build.VPSRLD(operand.U8(31), v, bits)
	build.VEXTRACTI128(operand.U8(1), bits, packed)
	build.VPACKUSDW(packed, bits.AsX(), packed)
	build.VPACKUSWB(packed, packed, packed)
	build.VMOVQ(packed, dst)
}
