package vmath

import (
	"math"
	"math/cmplx"
)

type (
	anyComplex interface{ complex64 | complex128 }

	// ComplexUnary is a function of a complex number.
	ComplexUnary = Map[complex64, complex128, complex64, complex128]
	// ComplexBinary is a function of two complex numbers.
	ComplexBinary = Zip[complex64, complex128, complex64, complex128]
)

// These give the same bits on every processor.
var (
	Complex = defineZip(joinComplex64, exactly, join[float32, complex64], join[float64, complex128])
	Real    = defineMap(realComplex64, exactly, part[complex64, float32](0), part[complex128, float64](0))
	Imag    = defineMap(imagComplex64, exactly, part[complex64, float32](1), part[complex128, float64](1))
	Conj    = defineMap(conjComplex64, exactly, conj[complex64], conj[complex128])
	// ComplexMul rounds each product, so that a number times its conjugate is real.
	ComplexMul      = complexProduct(mulComplex64, false)
	ComplexSquare   = ComplexUnary{squaring(ComplexMul.Narrow), squaring(ComplexMul.Wide)}
	ComplexMulNoNaN = complexProduct(mulNoNaNComplex64, true)

	// These are TensorFlow's ops of the same names, made of such products.
	ComplexTanhGrad          = ofProducts(tanhGradComplex64, tanhGradParts[float32], tanhGradParts[float64])
	ComplexSigmoidGrad       = ofProducts(sigmoidGradComplex64, sigmoidGradParts[float32], sigmoidGradParts[float64])
	ComplexSquaredDifference = ofProducts(squaredDifferenceComplex64, squaredDistance[float32], squaredDistance[float64])
)

// These are within 8 ULP of the magnitude of their result, or of 1 for the logarithm.
var (
	Abs   = measure(absComplex64, cmplx.Abs)
	Angle = measure(angleComplex64, phase)

	ComplexDiv        = defineZip(divComplex64, nearly, complexDiv[complex64], complexDiv[complex128])
	ComplexDivNoNaN   = defineZip(divNoNaNComplex64, nearly, divNoNaN[complex64], divNoNaN[complex128])
	ComplexXdivy      = defineZip(xdivyComplex64, nearly, xdivy[complex64], xdivy[complex128])
	ComplexReciprocal = analytic(reciprocalComplex64, func(z complex128) complex128 { return 1 / z })
	// ComplexSign scales a number that is not zero to length 1.
	ComplexSign  = analytic(signComplex64, direction)
	ComplexSqrt  = analytic(sqrtComplex64, cmplx.Sqrt)
	ComplexRsqrt = analytic(rsqrtComplex64, func(z complex128) complex128 { return 1 / cmplx.Sqrt(z) })
	ComplexExp   = analytic(expComplex64, cmplx.Exp)
	ComplexLog   = analytic(logComplex64, func(z complex128) complex128 { return complex(log(cmplx.Abs(z)), phase(z)) })
	ComplexTanh  = analytic(tanhComplex64, complexTanh)
)

func analytic(i id, f func(complex128) complex128) ComplexUnary {
	return defineMap(i, nearly, eachComplex[complex64](f), eachComplex[complex128](f))
}

//go:noinline
func eachComplex[Z anyComplex](f func(complex128) complex128) func(dst, x []Z) {
	return func(dst, x []Z) {
		for i, z := range x {
			dst[i] = Z(f(complex128(z)))
		}
	}
}

func measure(i id, f func(complex128) float64) Map[complex64, complex128, float32, float64] {
	return defineMap(i, nearly, measures[complex64, float32](f), measures[complex128, float64](f))
}

//go:noinline
func measures[Z anyComplex, T float](f func(complex128) float64) func(dst []T, x []Z) {
	return func(dst []T, x []Z) {
		for i, z := range x {
			dst[i] = T(f(complex128(z)))
		}
	}
}

// parts views complex numbers as their real and imaginary parts, of type T.
func parts[T float, Z anyComplex](x []Z) [][2]T { return slice[[2]T](address(x, 0), len(x)) }

func join[T float, Z anyComplex](dst []Z, re, im []T) {
	out := parts[T](dst)
	for i, v := range re {
		out[i] = [2]T{v, im[i]}
	}
}

//go:noinline
func part[Z anyComplex, T float](which int) func(dst []T, x []Z) {
	return func(dst []T, x []Z) {
		for i, z := range parts[T](x) {
			dst[i] = z[which]
		}
	}
}

func conj[Z anyComplex](dst, x []Z) {
	for i, z := range x {
		dst[i] = Z(cmplx.Conj(complex128(z)))
	}
}

func complexProduct(i id, noNaN bool) ComplexBinary {
	return defineZip(i, exactly, complexMul[complex64, float32](noNaN), complexMul[complex128, float64](noNaN))
}

//go:noinline
func complexMul[Z anyComplex, T float](noNaN bool) func(dst, x, y []Z) {
	return func(dst, x, y []Z) {
		out, right := parts[T](dst), parts[T](y)
		for i, z := range parts[T](x) {
			if w := right[i]; noNaN && y[i] == 0 {
				dst[i] = 0
			} else {
				out[i] = product(z, w)
			}
		}
	}
}

func product[T float](z, w [2]T) [2]T {
	return [2]T{T(z[0]*w[0]) - T(z[1]*w[1]), T(z[0]*w[1]) + T(z[1]*w[0])}
}

func minus[T float](z, w [2]T) [2]T { return [2]T{z[0] - w[0], z[1] - w[1]} }

func tanhGradParts[T float](y, dy [2]T) [2]T    { return product(minus([2]T{1}, product(y, y)), dy) }
func sigmoidGradParts[T float](y, dy [2]T) [2]T { return product(product(y, dy), minus([2]T{1}, y)) }

func squaredDistance[T float](z, w [2]T) [2]T {
	d := minus(z, w)
	return product([2]T{d[0], -d[1]}, d)
}

func ofProducts(i id, narrow func(z, w [2]float32) [2]float32, wide func(z, w [2]float64) [2]float64) ComplexBinary {
	return defineZip(i, exactly, eachOfParts[complex64](narrow), eachOfParts[complex128](wide))
}

//go:noinline
func eachOfParts[Z anyComplex, T float](f func(z, w [2]T) [2]T) func(dst, x, y []Z) {
	return func(dst, x, y []Z) {
		out, right := parts[T](dst), parts[T](y)
		for i, z := range parts[T](x) {
			out[i] = f(z, right[i])
		}
	}
}

func complexDiv[Z anyComplex](dst, x, y []Z) {
	for i, z := range x {
		dst[i] = z / y[i]
	}
}

func phase(z complex128) float64 { return atan2(imag(z), real(z)) }

func direction(z complex128) complex128 {
	length := cmplx.Abs(z)
	return unlessZero(z, complex(real(z)/length, imag(z)/length))
}

// complexTanh mends that of package cmplx, which overflows for large arguments and cancels near the poles.
func complexTanh(z complex128) complex128 {
	if x := real(z); math.Abs(x) > 20 {
		return complex(math.Copysign(1, x), 2*math.Sin(2*imag(z))*math.Exp(-2*math.Abs(x)))
	}
	if cmplx.IsInf(z) || cmplx.IsNaN(z) {
		return cmplx.Tanh(z)
	}
	s := math.Sinh(real(z))
	sin, cos := math.Sincos(imag(z))
	divisor := s*s + cos*cos
	return complex(s*math.Cosh(real(z))/divisor, sin*cos/divisor)
}
