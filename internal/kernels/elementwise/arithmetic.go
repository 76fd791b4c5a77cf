package elementwise

import (
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

type value = op.Value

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
		Loops: append(loop.Binary(vmath.ComplexSquaredDifference, 2), loop.Vector(vec.OpSquaredDifference)),
		Grad: loop.Partials(op.SavesInputs, twiceDifference,
			func(g *op.Backward, dz, x, y value) value { return twiceDifference(g, dz, y, x) }),
	})
	loop.Define("Maximum", loop.Op{Loops: loop.Loops{loop.Vector(vec.OpMaximum)}, Grad: chosenBy("GreaterEqual")})
	loop.Define("Minimum", loop.Op{Loops: loop.Loops{loop.Vector(vec.OpMinimum)}, Grad: chosenBy("LessEqual")})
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
