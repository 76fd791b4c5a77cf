package vmath

import (
	"math"
	"math/cmplx"
)

// The elementary functions of complex numbers are within 8 ULP of the magnitude of their result. Near a zero of a
// logarithm or of Expm1, that is of 1, and the sigmoid loses more near its poles.
var (
	ComplexSqrt    = analytic(sqrtComplex64, complexSqrt)
	ComplexRsqrt   = analytic(rsqrtComplex64, func(z complex128) complex128 { return 1 / complexSqrt(z) })
	ComplexExp     = analytic(expComplex64, cmplx.Exp)
	ComplexExpm1   = analytic(expm1Complex64, complexExpm1)
	ComplexLog     = analytic(logComplex64, complexLog)
	ComplexLog1p   = analytic(log1pComplex64, complexLog1p)
	ComplexSigmoid = analytic(sigmoidComplex64, func(z complex128) complex128 { return 1 / (1 + cmplx.Exp(-z)) })
	ComplexXlogy   = analytic2(xlogyComplex64, times(complexLog))
	ComplexXlog1py = analytic2(xlog1pyComplex64, times(complexLog1p))
	// ComplexPow64 is for complex64. A formula for complex128 would not give whole powers exactly.
	ComplexPow64 = define2(powComplex64, nearly, eachComplexPair[complex64](cmplx.Pow))

	ComplexSinh  = analytic(sinhComplex64, cmplx.Sinh)
	ComplexCosh  = analytic(coshComplex64, cmplx.Cosh)
	ComplexTanh  = analytic(tanhComplex64, complexTanh)
	ComplexSin   = analytic(sinComplex64, cmplx.Sin)
	ComplexCos   = analytic(cosComplex64, cmplx.Cos)
	ComplexTan   = analytic(tanComplex64, unlessVast(turned(complexTanh), cmplx.Tan))
	ComplexAsin  = analytic(asinComplex64, unlessVast(complexAsin, turned(cmplx.Asinh)))
	ComplexAcos  = analytic(acosComplex64, unlessVast(complexAcos, cmplx.Acos))
	ComplexAtan  = analytic(atanComplex64, turned(complexAtanh))
	ComplexAsinh = analytic(asinhComplex64, unlessVast(turned(complexAsin), cmplx.Asinh))
	ComplexAcosh = analytic(acoshComplex64, unlessVast(complexAcosh, cmplx.Acosh))
	ComplexAtanh = analytic(atanhComplex64, complexAtanh)
)

// The twins below mend those of package cmplx, which overflow for large arguments or cancel for small ones.

func complexSqrt(z complex128) complex128 {
	w := cmplx.Sqrt(z)
	return complex(real(w), math.Copysign(imag(w), imag(z)))
}

func complexExpm1(z complex128) complex128 {
	grown, half := math.Expm1(real(z)), math.Sin(imag(z)/2)
	return complex(grown-2*(grown+1)*half*half, (grown+1)*math.Sin(imag(z)))
}

func complexLog(z complex128) complex128 { return complex(log(cmplx.Abs(z)), phase(z)) }

func complexLog1p(z complex128) complex128 {
	if x, y := real(z), imag(z); cmplx.Abs(z) < 0.5 {
		return complex(math.Log1p(x*(2+x)+y*y)/2, math.Atan2(y, 1+x))
	}
	return complexLog(plus(z, 1))
}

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

// plus keeps the sign of an imaginary zero.
func plus(z complex128, x float64) complex128 { return complex(real(z)+x, imag(z)) }

func complexAsin(z complex128) complex128 {
	s, t := complexSqrt(plus(-z, 1)), complexSqrt(plus(z, 1))
	return complex(atan2(real(z), real(s*t)), math.Asinh(imag(cmplx.Conj(s)*t)))
}

func complexAcos(z complex128) complex128 {
	s, t := complexSqrt(plus(-z, 1)), complexSqrt(plus(z, 1))
	return complex(2*atan2(real(s), real(t)), math.Asinh(imag(cmplx.Conj(t)*s)))
}

func complexAcosh(z complex128) complex128 {
	s, t := complexSqrt(plus(z, -1)), complexSqrt(plus(z, 1))
	return complex(math.Asinh(real(cmplx.Conj(s)*t)), 2*atan2(imag(s), real(t)))
}

func complexAtanh(z complex128) complex128 {
	a, y := math.Abs(real(z)), imag(z)
	if distance := (1-a)*(1-a) + y*y; distance > 1e-30 && distance < 1e300 {
		return complex(math.Copysign(math.Log1p(4*a/distance)/4, real(z)), atan2(2*y, (1-a)*(1+a)-y*y)/2)
	}
	d := complexLog1p(z) - complexLog1p(-z)
	return complex(real(d)/2, imag(d)/2)
}

// unlessVast returns the function that is moderate where the parts of its argument are, and elsewhere vast.
func unlessVast(moderate, vast func(complex128) complex128) func(complex128) complex128 {
	return func(z complex128) complex128 {
		if math.Abs(real(z))+math.Abs(imag(z)) <= math.MaxFloat64/4 {
			return moderate(z)
		}
		return vast(z)
	}
}

// turned returns f(iz)/i, which exchanges circular and hyperbolic functions, keeping the signs of zeros.
func turned(f func(complex128) complex128) func(complex128) complex128 {
	return func(z complex128) complex128 {
		w := f(complex(-imag(z), real(z)))
		return complex(imag(w), -real(w))
	}
}
