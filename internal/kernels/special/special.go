// Package special defines the element-wise special functions. Those of several operands are computed in float64.
package special

import (
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

// slope emits the derivative of a function at x, where its value is y.
type slope func(g *op.Backward, x, y op.Value) op.Value

func unary(name string, f vmath.Unary, derivative slope) {
	loop.Define(name, loop.Op{Loops: loop.Unary(f, 8), Grad: loop.Gradient{
		Func: func(g *op.Backward) { g.Set(0, g.Mul(g.Upstream(0), derivative(g, g.Input(0), g.Output(0)))) },
	}})
}

func binary(name string, loops loop.Loops, grad loop.Gradient) {
	loop.Define(name, loop.Op{Loops: loops, Grad: grad})
}

// is returns the slope that is another op's value.
func is(name string) slope {
	return func(g *op.Backward, x, _ op.Value) op.Value { return g.Op(name, x) }
}

// minus returns the slope that is the negative of another op's value.
func minus(name string) slope {
	return func(g *op.Backward, x, _ op.Value) op.Value { return g.Neg(g.Op(name, x)) }
}

// patched returns v, but with limit wherever x is at.
func patched(g *op.Backward, v, x op.Value, at, limit float64) op.Value {
	return g.Op("SelectV2", g.Op("Equal", x, g.Number(at, x)), g.Number(limit, x), v)
}

func scaled(g *op.Backward, by float64, x op.Value) op.Value { return g.Mul(g.Number(by, x), x) }

const epsilon = 0x1p-54
