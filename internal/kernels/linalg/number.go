package linalg

import (
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/compute/factor"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

// number is what every dtype is computed in. The types are told apart by size, which the compiler does for free.
type number interface{ float32 | float64 | complex128 }

func isSingle[T number](x T) bool  { return unsafe.Sizeof(x) == 4 }
func isComplex[T number](x T) bool { return unsafe.Sizeof(x) == 16 }

// parts returns the real and imaginary parts of x.
func parts[T number](x T) (re, im float64) {
	switch p := unsafe.Pointer(&x); unsafe.Sizeof(x) {
	case 4:
		return float64(*(*float32)(p)), 0
	case 8:
		return *(*float64)(p), 0
	default:
		return real(*(*complex128)(p)), imag(*(*complex128)(p))
	}
}

func realPart[T number](x T) float64 {
	if unsafe.Sizeof(x) == 4 {
		return float64(*(*float32)(unsafe.Pointer(&x)))
	}
	return *(*float64)(unsafe.Pointer(&x))
}

func ofReal[T number](x float64) (y T) {
	if unsafe.Sizeof(y) == 4 {
		*(*float32)(unsafe.Pointer(&y)) = float32(x)
	} else {
		*(*float64)(unsafe.Pointer(&y)) = x
	}
	return y
}

func conj[T number](x T) T {
	if unsafe.Sizeof(x) == 16 {
		z := (*complex128)(unsafe.Pointer(&x))
		*z = complex(real(*z), -imag(*z))
	}
	return x
}

func abs[T number](x T) float64 {
	if unsafe.Sizeof(x) == 16 {
		return modulus(*(*complex128)(unsafe.Pointer(&x)))
	}
	return math.Abs(realPart(x))
}

func modulus(z complex128) float64 {
	if imag(z) == 0 {
		return math.Abs(real(z))
	}
	return hypot(real(z), imag(z))
}

// inRange reports whether a sum of squares has lost nothing to overflow or underflow.
func inRange(squares float64) bool { return squares > 0x1p-900 && squares < 0x1p900 }

// hypot is [math.Hypot], without its division where that is not needed.
func hypot(x, y float64) float64 {
	if squares := x*x + y*y; inRange(squares) {
		return math.Sqrt(squares)
	}
	return math.Hypot(x, y)
}

// norm returns the Euclidean length of x, without overflow on the way. It is not finite unless all of x is.
func norm[T number](x []T) float64 {
	var s0, s1, s2, s3 float64
	for _, v := range x {
		re, im := parts(v)
		if s0 += re * re; isComplex(v) {
			s0 += im * im
		}
		s0, s1, s2, s3 = s1, s2, s3, s0
	}
	if squares := s0 + s1 + s2 + s3; inRange(squares) {
		return math.Sqrt(squares)
	}
	most, sum := 0.0, 0.0
	for _, v := range x {
		most = max(most, abs(v))
	}
	if most == 0 {
		return 0
	}
	for _, v := range x {
		re, im := parts(v)
		sum += re/most*(re/most) + im/most*(im/most)
	}
	return most * math.Sqrt(sum)
}

// largest returns the index of the first of the greatest magnitudes in x, which is not empty.
func largest[T number](x []T) (index int) {
	most := abs(x[0])
	for i, v := range x {
		size := math.Abs(realPart(v))
		if isComplex(v) {
			size = abs(v)
		}
		if size > most {
			index, most = i, size
		}
	}
	return index
}

// axpy adds a*x to y.
func axpy[T number](y []T, a T, x []T) {
	for i, v := range x[:len(y)] {
		y[i] += T(a * v) // not fused, so that the same real matrices are singular on every processor
	}
}

// dot conjugates x.
func dot[T number](x, y []T) (sum T) {
	for i, v := range x {
		sum += conj(v) * y[i]
	}
	return sum
}

func scale[T number](x []T, by T) {
	for i := range x {
		x[i] *= by
	}
}

func divide[T number](x []T, by T) {
	if len(x) < 8 {
		for i := range x {
			x[i] /= by
		}
		return
	}
	divisor := [1]T{by}
	factor.Substitute(gemm.RowMajor(x, 1, len(x)), gemm.RowMajor(divisor[:], 1, 1), factor.Triangle{})
}

func conjugate[T number](x []T) {
	if isComplex(T(0)) {
		for i, v := range x {
			x[i] = conj(v)
		}
	}
}

func setReals[T number](dst []T, values []float64) {
	for i := range dst {
		dst[i] = ofReal[T](values[i])
	}
}
