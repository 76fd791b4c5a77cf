// Package isa lets a kernel be described once, in terms of lanes and virtual registers, and be generated for each
// instruction set. Registers and addresses are avo's types on every architecture.
//
// An [ISA] of [All] has float32 lanes. [ISA.As] gives the same machine with lanes of another [Type], whose methods
// (Apply, Shift, Blend, Broadcast, Number, TailMask, LoadTail, Fold ...) then work on that type. Registers have no
// type, so views mix freely. What a machine has no instruction for is made of several.
//
//	for _, t := range []isa.Type{isa.Float64, isa.Int8} {
//		v := a.As(t) // v.Lanes elements of t.Size() bytes
//		v.Move(dst, v.Do(isa.Max, v.Do(isa.Add, x, y), v.Number(0)))
//	}
//
// Elements that are narrower than a lane are converted as they move. tail is nil, or what v.TailMask returned.
//
//	f := a.As(isa.Float32)
//	x := f.LoadAs(isa.BFloat16, src, tail)
//	f.StoreAs(isa.Float16, dst, f.Do(isa.Sqrt, x), tail)
//	f.StoreLanes(isa.Bool, bools, f.BoolsOf(f.Do(isa.IsLess, x, f.Number(1))), tail)
//	exponents := f.As(isa.Uint32).Shifted(x, -23)
package isa

import (
	"go/types"

	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

type (
	// Int is a 64-bit register.
	Int = reg.Register
	// Vec is a vector register.
	Vec = reg.VecVirtual
	// Mem is the address Base + Index*Scale + Disp.
	Mem = operand.Mem
	// Operand is a register, memory or a constant.
	Operand = operand.Op
)

// Imm is a small constant for integer instructions.
type Imm = operand.U8

// ISA is a vector instruction set with lanes of one type.
type ISA struct {
	Machine
	Arch      string // as in GOARCH
	Suffix    string // ends the name of every function generated for it, and names its features in package cpu
	Type      Type   // of a lane
	Lanes     int    // in a register
	Registers int    // vector registers
	Group     int    // neighbouring vectors that one instruction loads or stores

	MemoryOperands bool // arithmetic can read memory, at no more cost than a register
	MaxKeepsNaN    bool // Max and Min return NaN where either operand is NaN, rather than their second operand
}

var neonMachine = &neon{neonFile: new(neonFile)}

// All lists the instruction sets to generate for. The best of an architecture comes last.
var All = []*ISA{
	{
		Machine: newAVX2(), Arch: "amd64", Suffix: "AVX2", Lanes: avx2Lanes, Registers: 16, Group: 1,
		MemoryOperands: true,
	},
	{
		Machine: newAVX512(), Arch: "amd64", Suffix: "AVX512", Lanes: avx512Lanes, Registers: 32, Group: 1,
		MemoryOperands: true,
	},
	{Machine: neonMachine, Arch: "arm64", Suffix: "NEON", Lanes: neonLanes, Registers: 32, Group: 2, MaxKeepsNaN: true},
}

// Write saves the functions of every instruction set, and their declarations, in the folder of the package pkg.
func Write(dir, pkg string) { writeFunctions(dir+"/simd", pkg) }

// writeFunctions saves files whose paths begin with stem. A process can do so only once.
func writeFunctions(stem, pkg string) {
	writeAMD64(stem, pkg)
	neonMachine.write(stem, pkg)
}

// A Machine emits the code of one instruction set. The destination of an instruction comes first.
type Machine interface {
	functions
	integers
	vectors
	lanes
}

type functions interface {
	// Import makes the types of pkg, which was read from the file at path, known to signatures.
	Import(path string, pkg *types.Package)
	// Function begins a function that keeps none of its pointers. signature begins at the list of parameters.
	Function(name, signature string)
	Param(name string) gotypes.Component
	Result() gotypes.Component
	// Frame returns the aligned address of room for some vectors on the stack.
	Frame(vectors int) Int
	// CheckStack is for a function whose frame is too large to skip that check.
	CheckStack()
	Return()
}

type integers interface {
	Int() Int
	// Variable returns a place for an integer that inner loops do not use, which is a register if they are plentiful.
	Variable() Operand
	Clear(dst Int)
	Set(dst, src Operand)
	SetAddress(dst Int, m Mem)
	Add(dst, src Operand)
	Sub(dst, src Operand)
	Multiply(dst, src Int, by Imm)
	ShiftLeft(dst Int, by Imm)
	Compare(a, b Operand)
	// CompareWord compares 32 bits of memory with b, for equality.
	CompareWord(a Mem, b uint32)

	Label(name string)
	// AlignLoop pads the code so that a hot loop can begin here.
	AlignLoop()
	// Jump tests the Compare just before it, or else compares the result of the Add or Sub just before it with zero.
	Jump(when Condition, label string)
	// JumpUnlessBit tests one of the low 32 bits.
	JumpUnlessBit(r Int, bit int, label string)
	// CountDown subtracts 1 from n, and jumps unless that leaves zero.
	CountDown(n Operand, label string)
	// Prefetch asks the cache of level 1 or 2 for an address, which need not be valid.
	Prefetch(m Mem, level int)
}

type vectors interface {
	Vec() Vec
	// Bits returns a constant with the bit pattern b in every 32 bits, and Pattern with the low bits of b in every lane.
	Bits(b uint32) Operand
	Pattern(b uint64) Operand
	ClearVec(dst Vec)
	// Move loads, stores or copies a vector. MoveAligned is for registers and frames.
	Move(dst, src Operand)
	MoveAligned(dst, src Operand)
	// Broadcast returns a new register with the element at src in every lane, and BroadcastInt with the low bits of src.
	Broadcast(src Mem) Vec
	BroadcastInt(src Int) Vec
	// LoadLow returns a new register that begins with some bytes at src, a power of two of them. The rest is undefined.
	LoadLow(src Mem, bytes int) Vec
	StoreLow(dst Mem, v Vec, bytes int)

	// Apply, Shift, MulAdd and Swap are those of [ISA], where the machine has an instruction.
	Apply(op Op, dst Operand, sources ...Operand)
	Shift(dst, src Operand, by int)
	MulAdd(a, b, c Operand) Operand
	Swap(v Operand, distance int) Vec
	// Blend takes yes in the lanes that mask selects and no in the others. A mask comes from a comparison or Negative.
	Blend(dst, mask, yes, no Operand)
	// Negative returns a mask for Blend of the lanes whose sign bit is set.
	Negative(v Operand) Operand
	// JumpUnlessAny jumps if a comparison's result holds in no lane.
	JumpUnlessAny(mask Vec, label string)
	// LoadQuads returns a new register with 16 bytes from each address, of which there are Bytes/16.
	LoadQuads(src ...Mem) Vec

	// TailMask returns the mask of the first n lanes, where n holds 1 to Lanes and is left unchanged. The mask also
	// serves narrower lanes. Unless all lanes have 32 bits, n must keep its value while the mask is in use, and a machine
	// that is no [Masker] may move a tail in a loop, which changes the flags.
	TailMask(n Int) Mask
	// Selected returns m as a mask for Blend.
	Selected(m Mask) Vec
	// LoadTail returns a new register with the lanes of src that m selects, and zeros in the rest, which are not read.
	LoadTail(src Mem, m Mask) Vec
	// StoreTail stores the lanes of v that m selects.
	StoreTail(dst Mem, v Vec, m Mask)
	// StoreBools stores the sign bit of each lane of v as a byte.
	StoreBools(dst Mem, v Operand)
}

type lanes interface {
	as(t Type) Machine
	// has and shifts report whether Apply and Shift can do something.
	has(op Op) bool
	shifts(by int) bool
	// resize is Convert between integers of different sizes.
	resize(to Type, v Vec) Vec
	// convert is Convert where one instruction does it, and otherwise returns nil.
	convert(to Type, v Vec) Vec
}

// LaneMultiplier is a [Machine] that multiplies by one lane of a register, and so needs no broadcasts.
type LaneMultiplier interface {
	// LoadFirst returns a new register with the float32 at src in its first lane.
	LoadFirst(src Mem) Vec
	// AccumulateLane adds a times one lane of b to dst.
	AccumulateLane(dst, a, b Vec, lane int)
}

// Masker is a [Machine] with mask registers, whose masked moves cost about as much as plain ones.
type Masker interface {
	// ByteMask is TailMask for a number of bytes, which it overwrites.
	ByteMask(bytes Int) Mask
}

// Mask selects the first lanes of a vector.
type Mask struct {
	count   Int               // of the lanes
	size    int               // of a lane, in bytes
	lanes   Vec               // without mask registers
	bits    reg.OpmaskVirtual // with them
	offsets []Int             // without masked moves: where each lane after the first is, or else the last that exists
}

// A Condition compares signed integers.
type Condition int

// The conditions of a jump.
const (
	Always Condition = iota
	Equal
	NotEqual
	Less
	AtMost
	Greater
	AtLeast
)

// An Op works on each lane of its sources a and b.
type Op int

// The operations. Integers wrap around, and have no Div or Sqrt. Comparisons give all ones where they hold.
const (
	Add Op = iota
	Sub
	Mul
	Div
	Max
	Min
	Sqrt
	Accumulate // dst += a*b, rounded once
	Residue    // dst = a*b - dst, rounded once
	And
	Or
	Xor
	AndNot // a &^ b
	Not
	Neg
	Abs

	// These are for floats. The integers are signed, and of the same size.
	Deduct // dst -= a*b, rounded once
	Floor
	Ceil
	Trunc
	RoundEven
	AddInt
	SubInt
	IntToFloat
	FloatToInt // as Convert

	// These are for integers. A shift is by b bits, fewer than a lane has.
	ShiftLeft
	ShiftRight // keeps the sign of signed lanes
	MulHalves  // of 64-bit lanes: the product of their low 32 bits, unsigned

	IsEqual
	IsNotEqual // true for NaN
	IsAtLeast
	IsLess
	IsAtMost
	IsGreater
	IsNotLess    // true for NaN
	IsNotAtLeast // true for NaN
	IsNumber     // takes one source twice
	IsNaN        // takes one source twice

	// Within each 16 bytes, these interleave the low or the high halves of a and b, by lanes or by pairs of lanes.
	ZipLow
	ZipHigh
	ZipLowPairs
	ZipHighPairs
)

// Bytes returns the size of a vector.
func (a *ISA) Bytes() int { return a.Type.Size() * a.Lanes }

// Begin begins a function, whose name gets the instruction set's suffix.
func (a *ISA) Begin(name, signature string) { a.Function(name+a.Suffix, signature) }

// Copy returns a new register that holds the integer src.
func (a *ISA) Copy(src Operand) Int {
	r := a.Int()
	a.Set(r, src)
	return r
}

// Address returns a new register that holds the address m.
func (a *ISA) Address(m Mem) Int {
	r := a.Int()
	a.SetAddress(r, m)
	return r
}

// Vecs returns n new vector registers.
func (a *ISA) Vecs(n int) []Vec {
	vs := make([]Vec, n)
	for i := range vs {
		vs[i] = a.Vec()
	}
	return vs
}

// Zero returns a new register that holds zeros.
func (a *ISA) Zero() Vec {
	v := a.Vec()
	a.ClearVec(v)
	return v
}

// Load returns a new register that holds the vector src, which need not be aligned.
func (a *ISA) Load(src Operand) Vec {
	v := a.Vec()
	a.Move(v, src)
	return v
}

// LoadGroup returns new registers that hold the Group vectors at src.
func (a *ISA) LoadGroup(src Mem) []Vec {
	vs := make([]Vec, a.Group)
	for i := range vs {
		vs[i] = a.Load(src.Offset(i * a.Bytes()))
	}
	return vs
}

// StoreGroup stores vs one after the other.
func (a *ISA) StoreGroup(dst Mem, vs []Vec) {
	for i, v := range vs {
		a.Move(dst.Offset(i*a.Bytes()), v)
	}
}

// Fold returns a new register that holds in every lane all the lanes of v, combined by op.
func (a *ISA) Fold(op Op, v Vec) Vec {
	for distance := a.Lanes / 2; distance > 0; distance /= 2 {
		swapped := a.Swap(v, distance)
		a.Apply(op, swapped, v, swapped)
		v = swapped
	}
	return v
}

// Const returns a constant with f in every lane.
func (a *ISA) Const(f float32) Operand { return a.Number(float64(f)) }

// StoreFirst stores the first lane of v.
func (a *ISA) StoreFirst(dst Mem, v Vec) { a.StoreLow(dst, v, a.Type.Size()) }

// Place returns where a scalar part of a parameter or result is.
func Place(c gotypes.Component) Mem {
	resolved, err := c.Resolve()
	if err != nil {
		panic(err)
	}
	return resolved.Addr
}
