package elementwise

import (
	"math"
	"math/cmplx"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

// Powers, roots, exponentials and logarithms.

func init() {
	loop.Define("Exp", loop.Op{
		Loops: analytic(vec.Exp, exp, cmplx.Exp),
		Grad:  loop.FromOutput(func(g *op.Backward, dy, y value) value { return g.Mul(dy, y) }),
	})
	loop.Define("Expm1", loop.Op{
		Loops: analytic(vec.Expm1, math.Expm1, complexExpm1),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return g.Mul(dy, g.Op("Exp", x)) }),
	})
	loop.Define("Log", loop.Op{
		Loops: analytic(vec.Log, math.Log, cmplx.Log),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return over(g, dy, x) }),
	})
	loop.Define("Log1p", loop.Op{
		Loops: analytic(vec.Log1p, math.Log1p, complexLog1p),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return over(g, dy, g.Add(one(g, x), x)) }),
	})
	loop.Define("Xlogy", loop.Op{
		Loops: timesLogarithm(math.Log, cmplx.Log),
		Grad: loop.Partials(op.SavesInputs, linearInX,
			func(g *op.Backward, dz, x, y value) value { return g.Mul(g.Op("Xdivy", x, y), dz) }),
	})
	loop.Define("Xlog1py", loop.Op{
		Loops: timesLogarithm(math.Log1p, complexLog1p),
		Grad: loop.Partials(op.SavesInputs, linearInX,
			func(g *op.Backward, dz, x, y value) value { return g.Mul(g.Op("Xdivy", x, g.Add(y, one(g, y))), dz) }),
	})

	pow32 := loop.Each2(pow).ByScalar(powScalar)
	loop.Define("Pow", loop.Op{
		Loops: loop.Loops{pow32, loop.Real2[float64](math.Pow), integerPower[int32](), integerPower[int64](),
			loop.Each2(cmplx.Pow)},
		Grad: loop.Partials(op.SavesAll, func(g *op.Backward, dz, x, y value) value {
			y = g.Conj(y)
			return g.Mul(g.Mul(dz, y), g.Op("Pow", g.Conj(x), g.Sub(y, one(g, y))))
		}, powExponentPartial),
	})

	loop.Define("Sqrt", loop.Op{Loops: analytic(vec.Sqrt, math.Sqrt, cmplx.Sqrt), Grad: byGradOp("SqrtGrad")})
	loop.Define("SqrtGrad", gradOp(
		loop.Loops{loop.Map2(sqrtGrad[float32]), loop.Map2(sqrtGrad[float64]), conjugating(sqrtGrad[complex128])},
		loop.Gradient{Saves: op.SavesAll, Func: func(g *op.Backward) {
			ratio := g.Div(g.Upstream(0), g.Input(0))
			g.Set(0, g.Mul(g.Neg(g.Conj(ratio)), g.Output(0)))
			g.Set(1, scale(g, ratio, 0.5))
		}}))
	loop.Define("Rsqrt", loop.Op{
		Loops: analytic(vec.Rsqrt,
			func(x float64) float64 { return 1 / math.Sqrt(x) },
			func(z complex128) complex128 { return 1 / cmplx.Sqrt(z) }),
		Grad: byGradOp("RsqrtGrad"),
	})
	loop.Define("RsqrtGrad", gradOp(
		loop.Loops{loop.Map2(rsqrtGrad[float32]), loop.Map2(rsqrtGrad[float64]), conjugating(rsqrtGrad[complex128])},
		secondOrder(func(g *op.Backward, up, y, dy value) value {
			return g.Mul(g.Mul(scale(g, g.Conj(up), -1.5), dy), g.Op("Square", y))
		})))
	for _, name := range []string{"Reciprocal", "Inv"} {
		loop.Define(name, loop.Op{
			Loops: loop.Loops{loop.Map1(vec.Reciprocal), loop.Map1(reciprocal[float64]), loop.Map1(reciprocal[complex128])},
			Grad:  byGradOp("ReciprocalGrad"),
		})
		loop.Define(name+"Grad", gradOp(
			loop.Loops{loop.Map2(reciprocalGrad[float32]), loop.Map2(reciprocalGrad[float64]),
				conjugating(reciprocalGrad[complex128])},
			secondOrder(func(g *op.Backward, up, y, dy value) value {
				return g.Mul(g.Mul(scale(g, g.Conj(up), -2), dy), y)
			})))
	}
}

// analytic returns the loops of a function of real and complex numbers. Its vector kernel and complex form may be nil.
func analytic(vector func(dst, x []float32), f func(float64) float64, z func(complex128) complex128) loop.Loops {
	loops := loop.Func1(f)
	if vector != nil {
		loops[0] = loop.Map1(vector).Costing(2)
	}
	if z != nil {
		loops = append(loops, loop.Each1(z))
	}
	return loops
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
			if slices.Equal(in[0].Shape(), in[1].Shape()) {
				return in
			}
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

// conjugating returns the loop that applies f to the conjugate of its left operand.
func conjugating(f func(dst, x, y []complex128)) loop.Loop {
	return loop.Map2(func(dst, x, y []complex128) {
		conjugate := make([]complex128, len(x))
		conj(conjugate, x)
		f(dst, conjugate, y)
	})
}

func reciprocal[T inexact](dst, x []T) {
	for i, v := range x {
		dst[i] = 1 / v
	}
}

func reciprocalGrad[T inexact](dst, x, y []T) {
	for i, v := range x {
		dst[i] = unlessZero(y[i], -v*v*y[i])
	}
}

func sqrtGrad[T inexact](dst, x, y []T) {
	for i, v := range x {
		dst[i] = unlessZero(y[i], 0.5*y[i]/v)
	}
}

func rsqrtGrad[T inexact](dst, x, y []T) {
	for i, v := range x {
		dst[i] = unlessZero(y[i], -0.5*(y[i]*v)*(v*v))
	}
}

// unlessZero keeps an infinite slope from turning an upstream gradient of zero into NaN.
func unlessZero[T inexact](dy, dx T) T {
	if dy == 0 {
		return 0
	}
	return dx
}

// nearOverflow is where the exponentials of package math begin to overflow before their results do.
const nearOverflow = 709

// halfExp returns exp(x)/2 for x above nearOverflow.
func halfExp(x float64) float64 { return math.Exp(x/2) * (math.Exp(x/2) / 2) }

func exp(x float64) float64 {
	if x > nearOverflow {
		return 2 * halfExp(x)
	}
	return math.Exp(x)
}

func complexExpm1(z complex128) complex128 {
	grown, half := math.Expm1(real(z)), math.Sin(imag(z)/2)
	return complex(grown-2*(grown+1)*half*half, (grown+1)*math.Sin(imag(z)))
}

func complexLog1p(z complex128) complex128 {
	if x, y := real(z), imag(z); cmplx.Abs(z) < 0.5 {
		return complex(math.Log1p(x*(2+x)+y*y)/2, math.Atan2(y, 1+x))
	}
	return cmplx.Log(complex(1+real(z), imag(z)))
}

func timesLogarithm(log func(float64) float64, complexLog func(complex128) complex128) loop.Loops {
	return append(loop.Func2(times(log)), loop.Each2(times(complexLog)))
}

// times returns x*f(y), which is zero wherever x is.
func times[T inexact](f func(T) T) func(x, y T) T {
	return func(x, y T) T {
		if x == 0 {
			return x
		}
		return x * f(y)
	}
}

func cube(x float32) float32 { return float32(float64(x) * float64(x) * float64(x)) }

// pow's 24 bits survive the rounding of a float64 logarithm, which is several times quicker than math.Pow.
func pow(x, y float32) float32 {
	switch {
	case y == 2:
		return x * x
	case y == 3:
		return cube(x)
	case x > 0 && x != 1 && y != 0:
		return float32(math.Exp(float64(y) * math.Log(float64(x))))
	}
	return float32(math.Pow(float64(x), float64(y)))
}

// powScalar has shortcuts for the exponents that models use.
func powScalar(dst, x []float32, exponent float32) {
	switch exponent {
	case 1:
		copy(dst, x)
	case 2:
		vec.Square(dst, x)
	case 3:
		for i, v := range x {
			dst[i] = cube(v)
		}
	default:
		for i, v := range x {
			dst[i] = pow(v, exponent)
		}
	}
}

func integerPower[T dense.Signed]() loop.Loop {
	l := loop.Each2(func(base, exponent T) T {
		power := T(1)
		for ; exponent > 0; base, exponent = base*base, exponent>>1 {
			if exponent&1 != 0 {
				power *= base
			}
		}
		return power
	})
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
