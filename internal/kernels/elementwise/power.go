package elementwise

import (
	"math/cmplx"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

// Powers, roots, exponentials and logarithms.

func init() {
	loop.Define("Exp", loop.Op{
		Loops: analytic(vmath.Exp, vmath.ComplexExp),
		Grad:  loop.FromOutput(func(g *op.Backward, dy, y value) value { return g.Mul(dy, y) }),
	})
	loop.Define("Expm1", loop.Op{
		Loops: analytic(vmath.Expm1, vmath.ComplexExpm1),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return g.Mul(dy, g.Op("Exp", x)) }),
	})
	loop.Define("Log", loop.Op{
		Loops: analytic(vmath.Log, vmath.ComplexLog),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return over(g, dy, x) }),
	})
	loop.Define("Log1p", loop.Op{
		Loops: analytic(vmath.Log1p, vmath.ComplexLog1p),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return over(g, dy, g.Add(one(g, x), x)) }),
	})
	loop.Define("Xlogy", loop.Op{
		Loops: analytic2(vmath.Xlogy, vmath.ComplexXlogy),
		Grad: loop.Partials(op.SavesInputs, linearInX,
			func(g *op.Backward, dz, x, y value) value { return g.Mul(g.Op("Xdivy", x, y), dz) }),
	})
	loop.Define("Xlog1py", loop.Op{
		Loops: analytic2(vmath.Xlog1py, vmath.ComplexXlog1py),
		Grad: loop.Partials(op.SavesInputs, linearInX,
			func(g *op.Backward, dz, x, y value) value { return g.Mul(g.Op("Xdivy", x, g.Add(y, one(g, y))), dz) }),
	})

	loop.Define("Pow", loop.Op{
		Loops: loop.Loops{
			loop.ByScalar(loop.Map2(vmath.Pow.Narrow), vmath.PowScalar.Narrow).Costing(8),
			loop.ByScalar(loop.Map2(vmath.Pow.Wide), vmath.PowScalar.Wide).Costing(16),
			integerPower[int32](), integerPower[int64](), loop.Map2(vmath.ComplexPow64).Costing(32), loop.Each2(cmplx.Pow),
		},
		Grad: loop.Partials(op.SavesAll, func(g *op.Backward, dz, x, y value) value {
			y = g.Conj(y)
			return g.Mul(g.Mul(dz, y), g.Op("Pow", g.Conj(x), g.Sub(y, one(g, y))))
		}, powExponentPartial),
	})

	loop.Define("Sqrt", loop.Op{Loops: analytic(vmath.Sqrt, vmath.ComplexSqrt), Grad: byGradOp("SqrtGrad")})
	loop.Define("SqrtGrad", gradOp(
		analytic2(vmath.SqrtGrad, vmath.ComplexSqrtGrad),
		loop.Gradient{Saves: op.SavesAll, Func: func(g *op.Backward) {
			ratio := g.Div(g.Upstream(0), g.Input(0))
			g.Set(0, g.Mul(g.Neg(g.Conj(ratio)), g.Output(0)))
			g.Set(1, scale(g, ratio, 0.5))
		}}))
	loop.Define("Rsqrt", loop.Op{Loops: analytic(vmath.Rsqrt, vmath.ComplexRsqrt), Grad: byGradOp("RsqrtGrad")})
	loop.Define("RsqrtGrad", gradOp(
		analytic2(vmath.RsqrtGrad, vmath.ComplexRsqrtGrad),
		secondOrder(func(g *op.Backward, up, y, dy value) value {
			return g.Mul(g.Mul(scale(g, g.Conj(up), -1.5), dy), g.Op("Square", y))
		})))
	for _, name := range []string{"Reciprocal", "Inv"} {
		loop.Define(name, loop.Op{
			Loops: analytic(vmath.Reciprocal, vmath.ComplexReciprocal),
			Grad:  byGradOp("ReciprocalGrad"),
		})
		loop.Define(name+"Grad", gradOp(
			analytic2(vmath.ReciprocalGrad, vmath.ComplexReciprocalGrad),
			secondOrder(func(g *op.Backward, up, y, dy value) value {
				return g.Mul(g.Mul(scale(g, g.Conj(up), -2), dy), y)
			})))
	}
}

// analytic returns the loops of a function of real and complex numbers.
func analytic(f vmath.Unary, z vmath.ComplexUnary) loop.Loops {
	return append(loop.Unary(f, 2), loop.Unary(z, 8)...)
}

// analytic2 is analytic for two operands.
func analytic2(f vmath.Binary, z vmath.ComplexBinary) loop.Loops {
	return append(loop.Binary(f, 1), loop.Binary(z, 4)...)
}

// over emits dy/x as a product with a reciprocal, which rounds and overflows as TensorFlow's gradients do.
func over(g *op.Backward, dy, x value) value { return g.Mul(dy, g.Op("Reciprocal", x)) }

// byGradOp is the gradient of a function whose derivative is the op name, of its output and the upstream gradient.
func byGradOp(name string) loop.Gradient {
	return loop.Gradient{Saves: op.SavesOutputs, Func: func(g *op.Backward) {
		g.Set(0, g.Op(name, g.Output(0), g.Upstream(0)))
	}}
}

// gradOp describes such an op. Its inputs need only have the same number of elements.
func gradOp(loops loop.Loops, grad loop.Gradient) loop.Op {
	return loop.Op{
		Loops: loops,
		Grad: loop.Gradient{Saves: grad.Saves, Func: func(g *op.Backward) {
			if y, dy := g.Input(0).Shape(), g.Input(1).Shape(); !y.Compatible(dy) {
				op.Fail(status.Invalidf("the gradient needs y and dy to have one shape, but they have %s and %s", y, dy))
			}
			grad.Func(g)
		}},
		Shape: func(s *op.Infer) error {
			s.SetShape(0, s.Input(0))
			s.Same("the numbers of elements of y and dy", dense.Count(s.Dims(0)), dense.Count(s.Dims(1)))
			return nil
		},
		Align: loop.Alignment(func(in []dense.Tensor) []dense.Tensor {
			return []dense.Tensor{in[0], in[1].Reshape(in[0].Shape())}
		}).Always,
	}
}

// secondOrder is the gradient of a gradOp, which is linear in dy, given its partial in the conjugated y.
func secondOrder(partial func(g *op.Backward, up, y, dy value) value) loop.Gradient {
	return loop.Gradient{Saves: op.SavesInputs, Func: func(g *op.Backward) {
		y := g.Conj(g.Input(0))
		g.Set(0, partial(g, g.Upstream(0), y, g.Input(1)))
		g.Set(1, g.Op(g.Node.Op, y, g.Upstream(0)))
	}}
}

func integerPower[T dense.Signed]() loop.Loop {
	l := loop.Map2(func(dst, x, y []T) {
		var all T // every element takes as many steps as the longest, so that no branch depends on it
		for _, exponent := range y {
			all |= exponent
		}
		for i, base := range x {
			power, exponent := T(1), y[i]
			for left := all; left > 0; left >>= 1 {
				power *= 1 + (base-1)&-(exponent&1)
				base, exponent = base*base, exponent>>1
			}
			dst[i] = power
		}
	}).Costing(8)
	return l.Checking(func(y dense.Tensor) error {
		if least := slices.Min(dense.Data[T](y)); least < 0 {
			return status.Invalidf("an integer cannot be raised to the negative power %d", least)
		}
		return nil
	})
}

// powExponentPartial takes the logarithm of the base as zero where it has none.
func powExponentPartial(g *op.Backward, dz, x, _ value) value {
	x, test := g.Conj(x), "Greater"
	if x.DType().IsComplex() {
		test = "NotEqual"
	}
	logarithm := g.Op("Log", g.Op("SelectV2", g.Op(test, x, g.Number(0, x)), x, one(g, x)))
	return g.Mul(g.Mul(dz, g.Conj(g.Output(0))), logarithm)
}
