package elementwise

import (
	"math"
	"math/cmplx"

	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	// chain is the gradient of a function whose derivative is the op name.
	chain := func(name string) loop.Gradient {
		return loop.FromInput(func(g *op.Backward, dy, x value) value { return g.Mul(dy, g.Op(name, x)) })
	}
	// inverse is the gradient of the inverse of a function whose derivative is the op name.
	inverse := func(name string) loop.Gradient {
		return loop.FromOutput(func(g *op.Backward, dy, y value) value { return g.Div(dy, g.Op(name, y)) })
	}
	oneMinusSquare := func(g *op.Backward, x value) value { return g.Sub(one(g, x), g.Op("Square", x)) }
	arcsine := func(g *op.Backward, dy, x value) value { return over(g, dy, g.Op("Sqrt", oneMinusSquare(g, x))) }
	gaussian := func(factor float64) loop.Gradient {
		return loop.FromInput(func(g *op.Backward, dy, x value) value {
			return g.Mul(scale(g, dy, factor), g.Op("Exp", g.Neg(g.Op("Square", x))))
		})
	}

	loop.Define("Sin", loop.Op{Loops: analytic(vec.Sin, math.Sin, cmplx.Sin), Grad: chain("Cos")})
	loop.Define("Cos", loop.Op{
		Loops: analytic(vec.Cos, math.Cos, cmplx.Cos),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return g.Mul(g.Neg(dy), g.Op("Sin", x)) }),
	})
	loop.Define("Tan", loop.Op{
		Loops: analytic(nil, math.Tan, cmplx.Tan),
		Grad: loop.FromInput(func(g *op.Backward, dy, x value) value {
			return over(g, dy, g.Op("Square", g.Op("Cos", x)))
		}),
	})
	loop.Define("Asin", loop.Op{Loops: analytic(nil, asin, turned(complexAsinh)), Grad: loop.FromInput(arcsine)})
	loop.Define("Acos", loop.Op{
		Loops: analytic(nil, acos, cmplx.Acos),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return arcsine(g, g.Neg(dy), x) }),
	})
	loop.Define("Atan", loop.Op{
		Loops: analytic(nil, math.Atan, turned(complexAtanh)),
		Grad: loop.FromInput(func(g *op.Backward, dy, x value) value {
			return over(g, dy, g.Add(one(g, x), g.Op("Square", x)))
		}),
	})
	overRadius := func(g *op.Backward, dz, y, x value) value {
		return g.Div(dz, g.Add(g.Op("Square", y), g.Op("Square", x)))
	}
	loop.Define("Atan2", loop.Op{
		Loops: loop.Func2(atan2),
		Grad: loop.Partials(op.SavesInputs,
			func(g *op.Backward, dz, y, x value) value { return g.Mul(x, overRadius(g, dz, y, x)) },
			func(g *op.Backward, dz, y, x value) value { return g.Mul(g.Neg(y), overRadius(g, dz, y, x)) }),
	})
	loop.Define("Sinh", loop.Op{Loops: analytic(nil, sinh, cmplx.Sinh), Grad: chain("Cosh")})
	loop.Define("Cosh", loop.Op{Loops: analytic(nil, cosh, cmplx.Cosh), Grad: chain("Sinh")})
	loop.Define("Asinh", loop.Op{Loops: analytic(nil, math.Asinh, complexAsinh), Grad: inverse("Cosh")})
	loop.Define("Acosh", loop.Op{Loops: analytic(nil, math.Acosh, cmplx.Acosh), Grad: inverse("Sinh")})
	loop.Define("Atanh", loop.Op{
		Loops: analytic(nil, math.Atanh, complexAtanh),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return over(g, dy, oneMinusSquare(g, x)) }),
	})
	loop.Define("Erf", loop.Op{Loops: analytic(vec.Erf, math.Erf, nil), Grad: gaussian(2 / math.SqrtPi)})
	loop.Define("Erfc", loop.Op{Loops: analytic(vec.Erfc, math.Erfc, nil), Grad: gaussian(-2 / math.SqrtPi)})
}

// atan2 keeps the sign of y, which package math loses where y/x underflows.
func atan2(y, x float64) float64 { return math.Copysign(math.Atan2(y, x), y) }

// asin and acos keep their precision near 1 and -1, where those of package math lose half of it.
func asin(x float64) float64 { return math.Atan2(x, math.Sqrt((1-x)*(1+x))) }
func acos(x float64) float64 { return math.Atan2(math.Sqrt((1-x)*(1+x)), x) }

func sinh(x float64) float64 {
	if math.Abs(x) > nearOverflow {
		return math.Copysign(halfExp(math.Abs(x)), x)
	}
	return math.Sinh(x)
}

func cosh(x float64) float64 {
	if math.Abs(x) > nearOverflow {
		return halfExp(math.Abs(x))
	}
	return math.Cosh(x)
}

// The functions below mend those of package cmplx, which overflow for large arguments or cancel for small ones.

func complexTanh(z complex128) complex128 {
	if x := real(z); math.Abs(x) > 20 {
		return complex(math.Copysign(1, x), 2*math.Sin(2*imag(z))*math.Exp(-2*math.Abs(x)))
	}
	return cmplx.Tanh(z)
}

func complexAtanh(z complex128) complex128 {
	d := complexLog1p(z) - complexLog1p(-z)
	return complex(real(d)/2, imag(d)/2)
}

func complexAsinh(z complex128) complex128 {
	if cmplx.Abs(z) < 0.25 {
		return complexLog1p(z + z*z/(1+cmplx.Sqrt(1+z*z)))
	}
	return cmplx.Asinh(z)
}

// turned returns f(iz)/i, the circular counterpart of a hyperbolic function, keeping the signs of zeros.
func turned(f func(complex128) complex128) func(complex128) complex128 {
	return func(z complex128) complex128 {
		w := f(complex(-imag(z), real(z)))
		return complex(imag(w), -real(w))
	}
}
