package elementwise

import (
	"math"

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

	loop.Define("Sin", loop.Op{Loops: analytic(vmath.Sin, vmath.ComplexSin), Grad: chain("Cos")})
	loop.Define("Cos", loop.Op{
		Loops: analytic(vmath.Cos, vmath.ComplexCos),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return g.Mul(g.Neg(dy), g.Op("Sin", x)) }),
	})
	loop.Define("Tan", loop.Op{
		Loops: analytic(vmath.Tan, vmath.ComplexTan),
		Grad: loop.FromInput(func(g *op.Backward, dy, x value) value {
			return over(g, dy, g.Op("Square", g.Op("Cos", x)))
		}),
	})
	loop.Define("Asin", loop.Op{Loops: analytic(vmath.Asin, vmath.ComplexAsin), Grad: loop.FromInput(arcsine)})
	loop.Define("Acos", loop.Op{
		Loops: analytic(vmath.Acos, vmath.ComplexAcos),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return arcsine(g, g.Neg(dy), x) }),
	})
	loop.Define("Atan", loop.Op{
		Loops: analytic(vmath.Atan, vmath.ComplexAtan),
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
	loop.Define("Sinh", loop.Op{Loops: analytic(vmath.Sinh, vmath.ComplexSinh), Grad: chain("Cosh")})
	loop.Define("Cosh", loop.Op{Loops: analytic(vmath.Cosh, vmath.ComplexCosh), Grad: chain("Sinh")})
	loop.Define("Asinh", loop.Op{Loops: analytic(vmath.Asinh, vmath.ComplexAsinh), Grad: inverse("Cosh")})
	loop.Define("Acosh", loop.Op{Loops: analytic(vmath.Acosh, vmath.ComplexAcosh), Grad: inverse("Sinh")})
	loop.Define("Atanh", loop.Op{
		Loops: analytic(vmath.Atanh, vmath.ComplexAtanh),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return over(g, dy, oneMinusSquare(g, x)) }),
	})
	loop.Define("Erf", loop.Op{
		Loops: loop.Unary(vmath.Unary{Narrow: vec.Erf, Wide: vmath.Erf64}, 2), Grad: gaussian(2 / math.SqrtPi),
	})
	loop.Define("Erfc", loop.Op{Loops: loop.Unary(vmath.Erfc, 4), Grad: gaussian(-2 / math.SqrtPi)})
}
