package isa

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/reg"
	"github.com/mmcloughlin/avo/x86"
)

// bySize holds an instruction for lanes of 1, 2, 4 and 8 bytes.
type bySize [4]form

func (b bySize) at(t Type) form { return b[log2(t.Size())] }

// fixed2, fixed3 and fixed4 make forms of avo's constructors that take a fixed number of operands.
func fixed2(f func(a, b Operand) (*ir.Instruction, error)) form {
	return func(o ...Operand) (*ir.Instruction, error) { return f(o[0], o[1]) }
}

func fixed3(f func(a, b, c Operand) (*ir.Instruction, error)) form {
	return func(o ...Operand) (*ir.Instruction, error) { return f(o[0], o[1], o[2]) }
}

func fixed4(f func(a, b, c, d Operand) (*ir.Instruction, error)) form {
	return func(o ...Operand) (*ir.Instruction, error) { return f(o[0], o[1], o[2], o[3]) }
}

// with returns f with its immediate operand given.
func (f form) with(selector Imm) form {
	return func(o ...Operand) (*ir.Instruction, error) { return f(append([]Operand{selector}, o...)...) }
}

// reversed returns f with its two sources exchanged, which must both be registers.
func (f form) reversed() form {
	return func(o ...Operand) (*ir.Instruction, error) { return f(o[1], o[0], o[2]) }
}

var (
	bitwiseForms = map[Op]bySize{
		And:          {x86.VANDPS, x86.VANDPS, x86.VANDPS, x86.VANDPD},
		Or:           {x86.VORPS, x86.VORPS, x86.VORPS, x86.VORPD},
		Xor:          {x86.VXORPS, x86.VXORPS, x86.VXORPS, x86.VXORPD},
		ZipLow:       {x86.VPUNPCKLBW, x86.VPUNPCKLWD, x86.VUNPCKLPS, x86.VUNPCKLPD},
		ZipHigh:      {x86.VPUNPCKHBW, x86.VPUNPCKHWD, x86.VUNPCKHPS, x86.VUNPCKHPD},
		ZipLowPairs:  {x86.VPUNPCKLWD, x86.VUNPCKLPS, x86.VUNPCKLPD},
		ZipHighPairs: {x86.VPUNPCKHWD, x86.VUNPCKHPS, x86.VUNPCKHPD},
	}
	floatForms = map[Op]bySize{
		Add: {2: x86.VADDPS, x86.VADDPD}, Sub: {2: x86.VSUBPS, x86.VSUBPD},
		Mul: {2: x86.VMULPS, x86.VMULPD}, Div: {2: x86.VDIVPS, x86.VDIVPD},
		Max: {2: x86.VMAXPS, x86.VMAXPD}, Min: {2: x86.VMINPS, x86.VMINPD},
		Sqrt:       {2: x86.VSQRTPS, x86.VSQRTPD},
		Accumulate: {2: x86.VFMADD231PS, x86.VFMADD231PD},
		Deduct:     {2: x86.VFNMADD231PS, x86.VFNMADD231PD},
		Residue:    {2: x86.VFMSUB231PS, x86.VFMSUB231PD},
		AddInt:     {2: x86.VPADDD, x86.VPADDQ}, SubInt: {2: x86.VPSUBD, x86.VPSUBQ},
		IntToFloat: {2: x86.VCVTDQ2PS}, FloatToInt: {2: x86.VCVTTPS2DQ},
	}
	integerForms = map[Op]bySize{
		Add:       {x86.VPADDB, x86.VPADDW, x86.VPADDD, x86.VPADDQ},
		Sub:       {x86.VPSUBB, x86.VPSUBW, x86.VPSUBD, x86.VPSUBQ},
		Mul:       {1: x86.VPMULLW, x86.VPMULLD, x86.VPMULLQ},
		MulHalves: {3: x86.VPMULUDQ},
		ShiftLeft: {1: x86.VPSLLVW, x86.VPSLLVD, x86.VPSLLVQ},
	}
	signedForms = map[Op]bySize{
		Max:        {x86.VPMAXSB, x86.VPMAXSW, x86.VPMAXSD, x86.VPMAXSQ},
		Min:        {x86.VPMINSB, x86.VPMINSW, x86.VPMINSD, x86.VPMINSQ},
		Abs:        {x86.VPABSB, x86.VPABSW, x86.VPABSD, x86.VPABSQ},
		ShiftRight: {1: x86.VPSRAVW, x86.VPSRAVD, x86.VPSRAVQ},
	}
	unsignedForms = map[Op]bySize{
		Max:        {x86.VPMAXUB, x86.VPMAXUW, x86.VPMAXUD, x86.VPMAXUQ},
		Min:        {x86.VPMINUB, x86.VPMINUW, x86.VPMINUD, x86.VPMINUQ},
		ShiftRight: {1: x86.VPSRLVW, x86.VPSRLVD, x86.VPSRLVQ},
	}

	// roundings are the selectors of VROUNDPS and VRNDSCALEPS.
	roundings = map[Op]Imm{RoundEven: 8, Floor: 9, Ceil: 10, Trunc: 11}

	predicates = map[Op]Imm{
		IsEqual: 0x00, IsLess: 0x11, IsAtMost: 0x12, IsGreater: 0x1e, IsNotLess: 0x15, IsNotAtLeast: 0x19,
		IsNumber: 0x07, IsNaN: 0x03, IsNotEqual: 0x04, IsAtLeast: 0x1d,
	}
	floatComparisons = bySize{2: x86.VCMPPS, x86.VCMPPD}
	multiplyAdds     = bySize{2: x86.VFMADD213PS, x86.VFMADD213PD}
	broadcasts       = bySize{x86.VPBROADCASTB, x86.VPBROADCASTW, x86.VBROADCASTSS, x86.VBROADCASTSD}

	// These are by the size of the narrower type, and then of the wider.
	signExtensions = [...]bySize{
		{1: x86.VPMOVSXBW, x86.VPMOVSXBD, x86.VPMOVSXBQ}, {2: x86.VPMOVSXWD, x86.VPMOVSXWQ}, {3: x86.VPMOVSXDQ},
	}
	zeroExtensions = [...]bySize{
		{1: x86.VPMOVZXBW, x86.VPMOVZXBD, x86.VPMOVZXBQ}, {2: x86.VPMOVZXWD, x86.VPMOVZXWQ}, {3: x86.VPMOVZXDQ},
	}
)

// form returns AVX-512's instruction for an op that is no comparison or rounding, or nil.
func (x amd64) form(op Op) form {
	tables := []map[Op]bySize{bitwiseForms, integerForms, signedForms}
	if x.t.IsFloat() {
		tables = []map[Op]bySize{bitwiseForms, floatForms}
	} else if x.t.IsUnsigned() {
		tables[2] = unsignedForms
	}
	for _, table := range tables {
		if f := table[op].at(x.t); f != nil {
			return f
		}
	}
	return nil
}

// andNot is x86's instruction, which inverts the first source.
var andNot = form(x86.VANDNPS).reversed()

func (x amd64) Shift(dst, src Operand, by int) {
	forms := bySize{1: x86.VPSRAW, x86.VPSRAD, x86.VPSRAQ}
	if by > 0 {
		forms = bySize{1: x86.VPSLLW, x86.VPSLLD, x86.VPSLLQ}
	} else if x.t.IsUnsigned() {
		forms = bySize{1: x86.VPSRLW, x86.VPSRLD, x86.VPSRLQ}
	}
	build.Instruction(forms.at(x.t).of(dst, src, Imm(max(by, -by))))
}

// low returns the least register that holds the first bytes of v.
func low(v Vec, bytes int) reg.Register {
	switch {
	case bytes <= 16:
		return v.AsX()
	case bytes == 32:
		return v.AsY()
	}
	return v
}

// result returns a new vector whose first bytes f writes. The processor clears the rest, which avo must be told.
func (x amd64) result(bytes int, f form, sources ...Operand) Vec {
	v := build.YMM()
	if x.bytes == avx512Bytes {
		v = build.ZMM()
	}
	instruction := f.of(low(v, bytes), sources...)
	instruction.Outputs = []Operand{v}
	build.Instruction(instruction)
	return v
}

func (x amd64) Broadcast(src Mem) Vec { return x.result(x.bytes, broadcasts.at(x.t), src) }

func (x amd64) BroadcastInt(src Int) Vec {
	return x.result(x.bytes, broadcasts.at(x.t), x.result(8, fixed2(x86.VMOVQ), src).AsX())
}

func (x amd64) LoadLow(src Mem, bytes int) Vec {
	switch {
	case bytes >= 16:
		return x.result(bytes, x86.VMOVUPS, src)
	case bytes >= 4:
		return x.result(bytes, [...]form{x86.VMOVSS, x86.VMOVSD}[bytes/8], src)
	}
	return x.result(bytes, broadcasts[bytes/2], src)
}

// StoreLow avoids SSE's moves, which stall some processors for tens of nanoseconds while the upper lanes are in use.
func (amd64) StoreLow(dst Mem, v Vec, bytes int) {
	f := form(x86.VMOVUPS)
	if bytes < 16 {
		f = bySize{fixed3(x86.VPEXTRB).with(0), fixed3(x86.VPEXTRW).with(0), x86.VMOVSS, x86.VMOVSD}[log2(bytes)]
	}
	build.Instruction(f.of(dst, low(v, bytes)))
}

// change emits a conversion, whose narrower side fills only a part of its register.
func (x amd64) change(f form, to Type, v Vec) Vec {
	if f == nil {
		return nil
	}
	lanes := x.bytes / max(x.t.Size(), to.Size())
	return x.result(lanes*to.Size(), f, low(v, lanes*x.t.Size()))
}

func (x amd64) extend(to Type, v Vec) Vec {
	forms := signExtensions
	if x.t.IsUnsigned() {
		forms = zeroExtensions
	}
	return x.change(forms[log2(x.t.Size())].at(to), to, v)
}

// conversions are those of both instruction sets, from the first type to the second.
var conversions = map[[2]Type]form{
	{Float16, Float32}: x86.VCVTPH2PS, {Float32, Float16}: form(x86.VCVTPS2PH).with(0),
	{Int32, Float32}: x86.VCVTDQ2PS, {Float32, Int32}: x86.VCVTTPS2DQ,
	{Int32, Float64}: x86.VCVTDQ2PD, {Float32, Float64}: x86.VCVTPS2PD,
}

// localLabel returns a label that no other code has.
func (x amd64) localLabel() string {
	*x.labels++
	return fmt.Sprint("lane", *x.labels)
}

// inRegisters returns the sources with the last, which alone may be elsewhere, in a register.
func inRegisters(m Machine, sources []Operand) []Operand {
	last := len(sources) - 1
	if _, ok := sources[last].(Vec); !ok {
		v := m.Vec()
		m.Move(v, sources[last])
		sources = append(slices.Clone(sources[:last]), v)
	}
	return sources
}
