package special

import (
	"math"

	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	unary("Erfinv", vmath.Erfinv, func(g *op.Backward, _, y op.Value) op.Value {
		return scaled(g, math.SqrtPi/2, g.Op("Exp", g.Op("Square", y)))
	})
	unary("Ndtri", vmath.Ndtri, func(g *op.Backward, _, y op.Value) op.Value {
		return scaled(g, math.Sqrt2*math.SqrtPi, g.Op("Exp", scaled(g, 0.5, g.Op("Square", y))))
	})
	unary("Dawsn", vmath.Dawson, func(g *op.Backward, x, y op.Value) op.Value {
		return g.Sub(g.Number(1, x), scaled(g, 2, g.Mul(x, y)))
	})
	unary("Expint", vmath.Expint, func(g *op.Backward, x, _ op.Value) op.Value { return g.Div(g.Op("Exp", x), x) })
	unary("FresnelCos", vmath.FresnelCos, fresnelSlope("Cos"))
	unary("FresnelSin", vmath.FresnelSin, fresnelSlope("Sin"))
	unary("Spence", vmath.Spence, func(g *op.Backward, x, _ op.Value) op.Value {
		return patched(g, g.Div(g.Op("Log", x), g.Sub(g.Number(1, x), x)), x, 1, -1)
	})
}

func fresnelSlope(wave string) slope {
	return func(g *op.Backward, x, _ op.Value) op.Value {
		return g.Op(wave, scaled(g, math.Pi/2, g.Op("Square", x)))
	}
}
