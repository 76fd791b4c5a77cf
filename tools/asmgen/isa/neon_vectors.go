package isa

import (
	"fmt"

	"github.com/mmcloughlin/avo/reg"

	"github.com/runnel-ml/runnel/tools/asmgen/arm64"
)

// A literal is a constant vector, low half first.
type literal [2]uint64

func (l literal) Asm() string { return fmt.Sprintf("$0x%016x, $0x%016x", l[0], l[1]) }

// A transfer is a load or a store of a whole vector.
type transfer struct {
	store bool
	m     Mem
	v     Vec
	end   int // the length of the code after it
}

func (n *neon) Vec() Vec { return n.registers.XMM() }
func (n *neon) Bits(b uint32) Operand {
	return literal{uint64(b) * (1<<32 + 1), uint64(b) * (1<<32 + 1)}
}
func (n *neon) ClearVec(dst Vec) { n.code.Emit(arm64.Writes, "VMOVI $0, V%d.B16", dst) }

// vector returns a register that holds src.
func (n *neon) vector(src Operand) Vec {
	v, ok := src.(Vec)
	if !ok {
		v = n.Vec()
		n.Move(v, src)
	}
	return v
}

// word returns a new register that holds the result of an instruction.
func (n *neon) word(f arm64.Form, sources ...reg.Register) Vec {
	v := n.Vec()
	n.code.Word(f, append([]reg.Register{v}, sources...)...)
	return v
}

func (n *neon) MoveAligned(dst, src Operand) { n.Move(dst, src) }

func (n *neon) Move(dst, src Operand) {
	if m, ok := dst.(Mem); ok {
		n.transfer(transfer{store: true, m: m, v: n.vector(src)})
		return
	}
	switch src := src.(type) {
	case Mem:
		n.transfer(transfer{m: src, v: dst.(Vec)})
	case literal:
		n.code.Invariant("VMOVQ "+src.Asm()+", V%d", dst.(Vec))
	default:
		n.code.Copy(dst.(Vec), src.(Vec))
	}
}

// transfer emits t, as a pair with the instruction before it if that moves the neighbouring vector.
func (n *neon) transfer(t transfer) {
	const pairReach = 64 * neonBytes
	kind, pairKind, single, pair := arm64.Writes, arm64.WritesTwo, "FMOVQ MEM, F%[1]d", "FLDPQ MEM, (F%[1]d, F%[2]d)"
	indexed := arm64.LDRReg
	if t.store {
		kind, pairKind, single, pair = arm64.Reads, arm64.Reads, "FMOVQ F%[1]d, MEM", "FSTPQ (F%[1]d, F%[2]d), MEM"
		indexed = arm64.STRReg
	}
	switch last := n.last; {
	case last.end == n.code.Len() && last.store == t.store && last.m.Offset(neonBytes) == t.m && t.m.Disp < pairReach:
		n.code.Retract()
		n.access(pairKind, pair, last.m, last.v, t.v)
		n.last = transfer{}
		return
	case t.m.Scale == 1 && t.m.Disp == 0:
		n.code.Word(indexed, t.v, t.m.Base, t.m.Index)
	default:
		n.access(kind, single, t.m, t.v)
	}
	t.end = n.code.Len()
	n.last = t
}

func (n *neon) LoadQuads(src ...Mem) Vec { return n.vector(src[0]) }

func (n *neon) LoadFirst(src Mem) Vec {
	v := n.Vec()
	if src.Scale == 1 && src.Disp == 0 {
		n.code.Emit(arm64.Writes, "FMOVS (R%[2]d)(R%[3]d), F%[1]d", v, src.Base, src.Index)
	} else {
		n.access(arm64.Writes, "FMOVS MEM, F%[1]d", src, v)
	}
	return v
}

func (n *neon) Broadcast(src Mem) Vec {
	v, shape := n.Vec(), n.shape()
	switch letter := shape[:1]; {
	case src.Base != reg.FramePointer:
		n.code.Emit(arm64.Writes, "VLD1R (R%[2]d), [V%[1]d."+shape+"]", v, n.pointer(src))
	case n.t.Size() >= 4:
		n.code.Invariant("FMOV"+letter+" "+src.Asm()+", F%[1]d\n\tVDUP V%[1]d."+letter+"[0], V%[1]d."+shape, v)
	default:
		r := n.Int()
		n.access(arm64.Writes, "MOV"+letter+"U MEM, R%[1]d", src, r)
		return n.BroadcastInt(r)
	}
	return v
}

// pointer returns a register that holds the address m, for an instruction that takes no displacement.
func (n *neon) pointer(m Mem) Int {
	if m.Disp == 0 {
		return n.base(m)
	}
	r := n.Int()
	n.SetAddress(r, m)
	return r
}

func (n *neon) Apply(op Op, dst Operand, sources ...Operand) {
	how, out := n.instruction(op), dst.(Vec)
	registers := []reg.Register{out}
	for _, src := range sources {
		registers = append(registers, n.vector(src))
	}
	if how.swapped {
		registers[1], registers[2] = registers[2], registers[1]
	}
	switch size := n.t.Size(); op {
	case Residue:
		n.code.Word(arm64.FNEG.Sized(size), out, out)
	case ShiftRight:
		registers[2] = n.word(arm64.NEG.Sized(size), registers[2])
	case MulHalves:
		registers[1], registers[2] = n.word(arm64.XTN(4), registers[1]), n.word(arm64.XTN(4), registers[2])
	}
	n.code.Word(how.form, registers...)
	if how.inverted {
		n.code.Word(arm64.MVN, out, out)
	}
}

func (n *neon) AccumulateLane(dst, a, b Vec, lane int) {
	forms := map[Type]func(int) arm64.Form{Float32: arm64.FMLALane, Float64: arm64.FMLALaneD, Int32: arm64.MLALane}
	n.code.Word(forms[n.t](lane), dst, a, b)
}

func (n *neon) Shift(dst, src Operand, by int) {
	n.code.Word(arm64.Shift(n.t.Size(), by, n.t.IsUnsigned()), dst.(Vec), n.vector(src))
}

// MulAdd works in a copy of c, since FMLA overwrites its addend. Recent cores make that copy by renaming.
func (n *neon) MulAdd(a, b, c Operand) Operand {
	sum := n.Vec()
	n.Move(sum, c)
	n.Apply(Accumulate, sum, a, b)
	return sum
}

func (n *neon) Blend(dst, mask, yes, no Operand) {
	v := n.Vec()
	n.Move(v, mask)
	n.code.Word(arm64.BSL, v, n.vector(yes), n.vector(no))
	n.Move(dst, v)
}

func (n *neon) Negative(v Operand) Operand {
	return n.word(arm64.Shift(n.t.Size(), 1-n.t.Width(), false), n.vector(v))
}

func (n *neon) Swap(v Operand, distance int) Vec {
	if distance == 1 {
		return n.word(arm64.REV64, v.(Vec))
	}
	return n.word(arm64.EXT8, v.(Vec), v.(Vec))
}

// TailMask prepares moves lane by lane that need no branches: a lane past the end uses the last address that exists.
func (n *neon) TailMask(count Int) Mask {
	m := Mask{count: count, size: n.t.Size()}
	if m.size != 4 {
		return m
	}
	m.lanes = n.Selected(m)
	end := n.Int()
	n.SetAddress(end, Mem{Base: count, Disp: -1})
	n.ShiftLeft(end, 2)
	for lane := 1; lane < neonLanes-1; lane++ {
		offset := n.integer(Imm(4 * lane))
		n.Compare(end, offset)
		n.code.Emit(arm64.Updates, "CSEL LT, R%[2]d, R%[1]d, R%[1]d", offset, end)
		m.offsets = append(m.offsets, offset)
	}
	m.offsets = append(m.offsets, end)
	return m
}

// lane emits an instruction for one lane, after the first, of the partial vector at p.
func (n *neon) lane(kind arm64.Access, text string, v Vec, p Int, m Mask, lane int) {
	at := n.Int()
	n.SetAddress(at, Mem{Base: p, Index: m.offsets[lane-1], Scale: 1})
	n.code.Emit(kind, fmt.Sprintf(text, lane), v, at)
}

func (n *neon) Selected(m Mask) Vec {
	size := n.t.Size()
	if m.lanes != nil && size == 4 {
		return m.lanes
	}
	var ramp literal
	for at := 0; at < neonBytes; at += size {
		ramp[at/8] |= uint64(at/size) << (at % 8 * 8)
	}
	return n.word(arm64.CMGT.Sized(size), n.BroadcastInt(m.count), n.vector(ramp))
}

func (n *neon) LoadTail(src Mem, m Mask) Vec {
	if m.size != 4 || n.t.Size() != 4 {
		return n.loadByLanes(src, m.count)
	}
	p := n.pointer(src)
	v := n.LoadFirst(Mem{Base: p})
	for lane := 1; lane < neonLanes; lane++ {
		n.lane(arm64.Updates, "VLD1 (R%%[2]d), V%%[1]d.S[%d]", v, p, m, lane)
	}
	return n.word(arm64.AND, v, m.lanes)
}

// StoreTail goes backwards, so that the last lane that exists overwrites those past the end.
func (n *neon) StoreTail(dst Mem, v Vec, m Mask) {
	if m.size != 4 || n.t.Size() != 4 {
		n.storeByLanes(dst, v, m.count)
		return
	}
	p := n.pointer(dst)
	for lane := neonLanes - 1; lane > 0; lane-- {
		n.lane(arm64.Reads, "VST1 V%%[1]d.S[%d], (R%%[2]d)", v, p, m, lane)
	}
	n.StoreLow(Mem{Base: p}, v, 4)
}

func (n *neon) StoreBools(dst Mem, v Operand) {
	n.StoreLow(dst, n.word(arm64.XTNB, n.word(arm64.XTNH, n.word(arm64.USHR(31), v.(Vec)))), 4)
}
