// Package special defines the element-wise special functions. Every dtype is computed in float64.
package special

import (
	"math"

	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

// slope emits the derivative of a function at x, where its value is y.
type slope func(g *op.Backward, x, y op.Value) op.Value

func unary(name string, f func(float64) float64, derivative slope) {
	loop.Define(name, loop.Op{Loops: loop.Func1(f), Grad: loop.Gradient{
		Func: func(g *op.Backward) { g.Set(0, g.Mul(g.Upstream(0), derivative(g, g.Input(0), g.Output(0)))) },
	}})
}

func binary(name string, f func(x, y float64) float64, grad loop.Gradient) {
	loop.Define(name, loop.Op{Loops: loop.Func2(f), Grad: grad})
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

// timesExp returns factor*exp(x), even where exp(x) alone would overflow.
func timesExp(factor, x float64) float64 {
	root := math.Exp(x / 2)
	return factor * root * root
}

// sumSeries adds first and the terms that follow, each ratio(k) times the one before, until they no longer matter.
// A series that is only asymptotic must get that far before it diverges.
func sumSeries(first float64, ratio func(k float64) float64) float64 {
	sum := first
	for k, term := 1.0, first; math.Abs(term) > epsilon*math.Abs(sum); k++ {
		term *= ratio(k)
		sum += term
	}
	return sum
}

const (
	epsilon    = 0x1p-54
	eulerGamma = 0.57721566490153286060651209008240243
)
