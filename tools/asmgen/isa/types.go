package isa

import (
	"math"
	"strings"
)

// A Type is what a lane or an element of memory holds.
type Type int

// The types. Float16, BFloat16 and Bool have no arithmetic: they are converted, or moved as bits.
const (
	Float32 Type = iota
	Float64
	Float16
	BFloat16
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Bool
)

// Some lists of types.
var (
	Floats   = []Type{Float32, Float64}
	Signed   = []Type{Int8, Int16, Int32, Int64}
	Unsigned = []Type{Uint8, Uint16, Uint32, Uint64}
)

func (t Type) String() string {
	return strings.Fields("Float32 Float64 Float16 BFloat16 Int8 Int16 Int32 Int64 Uint8 Uint16 Uint32 Uint64 Bool")[t]
}

// Go returns the type of Go that holds t.
func (t Type) Go() string {
	if t.IsHalf() {
		return "uint16"
	}
	return strings.ToLower(t.String())
}

// Size returns the number of bytes of t.
func (t Type) Size() int { return [...]int{4, 8, 2, 2, 1, 2, 4, 8, 1, 2, 4, 8, 1}[t] }

// Width returns the number of bits of t.
func (t Type) Width() int { return 8 * t.Size() }

// IsFloat reports whether t is a floating-point type of any size.
func (t Type) IsFloat() bool { return t <= BFloat16 }

// IsHalf reports whether t is Float16 or BFloat16.
func (t Type) IsHalf() bool { return t == Float16 || t == BFloat16 }

// IsUnsigned reports whether t is an unsigned integer or Bool.
func (t Type) IsUnsigned() bool { return t >= Uint8 }

// Signed returns the signed integer of t's size.
func (t Type) Signed() Type { return Int8 + Type(log2(t.Size())) }

// Unsigned returns the unsigned integer of t's size.
func (t Type) Unsigned() Type { return Uint8 + Type(log2(t.Size())) }

// SignBit returns the top bit of t.
func (t Type) SignBit() uint64 { return 1 << (t.Width() - 1) }

// repeated returns 64 bits whose every lane of type t holds the low bits of b.
func (t Type) repeated(b uint64) uint64 {
	ones := uint64(math.MaxUint64) >> (64 - t.Width())
	return (b & ones) * (math.MaxUint64 / ones)
}

func log2(n int) int { return math.Ilogb(float64(n)) }

// As returns the same machine, in the same function, with lanes of type t.
func (a *ISA) As(t Type) *ISA {
	view := *a
	view.Machine, view.Type, view.Lanes = a.as(t), t, a.Bytes()/t.Size()
	return &view
}

// Number returns a constant with f in every lane.
func (a *ISA) Number(f float64) Operand {
	switch a.Type {
	case Float32:
		return a.Pattern(uint64(math.Float32bits(float32(f))))
	case Float64:
		return a.Pattern(math.Float64bits(f))
	case Float16, BFloat16:
		panic("isa: a constant half needs Pattern")
	}
	return a.Pattern(uint64(int64(f)))
}

// Do returns a new register that holds the result of op. Any source may be a constant or in memory.
func (a *ISA) Do(op Op, sources ...Operand) Vec {
	out := a.Vec()
	a.Apply(op, out, append([]Operand{a.Register(sources[0])}, sources[1:]...)...)
	return out
}

// Register returns src if it is a register, and otherwise a new one that holds it.
func (a *ISA) Register(src Operand) Vec {
	if v, ok := src.(Vec); ok {
		return v
	}
	return a.Load(src)
}

// Shifted is Shift into a new register.
func (a *ISA) Shifted(src Operand, by int) Vec {
	out := a.Vec()
	a.Shift(out, a.Register(src), by)
	return out
}

// Choose is Blend into a new register.
func (a *ISA) Choose(mask, yes, no Operand) Vec {
	out := a.Vec()
	a.Blend(out, mask, yes, a.Register(no))
	return out
}
