package vmath

import (
	"math/cmplx"

	"github.com/runnel-ml/runnel/internal/base/dense"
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
	ComplexMul      = defineZip(mulComplex64, exactly, complexMul[complex64], complexMul[complex128])
	ComplexSquare   = ComplexUnary{squaring(ComplexMul.Narrow), squaring(ComplexMul.Wide)}
	ComplexMulNoNaN = defineZip(mulNoNaNComplex64, exactly, complexMulNoNaN[complex64], complexMulNoNaN[complex128])
	// ComplexSquaredDifference is x-y times its conjugate.
	ComplexSquaredDifference = defineZip(squaredDifferenceComplex64, exactly,
		squaredDistance[complex64], squaredDistance[complex128])

	// These take a function's result and then the upstream gradient.
	ComplexTanhGrad    = defineZip(tanhGradComplex64, exactly, tanhGrad[complex64], tanhGrad[complex128])
	ComplexSigmoidGrad = defineZip(sigmoidGradComplex64, exactly, sigmoidGrad[complex64], sigmoidGrad[complex128])
	// These, like ComplexSqrtGrad, also conjugate that result, and are zero wherever the upstream gradient is.
	ComplexReciprocalGrad = defineZip(reciprocalGradComplex64, exactly,
		slopes(reciprocalSlope[complex64]), slopes(reciprocalSlope[complex128]))
	ComplexRsqrtGrad = defineZip(rsqrtGradComplex64, exactly,
		slopes(rsqrtSlope[complex64]), slopes(rsqrtSlope[complex128]))
)

// These are within 4 ULP of the magnitude of their result.
var (
	Abs   = measure(absComplex64, cmplx.Abs)
	Angle = measure(angleComplex64, phase)

	ComplexDiv        = defineZip(divComplex64, nearly, div[complex64], div[complex128])
	ComplexDivNoNaN   = defineZip(divNoNaNComplex64, nearly, divNoNaN[complex64], divNoNaN[complex128])
	ComplexXdivy      = defineZip(xdivyComplex64, nearly, xdivy[complex64], xdivy[complex128])
	ComplexReciprocal = analytic(reciprocalComplex64, func(z complex128) complex128 { return 1 / z })
	ComplexSqrtGrad   = defineZip(sqrtGradComplex64, nearly, slopes(sqrtSlope[complex64]), slopes(sqrtSlope[complex128]))
	// ComplexSign scales a number that is not zero to length 1.
	ComplexSign = analytic(signComplex64, direction)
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

func analytic2(i id, f func(x, y complex128) complex128) ComplexBinary {
	return defineZip(i, nearly, eachComplexPair[complex64](f), eachComplexPair[complex128](f))
}

//go:noinline
func eachComplexPair[Z anyComplex](f func(x, y complex128) complex128) func(dst, x, y []Z) {
	return func(dst, x, y []Z) {
		for i, z := range x {
			dst[i] = Z(f(complex128(z), complex128(y[i])))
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

// product rounds each step in the width of Z, which Go's own does not.
func product[Z anyComplex](x, y Z) Z {
	if dense.SizeOf[Z]() == 8 {
		z, w := complex64(x), complex64(y)
		return Z(complex(float32(real(z)*real(w))-float32(imag(z)*imag(w)),
			float32(real(z)*imag(w))+float32(imag(z)*real(w))))
	}
	z, w := complex128(x), complex128(y)
	return Z(complex(float64(real(z)*real(w))-float64(imag(z)*imag(w)),
		float64(real(z)*imag(w))+float64(imag(z)*real(w))))
}

func complexMul[Z anyComplex](dst, x, y []Z) {
	for i, z := range x {
		dst[i] = product(z, y[i])
	}
}

func complexMulNoNaN[Z anyComplex](dst, x, y []Z) {
	for i, w := range y {
		dst[i] = unlessZero(w, product(x[i], w))
	}
}

func squaredDistance[Z anyComplex](dst, x, y []Z) {
	for i, z := range x {
		dst[i] = product(Z(cmplx.Conj(complex128(z-y[i]))), z-y[i])
	}
}

func tanhGrad[Z anyComplex](dst, y, dy []Z) {
	for i, z := range y {
		dst[i] = product(1-product(z, z), dy[i])
	}
}

func sigmoidGrad[Z anyComplex](dst, y, dy []Z) {
	for i, z := range y {
		dst[i] = product(product(z, dy[i]), 1-z)
	}
}

func reciprocalSlope[Z anyComplex](y, dy Z) Z { return product(product(-y, y), dy) }
func rsqrtSlope[Z anyComplex](y, dy Z) Z {
	return product(product(-0.5, product(dy, y)), product(y, y))
}
func sqrtSlope[Z anyComplex](y, dy Z) Z { return product(0.5, dy) / y }

//go:noinline
func slopes[Z anyComplex](slope func(y, dy Z) Z) func(dst, y, dy []Z) {
	return func(dst, y, dy []Z) {
		for i, z := range y {
			dst[i] = unlessZero(dy[i], slope(Z(cmplx.Conj(complex128(z))), dy[i]))
		}
	}
}

func phase(z complex128) float64 { return atan2(imag(z), real(z)) }

func direction(z complex128) complex128 {
	length := cmplx.Abs(z)
	return unlessZero(z, complex(real(z)/length, imag(z)/length))
}
