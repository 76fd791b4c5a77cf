package vmath

import "math"

// These give the same bits on every processor.
var (
	Floor = defineMap(floor32, exactly, floor[float32], floor[float64])
	Ceil  = defineMap(ceil32, exactly, ceil[float32], ceil[float64])
	// Round takes ties to the even number.
	Round = defineMap(round32, exactly, round[float32], round[float64])
	// Sign is -1, +0, 1 or NaN.
	Sign       = defineMap(sign32, exactly, sign[float32], sign[float64])
	Sqrt       = defineMap(sqrt32, exactly, sqrt[float32], sqrt[float64])
	Reciprocal = defineMap(reciprocal32, exactly, reciprocal[float32], reciprocal[float64])
	// NextAfter gives y where the two are equal, as C does, and so can go from one zero to the other.
	NextAfter = defineZip(nextAfter32, exactly, nextAfter(math.Nextafter32), nextAfter(math.Nextafter))

	IsNaN    = defineMap(isNaN32, exactly, areNaN[float32], areNaN[float64])
	IsInf    = defineMap(isInf32, exactly, areInf[float32], areInf[float64])
	IsFinite = defineMap(isFinite32, exactly, areFinite[float32], areFinite[float64])

	// These take a function's result and then the upstream gradient, and are zero wherever that is.
	ReciprocalGrad = defineZip(reciprocalGrad32, exactly, reciprocalGrad[float32], reciprocalGrad[float64])
	SqrtGrad       = defineZip(sqrtGrad32, exactly, sqrtGrad[float32], sqrtGrad[float64])
	RsqrtGrad      = defineZip(rsqrtGrad32, exactly, rsqrtGrad[float32], rsqrtGrad[float64])
)

// bit compiles to no branch.
func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

func floor[T float](dst, x []T) {
	for i, v := range x {
		dst[i] = T(math.Floor(float64(v)))
	}
}

func ceil[T float](dst, x []T) {
	for i, v := range x {
		dst[i] = T(math.Ceil(float64(v)))
	}
}

func round[T float](dst, x []T) {
	for i, v := range x {
		dst[i] = T(math.RoundToEven(float64(v)))
	}
}

func sqrt[T float](dst, x []T) {
	for i, v := range x {
		dst[i] = T(math.Sqrt(float64(v)))
	}
}

func reciprocal[T float](dst, x []T) {
	for i, v := range x {
		dst[i] = 1 / v
	}
}

func sign[T float](dst, x []T) {
	for i, v := range x {
		if dst[i] = v; !math.IsNaN(float64(v)) {
			dst[i] = T(bit(v > 0)) - T(bit(v < 0))
		}
	}
}

func nextAfter[T float](step func(x, y T) T) func(dst, x, y []T) {
	return func(dst, x, y []T) {
		for i, v := range y {
			if v != x[i] {
				v = step(x[i], v)
			}
			dst[i] = v
		}
	}
}

func finite[T float](x T) bool { return math.Abs(float64(x)) <= math.MaxFloat64 }

func areNaN[T float](dst []bool, x []T) {
	for i, v := range x {
		dst[i] = math.IsNaN(float64(v))
	}
}

func areInf[T float](dst []bool, x []T) {
	for i, v := range x {
		dst[i] = math.IsInf(float64(v), 0)
	}
}

func areFinite[T float](dst []bool, x []T) {
	for i, v := range x {
		dst[i] = finite(v)
	}
}

// unlessZero returns y, or zero if test is.
func unlessZero[T float | anyComplex](test, y T) T {
	if test == 0 {
		return 0
	}
	return y
}

func reciprocalGrad[T float](dst, y, dy []T) {
	for i, v := range y {
		dst[i] = unlessZero(dy[i], -v*v*dy[i])
	}
}

func sqrtGrad[T float](dst, y, dy []T) {
	for i, v := range y {
		dst[i] = unlessZero(dy[i], 0.5*dy[i]/v)
	}
}

func rsqrtGrad[T float](dst, y, dy []T) {
	for i, v := range y {
		dst[i] = unlessZero(dy[i], -0.5*(dy[i]*v)*(v*v))
	}
}
