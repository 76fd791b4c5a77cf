package isa

// Convert returns the first lanes of v as the type to, in the first lanes of a register: as many as a vector of the
// wider type has. The rest is undefined, and the register may be v itself.
//
// Integers wrap around, and floats round to the nearest, halves by way of float32. A float becomes an integer by losing
// its fraction; outside the range of int32 or of a wider result, machines differ. Whatever is not zero is true.
func (a *ISA) Convert(to Type, v Vec) Vec {
	from := a.Type
	switch {
	case from == to:
		return v
	case from == Bool:
		return a.As(Uint8).Convert(to, v)
	case to == Bool && from.IsHalf():
		return a.As(Uint16).Convert(Bool, a.Do(Abs, v))
	case to == Bool:
		return a.BoolsOf(a.Do(IsNotEqual, v, a.Zero()))
	case !from.IsFloat() && !to.IsFloat():
		if from.Size() == to.Size() {
			return v
		}
		return a.resize(to, v)
	}
	if out := a.convert(to, v); out != nil {
		return out
	}
	via := func(t Type) Vec { return a.As(t).Convert(to, a.Convert(t, v)) }
	switch {
	case from == BFloat16 && to == Float32:
		return a.As(Uint32).Shifted(a.As(Uint16).resize(Uint32, v), 16)
	case from == Float32 && to == BFloat16:
		u := a.As(Uint32)
		return u.resize(Uint16, u.Shifted(a.carryToBFloat16(v), -16))
	case from.IsHalf() || to.IsHalf():
		return via(Float32)
	case from.Size() < 4 || to.Size() < 4:
		return via(Int32)
	case from == Float32 && to.Size() == 8:
		return via(Float64)
	case from == Float32: // to Uint32
		large := a.Do(IsAtLeast, v, a.Number(0x1p31))
		low := a.Convert(Int32, a.Do(Sub, v, a.Do(And, large, a.Number(0x1p31))))
		return a.Do(Xor, low, a.Shifted(large, 31))
	case from == Float64 && to.Size() == 8:
		return a.float64ToInteger(v)
	case from.Size() != to.Size() && (from == Float64 || to == Float64):
		return via(Int64)
	case from == Uint32:
		f, s := a.As(Float32), a.As(Int32)
		low := s.Convert(Float32, a.Do(And, v, a.Pattern(0xffff)))
		f.Apply(Accumulate, low, s.Convert(Float32, a.Shifted(v, -16)), f.Number(0x1p16))
		return low
	case to == Float32:
		v = a.roundToOdd(v)
		return via(Float64)
	}
	return a.integerToFloat64(v)
}

// carryToBFloat16 returns lanes whose high halves are the nearest bfloat16. A NaN keeps only its sign.
func (a *ISA) carryToBFloat16(v Vec) Vec {
	u := a.As(Uint32)
	odd := u.Do(And, u.Shifted(v, -16), u.Pattern(1))
	sum := u.Do(Add, u.Do(Add, v, u.Pattern(0x7fff)), odd)
	nan := u.Do(Or, u.Do(And, v, u.Pattern(1<<31)), u.Pattern(0x7fc00000))
	return a.Choose(a.Do(IsNaN, v, v), nan, sum)
}

// roundToOdd shortens 64-bit integers until a float64 holds them, in a way that leaves the nearest float32 the same.
func (a *ISA) roundToOdd(v Vec) Vec {
	const lost = 1<<11 - 1
	short := a.Do(AndNot, a.Do(Or, v, a.Do(Add, a.Do(And, v, a.Pattern(lost)), a.Pattern(lost))), a.Pattern(lost))
	u := a.As(Uint64)
	return a.Choose(u.Do(IsEqual, u.Shifted(a.Do(Abs, v), -53), u.Zero()), v, short)
}

// integerToFloat64 puts each half of a 64-bit integer under an exponent that gives it its weight, and adds them.
func (a *ISA) integerToFloat64(v Vec) Vec {
	f, u := a.As(Float64), a.As(Uint64)
	exponent, bias := uint64(0x4530000000000000), 0x1p84+0x1p52
	if !a.Type.IsUnsigned() {
		exponent, bias = exponent|1<<31, bias+0x1p63
	}
	high := f.Do(Sub, u.Do(Xor, u.Shifted(v, -32), u.Pattern(exponent)), f.Number(bias))
	return f.Do(Add, high, u.Do(Or, u.Do(And, v, u.Pattern(1<<32-1)), f.Number(0x1p52)))
}

// float64ToInteger finds each half of a 64-bit integer in the low bits of a sum with a large number.
func (a *ISA) float64ToInteger(v Vec) Vec {
	low := a.Do(Trunc, v)
	high := a.Do(Floor, a.Do(Mul, low, a.Number(0x1p-32)))
	a.Apply(Accumulate, low, high, a.Number(-0x1p32))
	low = a.Do(And, a.Do(Add, low, a.Number(0x1p52)), a.Pattern(1<<32-1))
	return a.Do(Or, a.Shifted(a.Do(Add, high, a.Number(0x1.8p52)), 32), low)
}

// BoolsOf returns a byte of 0 or 1 for each lane of a comparison's result.
func (a *ISA) BoolsOf(mask Vec) Vec {
	b := a.As(Uint8)
	return b.Do(And, a.As(a.Type.Unsigned()).Convert(Uint8, mask), b.Pattern(1))
}

// LoadLanes returns a new register whose first lanes are Lanes elements of the type t at src, which is no wider than a
// lane. They are not converted. tail is nil, or selects the elements that exist; the others are zero.
func (a *ISA) LoadLanes(t Type, src Mem, tail *Mask) Vec {
	if tail != nil {
		return a.As(t).LoadTail(src, *tail)
	}
	return a.LoadLow(src, a.Lanes*t.Size())
}

// StoreLanes is the inverse of LoadLanes.
func (a *ISA) StoreLanes(t Type, dst Mem, v Vec, tail *Mask) {
	if tail != nil {
		a.As(t).StoreTail(dst, v, *tail)
	} else {
		a.StoreLow(dst, v, a.Lanes*t.Size())
	}
}

// LoadAs is LoadLanes, and then Convert to the type of a lane.
func (a *ISA) LoadAs(t Type, src Mem, tail *Mask) Vec {
	return a.As(t).Convert(a.Type, a.LoadLanes(t, src, tail))
}

// StoreAs is Convert to t, and then StoreLanes.
func (a *ISA) StoreAs(t Type, dst Mem, v Vec, tail *Mask) {
	a.StoreLanes(t, dst, a.Convert(t, v), tail)
}

// MaskOf returns all ones in each lane whose bool, among the first bytes of v, is true.
func (a *ISA) MaskOf(v Vec) Vec {
	s := a.As(a.Type.Signed())
	if v = a.As(Bool).Convert(s.Type, v); s.Type == Int8 {
		return s.Do(IsNotEqual, v, s.Zero())
	}
	return s.Do(IsGreater, v, s.Zero())
}
