package dense

import "math"

// F16 holds the bits of an IEEE 754 half-precision number.
type F16 uint16

// BF16 holds the bits of a bfloat16: the upper half of a float32.
type BF16 uint16

// Float32 returns h exactly.
func (h F16) Float32() float32 {
	sign, rest := uint32(h&0x8000)<<16, uint32(h&0x7fff)
	switch {
	case rest >= 0x7c00: // infinity or NaN
		return math.Float32frombits(sign | 0x7f800000 | rest<<13)
	case rest < 0x400: // subnormal
		return math.Float32frombits(sign | math.Float32bits(float32(rest)*0x1p-24))
	}
	return math.Float32frombits(sign | (rest<<13 + (127-15)<<23))
}

// ToF16 rounds f to the nearest half, ties to even.
func ToF16(f float32) F16 {
	bits := math.Float32bits(f)
	sign, rest := F16(bits>>16&0x8000), bits&0x7fffffff
	switch {
	case rest > 0x7f800000:
		return sign | 0x7e00
	case rest >= (127+16)<<23:
		return sign | 0x7c00
	case rest < (127-14)<<23: // Adding 0.5 leaves the rounded subnormal in the low bits.
		return sign | F16(math.Float32bits(math.Float32frombits(rest)+0.5)-math.Float32bits(0.5))
	}
	return sign | F16((rest-(127-15)<<23+0xfff+rest>>13&1)>>13)
}

// Float32 returns h exactly.
func (h BF16) Float32() float32 { return math.Float32frombits(uint32(h) << 16) }

// ToBF16 rounds f to the nearest bfloat16, ties to even.
func ToBF16(f float32) BF16 {
	bits := math.Float32bits(f)
	if bits&0x7fffffff > 0x7f800000 {
		return BF16(bits>>16&0x8000) | 0x7fc0
	}
	return BF16((bits + 0x7fff + bits>>16&1) >> 16)
}
