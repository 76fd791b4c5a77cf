package elementwise

import (
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	defineStepwise("Floor", loop.Unary(vmath.Floor, 1)...)
	defineStepwise("Ceil", loop.Unary(vmath.Ceil, 1)...)
	defineStepwise("Rint", loop.Unary(vmath.Round, 1)...)
	defineStepwise("Round", append(loop.Unary(vmath.Round, 1), loop.Map1(keep[int32]), loop.Map1(keep[int64]))...)
	defineStepwise("IsNan", loop.Unary(vmath.IsNaN, 1)...)
	defineStepwise("IsInf", loop.Unary(vmath.IsInf, 1)...)
	defineStepwise("IsFinite", loop.Unary(vmath.IsFinite, 1)...)
	loop.Define("Sign", loop.Op{
		Loops: append(analytic(vmath.Sign, vmath.ComplexSign), loop.Vector(vec.OpSign)),
		Grad:  loop.Gradient{Saves: op.SavesNothing, Func: func(g *op.Backward) { g.Set(0, g.ZerosLike(g.Input(0))) }},
	})
	loop.Define("NextAfter", loop.Op{
		Loops: loop.Binary(vmath.NextAfter, 1),
		Grad: loop.Partials(op.SavesNothing, upstream,
			func(g *op.Backward, dz, _, _ value) value { return g.ZerosLike(dz) }),
	})
}

func keep[T any](dst, x []T) { copy(dst, x) }
