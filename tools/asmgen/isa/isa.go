// Package isa lets a kernel be described once, in terms of lanes and virtual registers, and be generated for each
// instruction set. Registers and addresses are avo's types on every architecture.
package isa

import (
	"go/types"
	"math"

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

// ISA is a vector instruction set with 32-bit lanes.
type ISA struct {
	Machine
	Arch      string // as in GOARCH
	Suffix    string // ends the name of every function generated for it, and names its features in package cpu
	Lanes     int    // 32-bit lanes in a register
	Registers int    // vector registers
	Group     int    // neighbouring vectors that one instruction loads or stores

	MemoryOperands bool // arithmetic can read memory, at no more cost than a register
	MaxKeepsNaN    bool // Max and Min return NaN where either operand is NaN, rather than their second operand
}

var neonMachine = new(neon)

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
func Write(dir, pkg string) {
	writeAMD64(dir, pkg)
	neonMachine.write(dir, pkg)
}

// A Machine emits the code of one instruction set. The destination of an instruction comes first.
type Machine interface {
	functions
	integers
	vectors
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
	// Bits returns a constant with the bit pattern b in every lane.
	Bits(b uint32) Operand
	ClearVec(dst Vec)
	// Move loads, stores or copies a vector. MoveAligned is for registers and frames.
	Move(dst, src Operand)
	MoveAligned(dst, src Operand)
	// Broadcast returns a new register with the float32 at src in every lane.
	Broadcast(src Mem) Vec
	// StoreFirst stores the first lane of v.
	StoreFirst(dst Mem, v Vec)

	// Apply emits an operation of one or two sources, of which only the last may be other than a register.
	Apply(op Op, dst Operand, sources ...Operand)
	// Shift shifts each lane as a signed integer: left if by is positive, and otherwise right.
	Shift(dst, src Operand, by int)
	// MulAdd returns a register that holds a*b+c, rounded once. It may be a.
	MulAdd(a, b, c Operand) Operand
	// Blend takes yes in the lanes that mask selects and no in the others. A mask comes from a comparison or Negative.
	Blend(dst, mask, yes, no Operand)
	// Negative returns a mask for Blend of the lanes whose sign bit is set.
	Negative(v Operand) Operand
	// Swap returns a new register in which lane i holds lane i^distance of v. distance is a power of two.
	Swap(v Operand, distance int) Vec
	// LoadQuads returns a new register with four lanes from each address, of which there are Lanes/4.
	LoadQuads(src ...Mem) Vec

	// TailMask returns the mask of the first n lanes, where n holds 1 to Lanes and is left unchanged.
	TailMask(n Int) Mask
	// Selected returns m as a mask for Blend.
	Selected(m Mask) Vec
	// LoadTail returns a new register with the lanes of src that m selects, and zeros in the rest, which are not read.
	LoadTail(src Mem, m Mask) Vec
	// StoreTail stores the lanes of v that m selects.
	StoreTail(dst Mem, v Vec, m Mask)
	// LoadBools returns a mask of the lanes whose byte at src is not zero.
	LoadBools(src Mem) Vec
	// StoreBools stores the sign bit of each lane of v as a byte.
	StoreBools(dst Mem, v Operand)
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

// The operations. Comparisons give all ones where they hold.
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
	SubInt
	IntToFloat

	IsEqual
	IsLess
	IsAtMost
	IsGreater
	IsNotLess    // true for NaN
	IsNotAtLeast // true for NaN
	IsNumber     // takes one source twice
	IsNaN        // takes one source twice

	// Within each four lanes, these interleave the low or the high halves of a and b, by lanes or by pairs of lanes.
	ZipLow
	ZipHigh
	ZipLowPairs
	ZipHighPairs
)

// Bytes returns the size of a vector.
func (a *ISA) Bytes() int { return 4 * a.Lanes }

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
func (a *ISA) Const(f float32) Operand { return a.Bits(math.Float32bits(f)) }

// Place returns where a scalar part of a parameter or result is.
func Place(c gotypes.Component) Mem {
	resolved, err := c.Resolve()
	if err != nil {
		panic(err)
	}
	return resolved.Addr
}
