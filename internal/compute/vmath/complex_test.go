package vmath

import (
	"math"
	"math/cmplx"
	"slices"
	"testing"
)

func complexOperands[Z anyComplex, T float]() (x, y []Z) {
	a, b := operandsOf[T](samples)
	x, y = make([]Z, len(a)), make([]Z, len(a))
	join(x, a, b)
	for i := range y {
		y[i] = x[(i*i+7)%len(x)]
	}
	return x, y
}

// compareComplex measures the error of each part in ULP of the whole number, or of floor.
func compareComplex[Z anyComplex, T float](t *testing.T, f func(dst, x, y []Z), most, floor float64) {
	t.Helper()
	x, y := complexOperands[Z, T]()
	compare(t, f, x, y, most, func(_ int, got, want Z) float64 {
		g, w, size := parts[T]([]Z{got})[0], parts[T]([]Z{want})[0], max(cmplx.Abs(complex128(want)), floor)
		if most == 0 || math.IsNaN(size) || math.IsInf(size, 0) {
			size = 0
		}
		return max(ulps(g[0], w[0], size), ulps(g[1], w[1], size))
	})
}

// tamed returns f with the finite parts of its operands between -2 and 2, where it magnifies no error.
func tamed(f ComplexBinary) ComplexBinary {
	return ComplexBinary{tame[float32](f.Narrow), tame[float64](f.Wide)}
}

func tame[T float, Z anyComplex](f func(dst, x, y []Z)) func(dst, x, y []Z) {
	return func(dst, x, y []Z) {
		both := slices.Concat(x[:len(dst)], y[:len(dst)])
		for i, z := range parts[T](both) {
			for j, v := range z {
				if finite(v) {
					parts[T](both)[i][j] = T(math.Mod(min(max(float64(v), -1e6), 1e6), 2))
				}
			}
		}
		f(dst, both[:len(dst)], both[len(dst):])
	}
}

// underflow is a floor that ignores the sign of a result which has underflowed, since some processors fuse the twin.
const underflow = math.SmallestNonzeroFloat64

func TestComplexFunctions(t *testing.T) {
	lift := func(f ComplexUnary) ComplexBinary { return ComplexBinary{ignoringY(f.Narrow), ignoringY(f.Wide)} }
	for name, c := range map[string]struct {
		ComplexBinary
		most, floor float64
	}{
		"Conj": {lift(Conj), 0, 0}, "Mul": {ComplexMul, 0, 0}, "MulNoNaN": {ComplexMulNoNaN, 0, 0},
		"Div": {ComplexDiv, 4, underflow}, "DivNoNaN": {ComplexDivNoNaN, 4, underflow},
		"Xdivy":      {ComplexXdivy, 4, underflow},
		"Reciprocal": {lift(ComplexReciprocal), 4, 0}, "Sign": {lift(ComplexSign), 4, 0}, "Sqrt": {lift(ComplexSqrt), 4, 0},
		"Rsqrt": {lift(ComplexRsqrt), 8, 0}, "Exp": {lift(ComplexExp), 8, 0x1p-103}, "Log": {lift(ComplexLog), 4, 1},
		"Tanh": {lift(ComplexTanh), 8, 0}, "Tan": {lift(ComplexTan), 8, 0},
		"Sinh": {lift(ComplexSinh), 8, 0}, "Cosh": {lift(ComplexCosh), 8, 0},
		"Sin": {lift(ComplexSin), 8, 0}, "Cos": {lift(ComplexCos), 8, 0},
		"Asin": {lift(ComplexAsin), 8, underflow}, "Acos": {lift(ComplexAcos), 8, underflow},
		"Asinh": {lift(ComplexAsinh), 8, underflow}, "Acosh": {lift(ComplexAcosh), 8, underflow},
		"Atan": {lift(ComplexAtan), 8, underflow}, "Atanh": {lift(ComplexAtanh), 8, underflow},
		"Expm1": {lift(ComplexExpm1), 8, 1}, "Log1p": {lift(ComplexLog1p), 8, 1},
		"Sigmoid": {tamed(lift(ComplexSigmoid)), 8, 1},
		"Pow":     {tamed(ComplexBinary{ComplexPow64, complexMul[complex128]}), 8, 1},
		"Xlogy":   {tamed(ComplexXlogy), 8, 1}, "Xlog1py": {tamed(ComplexXlog1py), 8, 1},
		"TanhGrad": {ComplexTanhGrad, 0, 0}, "SigmoidGrad": {ComplexSigmoidGrad, 0, 0},
		"ReciprocalGrad": {ComplexReciprocalGrad, 0, 0}, "RsqrtGrad": {ComplexRsqrtGrad, 0, 0},
		"SquaredDifference": {ComplexSquaredDifference, 0, 0}, "SqrtGrad": {ComplexSqrtGrad, 4, underflow},
	} {
		t.Run(name+"64", func(t *testing.T) { compareComplex[complex64, float32](t, c.Narrow, c.most, c.floor) })
		t.Run(name+"128", func(t *testing.T) { compareComplex[complex128, float64](t, c.Wide, c.most, c.floor) })
	}
}

func compareMeasure[Z anyComplex, T float](t *testing.T, f func(dst []T, x []Z), most float64) {
	t.Helper()
	x, y := complexOperands[Z, T]()
	compare(t, ignoringY(f), x, y, most, func(_ int, got, want T) float64 { return ulps(got, want, 0) })
}

func TestMeasures(t *testing.T) {
	for most, f := range []Map[complex64, complex128, float32, float64]{Real, Imag, Abs, Angle} {
		compareMeasure(t, f.Narrow, float64(most/2*most))
		compareMeasure(t, f.Wide, float64(most/2*most))
	}
	x32, y32 := operandsOf[float32](samples)
	compare(t, Complex.Narrow, x32, y32, 0, func(_ int, got, want complex64) float64 {
		return ulps(real(got), real(want), 0) + ulps(imag(got), imag(want), 0)
	})
	x64, y64 := operandsOf[float64](samples)
	compare(t, Complex.Wide, x64, y64, 0, func(_ int, got, want complex128) float64 {
		return ulps(real(got), real(want), 0) + ulps(imag(got), imag(want), 0)
	})
}
