package segment

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// spread returns, for each row of the data, the row of x that belongs to its segment, or zeros if it was dropped.
func spread(g *op.Backward, x op.Value) op.Value {
	ids := g.Op("ExpandDims", g.Input(1), g.Int32(-1))
	return g.OpWith("GatherNd", op.Attrs{"bad_indices_policy": "IGNORE"}, x, ids)
}

// reduceLike applies a sibling of the forward op, over the same segments, to x.
func reduceLike(g *op.Backward, kind string, x op.Value) op.Value {
	if len(g.Inputs) == 2 {
		return g.Op("Segment"+kind, x, g.Input(1))
	}
	return g.Op("UnsortedSegment"+kind, x, g.Input(1), g.Input(2))
}

func sumGrad(g *op.Backward) { g.Set(0, spread(g, g.Upstream(0))) }

func meanGrad(g *op.Backward) {
	dy := spread(g, g.Upstream(0))
	g.Set(0, g.Div(dy, spread(g, reduceLike(g, "Sum", g.Op("OnesLike", dy)))))
}

// extremeGrad shares the gradient of a segment among the rows that equal its result.
func extremeGrad(g *op.Backward) {
	x := g.Input(0)
	chosen := g.Op("Equal", x, spread(g, g.Output(0)))
	share := g.Div(g.Upstream(0), reduceLike(g, "Sum", g.Cast(chosen, x.DType())))
	g.Set(0, g.Op("SelectV2", chosen, spread(g, share), g.Number(0, x)))
}

// prodGrad multiplies by the product of the other rows. That is the product of those that are not zero, over the row
// itself, provided that no other row is zero.
func prodGrad(g *op.Backward) {
	x := g.Input(0)
	isZero := g.Op("Equal", x, g.Number(0, x))
	nonzero, zeros := g.Op("SelectV2", isZero, g.Number(1, x), x), g.Cast(isZero, dense.Int32)
	alone := g.Op("Equal", spread(g, reduceLike(g, "Sum", zeros)), zeros)
	others := g.Div(spread(g, reduceLike(g, "Prod", nonzero)), nonzero)
	g.Set(0, g.Op("SelectV2", alone, g.Mul(spread(g, g.Upstream(0)), others), g.Number(0, x)))
}
