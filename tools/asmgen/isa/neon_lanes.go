package isa

import (
	"fmt"

	"github.com/runnel-ml/runnel/tools/asmgen/arm64"
)

// A neonOp is an instruction, whose sources may be swapped and whose result inverted.
type neonOp struct {
	form              arm64.Form
	swapped, inverted bool
}

var (
	neonBitwise = map[Op]neonOp{
		And: {form: arm64.AND}, Or: {form: arm64.ORR}, Xor: {form: arm64.EOR}, AndNot: {form: arm64.BIC},
		Not: {form: arm64.MVN}, ZipLow: {form: arm64.ZIP1}, ZipHigh: {form: arm64.ZIP2},
		ZipLowPairs: {form: arm64.ZIP1}, ZipHighPairs: {form: arm64.ZIP2},
		AddInt: {form: arm64.ADD}, SubInt: {form: arm64.SUB},
	}
	neonFloat = map[Op]neonOp{
		Add: {form: arm64.FADD}, Sub: {form: arm64.FSUB}, Mul: {form: arm64.FMUL}, Div: {form: arm64.FDIV},
		Max: {form: arm64.FMAX}, Min: {form: arm64.FMIN}, Sqrt: {form: arm64.FSQRT},
		Accumulate: {form: arm64.FMLA}, Residue: {form: arm64.FMLA}, Deduct: {form: arm64.FMLS},
		Floor: {form: arm64.FRINTM}, Ceil: {form: arm64.FRINTP}, Trunc: {form: arm64.FRINTZ}, RoundEven: {form: arm64.FRINTN},
		IntToFloat: {form: arm64.SCVTF}, FloatToInt: {form: arm64.FCVTZS},
		IsEqual: {form: arm64.FCMEQ}, IsNotEqual: {form: arm64.FCMEQ, inverted: true},
		IsGreater: {form: arm64.FCMGT}, IsAtLeast: {form: arm64.FCMGE},
		IsLess: {form: arm64.FCMGT, swapped: true}, IsAtMost: {form: arm64.FCMGE, swapped: true},
		IsNotLess: {form: arm64.FCMGT, swapped: true, inverted: true}, IsNotAtLeast: {form: arm64.FCMGE, inverted: true},
		IsNumber: {form: arm64.FCMEQ}, IsNaN: {form: arm64.FCMEQ, inverted: true},
	}
	neonInteger = map[Op]neonOp{
		Add: {form: arm64.ADD}, Sub: {form: arm64.SUB}, Mul: {form: arm64.MUL}, MulHalves: {form: arm64.UMULLD},
		Neg: {form: arm64.NEG}, ShiftLeft: {form: arm64.USHL}, IsEqual: {form: arm64.CMEQ},
	}
	neonSigned = map[Op]neonOp{
		Max: {form: arm64.SMAX}, Min: {form: arm64.SMIN}, Abs: {form: arm64.ABS}, ShiftRight: {form: arm64.SSHL},
		IsGreater: {form: arm64.CMGT}, IsAtMost: {form: arm64.CMGE, swapped: true},
	}
	neonUnsigned = map[Op]neonOp{
		Max: {form: arm64.UMAX}, Min: {form: arm64.UMIN}, ShiftRight: {form: arm64.USHL},
		IsGreater: {form: arm64.CMHI}, IsAtMost: {form: arm64.CMHS, swapped: true},
	}
)

// instruction returns how to do op, or the zero value.
func (n *neon) instruction(op Op) neonOp {
	tables, size := []map[Op]neonOp{neonBitwise, neonInteger, neonSigned}, n.t.Size()
	switch {
	case op == ZipLowPairs || op == ZipHighPairs:
		size *= 2
	case n.t.IsHalf():
		tables = tables[:1]
	case n.t.IsFloat():
		tables = []map[Op]neonOp{neonBitwise, neonFloat}
	case size == 8 && (op == Mul || op == Max || op == Min):
		tables = nil
	case n.t.IsUnsigned():
		tables[2] = neonUnsigned
	}
	for _, table := range tables {
		if how, ok := table[op]; ok {
			how.form = how.form.Sized(size)
			return how
		}
	}
	return neonOp{}
}

func (n *neon) as(t Type) Machine        { return &neon{n.neonFile, t} }
func (n *neon) has(op Op) bool           { return n.instruction(op) != neonOp{} }
func (n *neon) shifts(int) bool          { return true }
func (n *neon) Pattern(b uint64) Operand { return literal{n.t.repeated(b), n.t.repeated(b)} }

// shape returns Go's name for a register of lanes. Its first letter names one lane.
func (n *neon) shape() string { return [...]string{"B16", "H8", "S4", "D2"}[log2(n.t.Size())] }

func (n *neon) BroadcastInt(src Int) Vec {
	v := n.Vec()
	n.code.Emit(arm64.Writes, "VDUP R%[2]d, V%[1]d."+n.shape(), v, src)
	return v
}

func (n *neon) LoadLow(src Mem, bytes int) Vec {
	switch bytes {
	case neonBytes:
		return n.vector(src)
	case 8:
		v := n.Vec()
		n.access(arm64.Writes, "FMOVD MEM, F%[1]d", src, v)
		return v
	case 4:
		return n.LoadFirst(src)
	}
	return n.as(Uint8 + Type(log2(bytes))).Broadcast(src)
}

func (n *neon) StoreLow(dst Mem, v Vec, bytes int) {
	letter := "BHSDQ"[log2(bytes):][:1]
	switch bytes {
	case neonBytes:
		n.Move(dst, v)
	case 4, 8:
		n.access(arm64.Reads, "FMOV"+letter+" F%[1]d, MEM", dst, v)
	default:
		r := n.Int()
		n.code.Emit(arm64.Writes, "VMOV V%[2]d."+letter+"[0], R%[1]d", r, v)
		n.access(arm64.Reads, "MOV"+letter+" R%[1]d, MEM", dst, r)
	}
}

func (n *neon) JumpUnlessAny(mask Vec, label string) {
	r := n.Int()
	n.code.Emit(arm64.Writes, "FMOVS F%[2]d, R%[1]d", r, n.word(arm64.UMAXV, mask))
	n.code.Branch("CBZW R%d,", label, r)
}

func (n *neon) resize(to Type, v Vec) Vec {
	for size := n.t.Size(); size < to.Size(); size *= 2 {
		v = n.word(arm64.XTL(size, n.t.IsUnsigned()), v)
	}
	for size := n.t.Size(); size > to.Size(); size /= 2 {
		v = n.word(arm64.XTN(size/2), v)
	}
	return v
}

var neonConversions = map[[2]Type]arm64.Form{
	{Float16, Float32}: arm64.FCVTL(2), {Float32, Float16}: arm64.FCVTN(2),
	{Float32, Float64}: arm64.FCVTL(4), {Float64, Float32}: arm64.FCVTN(4),
	{Int32, Float32}: arm64.SCVTF, {Int64, Float64}: arm64.SCVTF.Sized(8),
	{Uint32, Float32}: arm64.UCVTF, {Uint64, Float64}: arm64.UCVTF.Sized(8),
	{Float32, Int32}: arm64.FCVTZS, {Float64, Int64}: arm64.FCVTZS.Sized(8),
	{Float32, Uint32}: arm64.FCVTZU, {Float64, Uint64}: arm64.FCVTZU.Sized(8),
}

func (n *neon) convert(to Type, v Vec) Vec {
	if f, ok := neonConversions[[2]Type{n.t, to}]; ok {
		return n.word(f, v)
	}
	return nil
}

// eachLane emits a loop that runs body count times, with a copy of the address m that moves by step bytes after each.
func (n *neon) eachLane(m Mem, count Int, step int, body func(Mem)) {
	p, left, top := n.Int(), n.Int(), fmt.Sprint("lane", n.code.Len())
	n.SetAddress(p, m)
	n.Set(left, count)
	n.Label(top)
	body(Mem{Base: p})
	n.SetAddress(p, Mem{Base: p, Disp: step})
	n.CountDown(left, top)
}

// loadByLanes pushes count lanes in from below, the last first.
func (n *neon) loadByLanes(src Mem, count Int) Vec {
	v, size := n.Vec(), n.t.Size()
	n.ClearVec(v)
	last := Mem{Base: n.pointer(src), Index: count, Scale: uint8(size), Disp: -size}
	n.eachLane(last, count, -size, func(at Mem) { n.code.Word(arm64.EXT(neonBytes-size), v, n.Broadcast(at), v) })
	return v
}

func (n *neon) storeByLanes(dst Mem, v Vec, count Int) {
	rest, size := n.Vec(), n.t.Size()
	n.Move(rest, v)
	n.eachLane(dst, count, size, func(at Mem) {
		n.StoreLow(at, rest, size)
		n.code.Word(arm64.EXT(size), rest, rest, rest)
	})
}
