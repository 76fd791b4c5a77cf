package isa

import (
	"fmt"
	"math"
)

// This file makes what a machine lacks out of what it has.

// Apply emits an operation of one or two sources, of which only the last may be other than a register.
func (a *ISA) Apply(op Op, dst Operand, sources ...Operand) {
	if a.has(op) {
		a.Machine.Apply(op, dst, sources...)
		return
	}
	x := a.Register(sources[0])
	y := x
	if len(sources) > 1 {
		y = a.Register(sources[1])
	}
	a.Move(dst, a.emulate(op, dst, x, y))
}

func (a *ISA) emulate(op Op, dst Operand, x, y Vec) Vec {
	t := a.Type
	switch {
	case op == Not:
		return a.Do(Xor, x, a.Pattern(math.MaxUint64))
	case op == AddInt:
		return a.As(t.Signed()).Do(Add, x, y)
	case op == SubInt:
		return a.As(t.Signed()).Do(Sub, x, y)
	case op == IntToFloat:
		return a.As(t.Signed()).Convert(t, x)
	case op == FloatToInt:
		return a.Convert(t.Signed(), x)
	case op == Neg && t.IsFloat():
		return a.Do(Xor, x, a.Pattern(t.SignBit()))
	case op == Abs && t.IsFloat():
		return a.Do(And, x, a.Pattern(t.SignBit()-1))
	case !t.IsFloat():
		return a.emulateInteger(op, dst, x, y)
	}
	panic(fmt.Sprintf("isa: %s has no operation %d", t, op))
}

func (a *ISA) emulateInteger(op Op, dst Operand, x, y Vec) Vec {
	switch op {
	case Neg:
		return a.Do(Sub, a.Zero(), x)
	case Abs:
		if a.Type.IsUnsigned() {
			return x
		}
		return a.Choose(a.Negative(x), a.Do(Neg, x), x)
	case Mul:
		return a.multiply(x, y)
	case Accumulate:
		return a.Do(Add, dst, a.Do(Mul, x, y))
	case Max:
		return a.Choose(a.Do(IsGreater, x, y), x, y)
	case Min:
		return a.Choose(a.Do(IsGreater, x, y), y, x)
	case IsGreater: // of unsigned lanes
		sign := a.Load(a.Pattern(a.Type.SignBit()))
		return a.As(a.Type.Signed()).Do(IsGreater, a.Do(Xor, x, sign), a.Do(Xor, y, sign))
	case IsLess, IsNotAtLeast:
		return a.Do(IsGreater, y, x)
	case IsAtLeast, IsNotLess:
		return a.Do(IsAtMost, y, x)
	case IsAtMost:
		return a.Do(Not, a.Do(IsGreater, x, y))
	case IsNotEqual:
		return a.Do(Not, a.Do(IsEqual, x, y))
	case ShiftLeft:
		return a.shiftByLanes(x, y, 1)
	case ShiftRight:
		return a.shiftByLanes(x, y, -1)
	}
	panic(fmt.Sprintf("isa: %s has no operation %d", a.Type, op))
}

// multiply multiplies lanes of 8 or 64 bits.
func (a *ISA) multiply(x, y Vec) Vec {
	if a.Type.Size() == 1 {
		w := a.As(Uint16)
		odd := w.Do(Mul, w.Shifted(x, -8), w.Do(And, y, w.Pattern(0xff00)))
		return w.Do(Or, w.Do(And, w.Do(Mul, x, y), w.Pattern(0xff)), odd)
	}
	u := a.As(Uint64)
	cross := u.Do(Add, u.Do(MulHalves, u.Shifted(x, -32), y), u.Do(MulHalves, x, u.Shifted(y, -32)))
	return u.Do(Add, u.Shifted(cross, 32), u.Do(MulHalves, x, y))
}

// shiftByLanes shifts x by each bit of the counts in turn.
func (a *ISA) shiftByLanes(x, counts Vec, direction int) Vec {
	if u := a.As(a.Type.Unsigned()); direction < 0 && u.has(ShiftRight) {
		sign := u.Do(ShiftRight, a.Pattern(a.Type.SignBit()), counts)
		return a.Do(Sub, a.Do(Xor, u.Do(ShiftRight, x, counts), sign), sign)
	}
	for by := 1; by < a.Type.Width(); by *= 2 {
		bit := a.As(Uint16).Shifted(counts, a.Type.Width()-1-log2(by))
		x = a.Choose(a.Negative(bit), a.Shifted(x, direction*by), x)
	}
	return x
}

// Shift shifts each lane: left if by is positive, and otherwise right, which keeps the sign unless lanes are unsigned.
func (a *ISA) Shift(dst, src Operand, by int) {
	t := a.Type
	switch {
	case a.shifts(by):
		a.Machine.Shift(dst, src, by)
	case by > 0:
		a.Apply(And, dst, a.As(Uint16).Shifted(src, by), a.Pattern(0xff<<by))
	case t.IsUnsigned():
		a.Apply(And, dst, a.As(Uint16).Shifted(src, by), a.Pattern(0xff>>-by))
	default:
		s, sign := a.As(t.Signed()), a.Load(a.Pattern(t.SignBit()>>-by))
		s.Apply(Sub, dst, s.Do(Xor, a.As(t.Unsigned()).Shifted(src, by), sign), sign)
	}
}

// MulAdd returns a register that holds x*y+z, rounded once. It may be x.
func (a *ISA) MulAdd(x, y, z Operand) Operand {
	if a.Type.IsFloat() {
		return a.Machine.MulAdd(x, y, z)
	}
	return a.Do(Add, a.Do(Mul, x, y), z)
}

// Swap returns a new register in which lane i holds lane i^distance of v. distance is a power of two.
func (a *ISA) Swap(v Operand, distance int) Vec {
	bytes := distance * a.Type.Size()
	if bytes >= 4 {
		return a.as(Float32).Swap(v, bytes/4)
	}
	pairs := a.As(Uint16 + Type(log2(bytes)))
	return pairs.Do(Or, pairs.Shifted(v, 8*bytes), pairs.Shifted(v, -8*bytes))
}
