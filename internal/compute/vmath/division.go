package vmath

import "math"

// These give the same bits on every processor.
var (
	// FloorDiv and TruncateDiv make a whole number of a quotient that has been rounded.
	FloorDiv    = defineZip(floorDiv32, exactly, wholeQuotient(floor[float32]), wholeQuotient(floor[float64]))
	TruncateDiv = defineZip(truncateDiv32, exactly, wholeQuotient(trunc[float32]), wholeQuotient(trunc[float64]))
	// Mod has the sign of x, and FloorMod that of y.
	Mod      = binary(mod32, math.Mod)
	FloorMod = binary(floorMod32, func(x, y float64) float64 { return withSignOf(math.Mod(x, y), y) })
	// DivNoNaN is zero wherever y is, and Xdivy wherever x is.
	DivNoNaN = defineZip(divNoNaN32, exactly, divNoNaN[float32], divNoNaN[float64])
	Xdivy    = defineZip(xdivy32, exactly, xdivy[float32], xdivy[float64])
)

// These divide integers by others that are not zero.
var (
	DivInt      = defineZip(divInt32, exactly, div[int32], div[int64])
	ModInt      = defineZip(modInt32, exactly, mod[int32], mod[int64])
	FloorDivInt = defineZip(floorDivInt32, exactly, floorDiv[int32], floorDiv[int64])
	FloorModInt = defineZip(floorModInt32, exactly, floorMod[int32], floorMod[int64])
	DivUint     = defineZip(divUint32, exactly, div[uint32], div[uint64])
	ModUint     = defineZip(modUint32, exactly, mod[uint32], mod[uint64])
)

type integer interface {
	int32 | int64 | uint32 | uint64
}

func trunc[T float](dst, x []T) {
	for i, v := range x {
		dst[i] = T(math.Trunc(float64(v)))
	}
}

func wholeQuotient[T float](whole func(dst, x []T)) func(dst, x, y []T) {
	return func(dst, x, y []T) {
		div(dst, x, y)
		whole(dst, dst)
	}
}

func div[T float | integer | anyComplex](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v / y[i]
	}
}

func mod[T integer](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v % y[i]
	}
}

func divNoNaN[T float | anyComplex](dst, x, y []T) {
	for i, v := range y {
		dst[i] = unlessZero(v, x[i]/v)
	}
}

func xdivy[T float | anyComplex](dst, x, y []T) {
	for i, v := range x {
		if v != 0 {
			v /= y[i]
		}
		dst[i] = v
	}
}

func floorDiv[T integer](dst, x, y []T) {
	for i, v := range x {
		d := y[i]
		dst[i] = v/d - T(bit(v%d != 0)&bit(v^d < 0))
	}
}

func floorMod[T integer](dst, x, y []T) {
	for i, v := range x {
		d := y[i]
		r := v % d
		dst[i] = r + d*T(bit(r != 0)&bit(r^d < 0))
	}
}

// withSignOf turns the remainder of a truncating division into that of a flooring one.
func withSignOf(remainder, divisor float64) float64 {
	if remainder != 0 && (remainder < 0) != (divisor < 0) {
		return remainder + divisor
	}
	return remainder
}
