package elementwise

import (
	"cmp"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

type (
	// Complex64 is widened.
	number  interface{ dense.Real | complex128 }
	inexact interface{ dense.Float | complex128 }

	value = op.Value
)

var addLoops = loop.Loops{loop.Vector(vec.OpAdd), loop.Partwise(vec.OpAdd), loop.Map2(concatenate)}

func upstream(_ *op.Backward, dz, _, _ value) value { return dz }

func init() {
	sum := loop.Op{Loops: addLoops, Grad: loop.Partials(op.SavesNothing, upstream, upstream)}
	loop.Define("Add", sum)
	loop.Define("AddV2", sum)
	loop.Define("Sub", loop.Op{
		Loops: loop.Loops{loop.Vector(vec.OpSub), loop.Partwise(vec.OpSub)},
		Grad:  loop.Partials(op.SavesNothing, upstream, func(g *op.Backward, dz, _, _ value) value { return g.Neg(dz) }),
	})
	loop.Define("Mul", loop.Op{
		Loops: append(loop.Binary(vmath.ComplexMul, 2), loop.Vector(vec.OpMul)),
		Grad: loop.Partials(op.SavesInputs,
			func(g *op.Backward, dz, _, y value) value { return g.Mul(dz, g.Conj(y)) },
			func(g *op.Backward, dz, x, _ value) value { return g.Mul(g.Conj(x), dz) }),
	})
	loop.Define("MulNoNan", loop.Op{
		Loops: append(loop.Binary(vmath.ComplexMulNoNaN, 2), loop.Vector(vec.OpMulNoNan)),
		Grad: loop.Partials(op.SavesInputs,
			func(g *op.Backward, dz, _, y value) value { return g.Op("MulNoNan", dz, y) },
			func(g *op.Backward, dz, x, _ value) value { return g.Op("MulNoNan", x, dz) }),
	})
	twiceDifference := func(g *op.Backward, dz, x, y value) value { return g.Mul(scale(g, dz, 2), g.Sub(x, y)) }
	loop.Define("SquaredDifference", loop.Op{
		Loops: loop.Loops{
			loop.Vector(vec.OpSquaredDifference),
			loop.Each2(func(x, y complex128) complex128 { return squaredNorm(x - y) }),
		},
		Grad: loop.Partials(op.SavesInputs, twiceDifference,
			func(g *op.Backward, dz, x, y value) value { return twiceDifference(g, dz, y, x) }),
	})
	loop.Define("Maximum", loop.Op{
		Loops: loop.Loops{loop.Vector(vec.OpMaximum)},
		Grad:  chosenBy("GreaterEqual"),
	})
	loop.Define("Minimum", loop.Op{
		Loops: loop.Loops{loop.Vector(vec.OpMinimum)},
		Grad:  chosenBy("LessEqual"),
	})
	loop.Define("Neg", loop.Op{
		Loops: loop.Loops{loop.Vector(vec.OpNeg), loop.Partwise(vec.OpNeg)},
		Grad:  loop.Gradient{Saves: op.SavesNothing, Func: func(g *op.Backward) { g.Set(0, g.Neg(g.Upstream(0))) }},
	})
	loop.Define("Abs", loop.Op{
		Loops: loop.Loops{loop.Vector(vec.OpAbs)},
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return g.Mul(dy, g.Op("Sign", x)) }),
	})
	loop.Define("Square", loop.Op{
		Loops: append(loop.Unary(vmath.ComplexSquare, 2), loop.Vector(vec.OpSquare)),
		Grad:  loop.FromInput(func(g *op.Backward, dy, x value) value { return g.Mul(dy, scale(g, x, 2)) }),
	})
	op.Define("AddN", op.Def{
		Shape: addNShape, Kernel: addNKernel, Widen: op.Halves, SelfWidening: true, Saves: op.SavesNothing,
		Grad: func(g *op.Backward) {
			for i := range g.Inputs {
				g.Set(i, g.Upstream(0))
			}
		},
	})
}

// scale emits x*factor.
func scale(g *op.Backward, x value, factor float64) value { return g.Mul(x, g.Number(factor, x)) }

// one returns 1 in the dtype of like.
func one(g *op.Backward, like value) value { return g.Number(1, like) }

// chosenBy is the gradient of an op that returns x where the comparison holds, and y elsewhere.
func chosenBy(comparison string) loop.Gradient {
	return loop.Partials(op.SavesInputs,
		func(g *op.Backward, dz, x, y value) value { return where(g, g.Op(comparison, x, y), dz) },
		func(g *op.Backward, dz, x, y value) value { return unless(g, g.Op(comparison, x, y), dz) })
}

func concatenate(dst, x, y []string) {
	for i, v := range x {
		limit.Block(len(v)+len(y[i]), 1)
		dst[i] = v + y[i]
	}
}

func addNShape(s *op.Infer) error {
	shape := s.Input(0)
	for i := 1; i < s.NumInputs(); i++ {
		if !shape.Compatible(s.Input(i)) {
			return status.Invalidf("all inputs must have one shape, but input %d has %s, not %s", i, s.Input(i), shape)
		}
		shape = shape.Merge(s.Input(i))
	}
	s.SetShape(0, shape)
	return nil
}

func addNKernel(n *op.Node) (op.Kernel, error) {
	count, l := len(n.InTypes), addLoops.Find(cmp.Or(n.Widened(), n).Type("T"))
	switch {
	case count == 1:
		return identity, nil
	case n.Type("T") == dense.Variant:
		return addVariants, nil
	case l == nil:
		return nil, n.NoKernel("T")
	}
	return l.Sum(count, n.Type("T")), nil
}

func identity(c *op.Call) error {
	c.SetOutput(0, c.In[0])
	return nil
}

// Addend is the content of a variant that AddN can sum, such as a list of tensors.
type Addend interface {
	// AddVariant returns the sum of the receiver and other, and changes neither.
	AddVariant(env *op.Env, other any) (any, error)
}

func addVariants(c *op.Call) error {
	sums := dense.Data[any](c.Output(0))
	copy(sums, dense.Data[any](c.In[0]))
	for _, t := range c.In[1:] {
		for i, other := range dense.Data[any](t) {
			addend, ok := sums[i].(Addend)
			if !ok {
				return status.Invalidf("a variant that holds %T cannot be added", sums[i])
			}
			sums[i] = op.Must(addend.AddVariant(c.Env.Inner(), other))
		}
	}
	return nil
}

// squaredNorm returns conj(z)*z. Fusing its products would leave their rounding error as an imaginary part.
func squaredNorm(z complex128) complex128 {
	re, im := real(z), imag(z)
	return complex(float64(re*re)+float64(im*im), float64(re*im)-float64(im*re))
}
