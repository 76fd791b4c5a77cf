package special

import (
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	unary("BesselI0", vmath.BesselI0, is("BesselI1"))
	// The slope at 0 is 1/2, but TensorFlow gives 1.
	unary("BesselI1", vmath.BesselI1, lowered("BesselI0", 1))
	unary("BesselI0e", vmath.BesselI0e, func(g *op.Backward, x, y op.Value) op.Value {
		return g.Sub(g.Op("BesselI1e", x), g.Mul(g.Op("Sign", x), y))
	})
	unary("BesselI1e", vmath.BesselI1e, func(g *op.Backward, x, y op.Value) op.Value {
		return g.Sub(lowered("BesselI0e", 0.5)(g, x, y), g.Mul(g.Op("Sign", x), y))
	})
	unary("BesselK0", vmath.BesselK0, minus("BesselK1"))
	unary("BesselK1", vmath.BesselK1,
		func(g *op.Backward, x, y op.Value) op.Value { return g.Neg(g.Add(g.Op("BesselK0", x), g.Div(y, x))) })
	unary("BesselK0e", vmath.BesselK0e,
		func(g *op.Backward, x, y op.Value) op.Value { return g.Sub(y, g.Op("BesselK1e", x)) })
	unary("BesselK1e", vmath.BesselK1e,
		func(g *op.Backward, x, y op.Value) op.Value {
			return g.Sub(g.Sub(y, g.Div(y, x)), g.Op("BesselK0e", x))
		})
	unary("BesselJ0", vmath.BesselJ0, minus("BesselJ1"))
	unary("BesselJ1", vmath.BesselJ1, lowered("BesselJ0", 0.5))
	unary("BesselY0", vmath.BesselY0, minus("BesselY1"))
	unary("BesselY1", vmath.BesselY1,
		func(g *op.Backward, x, y op.Value) op.Value { return g.Sub(g.Op("BesselY0", x), g.Div(y, x)) })
}

// lowered returns the slope f0(x) - y/x of a function of order 1, where f0 is the named one of order 0.
func lowered(name string, atZero float64) slope {
	return func(g *op.Backward, x, y op.Value) op.Value {
		return patched(g, g.Sub(g.Op(name, x), g.Div(y, x)), x, 0, atZero)
	}
}
