package elementwise

import (
	"math"
	"math/cmplx"

	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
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

	loop.Define("Sin", loop.Op{Loops: continued(vmath.Sin, cmplx.Sin), Grad: chain("Cos")})
	loop.Define("Cos", loop.Op{
		Loops: continued(vmath.Cos, cmplx.Cos),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return g.Mul(g.Neg(dy), g.Op("Sin", x)) }),
	})
	loop.Define("Tan", loop.Op{
		Loops: continued(vmath.Tan, cmplx.Tan),
		Grad: loop.FromInput(func(g *op.Backward, dy, x value) value {
			return over(g, dy, g.Op("Square", g.Op("Cos", x)))
		}),
	})
	loop.Define("Asin", loop.Op{Loops: continued(vmath.Asin, turned(complexAsinh)), Grad: loop.FromInput(arcsine)})
	loop.Define("Acos", loop.Op{
		Loops: continued(vmath.Acos, cmplx.Acos),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return arcsine(g, g.Neg(dy), x) }),
	})
	loop.Define("Atan", loop.Op{
		Loops: continued(vmath.Atan, turned(complexAtanh)),
		Grad: loop.FromInput(func(g *op.Backward, dy, x value) value {
			return over(g, dy, g.Add(one(g, x), g.Op("Square", x)))
		}),
	})
	overRadius := func(g *op.Backward, dz, y, x value) value {
		return g.Div(dz, g.Add(g.Op("Square", y), g.Op("Square", x)))
	}
	loop.Define("Atan2", loop.Op{
		Loops: loop.Binary(vmath.Atan2, 2),
		Grad: loop.Partials(op.SavesInputs,
			func(g *op.Backward, dz, y, x value) value { return g.Mul(x, overRadius(g, dz, y, x)) },
			func(g *op.Backward, dz, y, x value) value { return g.Mul(g.Neg(y), overRadius(g, dz, y, x)) }),
	})
	loop.Define("Sinh", loop.Op{Loops: continued(vmath.Sinh, cmplx.Sinh), Grad: chain("Cosh")})
	loop.Define("Cosh", loop.Op{Loops: continued(vmath.Cosh, cmplx.Cosh), Grad: chain("Sinh")})
	loop.Define("Asinh", loop.Op{Loops: continued(vmath.Asinh, complexAsinh), Grad: inverse("Cosh")})
	loop.Define("Acosh", loop.Op{Loops: continued(vmath.Acosh, cmplx.Acosh), Grad: inverse("Sinh")})
	loop.Define("Atanh", loop.Op{
		Loops: continued(vmath.Atanh, complexAtanh),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return over(g, dy, oneMinusSquare(g, x)) }),
	})
	loop.Define("Erf", loop.Op{
		Loops: loop.Unary(vmath.Unary{Narrow: vec.Erf, Wide: vmath.Erf64}, 2), Grad: gaussian(2 / math.SqrtPi),
	})
	loop.Define("Erfc", loop.Op{Loops: loop.Unary(vmath.Erfc, 4), Grad: gaussian(-2 / math.SqrtPi)})
}

// The functions below mend those of package cmplx, which overflow for large arguments or cancel for small ones.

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
