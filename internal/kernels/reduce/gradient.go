package reduce

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// keepingDims returns v, which has the shape of the reduction's output, with the reduced axes as 1.
func keepingDims(g *op.Backward, v op.Value) op.Value {
	if g.Bool("keep_dims") || v.Shape().Rank() == 0 {
		return v
	}
	shape := g.Input(0).Shape()
	named, constant := g.Constant(g.Input(1))
	if !constant || !shape.Ranked {
		return g.Op("Reshape", v, g.Op("SelectV2", reducedMask(g), g.Int32(1), g.ShapeOf(g.Input(0))))
	}
	axes := op.Must(parseAxes(named, shape.Rank()))
	if kept := axes.appendReduced(nil, shape.Dims, true); dense.Count(kept) >= 0 {
		return g.Op("Reshape", v, g.Int32s(kept...))
	}
	for axis := range shape.Dims {
		if axes.has(axis) {
			v = g.Op("ExpandDims", v, g.Int32(axis))
		}
	}
	return v
}

// allAxes emits the vector 0, 1, ... of the input's axes.
func allAxes(g *op.Backward) op.Value {
	return g.Op("Range", g.Int32(0), g.RankOf(g.Input(0)), g.Int32(1))
}

// reducedAxes emits the reduced axes as a vector, none of them negative.
func reducedAxes(g *op.Backward) op.Value {
	return g.Op("FloorMod", g.Op("Reshape", g.Cast(g.Input(1), dense.Int32), g.Int32s(-1)), g.RankOf(g.Input(0)))
}

// reducedMask emits a bool for each axis of the input that says whether it is reduced.
func reducedMask(g *op.Backward) op.Value {
	return g.Op("Any", g.Op("Equal", g.Op("ExpandDims", allAxes(g), g.Int32(1)), reducedAxes(g)), g.Int32(1))
}

// spread broadcasts v, which has the shape of the reduction's output, to that of its input.
func spread(g *op.Backward, v op.Value) op.Value {
	return g.Op("BroadcastTo", keepingDims(g, v), g.ShapeOf(g.Input(0)))
}

func sumGradient(g *op.Backward) { g.Set(0, spread(g, g.Upstream(0))) }

func meanGradient(g *op.Backward) {
	dy := g.Upstream(0)
	var count op.Value
	if from, to := g.Input(0).Shape(), g.Output(0).Shape(); from.Known() && to.Known() {
		count = g.Number(float64(dense.Count(from.Dims)/max(dense.Count(to.Dims), 1)), dy)
	} else {
		count = g.Cast(sizeAlong(g, reducedAxes(g)), dy.DType())
	}
	g.Set(0, spread(g, g.Op("Div", dy, count)))
}

// sizeAlong emits the product of the input's sizes along the axes.
func sizeAlong(g *op.Backward, axes op.Value) op.Value {
	return g.Op("Prod", g.Op("GatherV2", g.ShapeOf(g.Input(0)), axes, g.Int32(0)), g.Int32(0))
}

// extremeGradient shares the gradient equally among the elements that tie.
func extremeGradient(g *op.Backward) {
	dy := keepingDims(g, g.Upstream(0))
	chosen := g.Cast(g.Op("Equal", keepingDims(g, g.Output(0)), g.Input(0)), dy.DType())
	ties := g.OpWith("Sum", op.Attrs{"keep_dims": true}, chosen, g.Input(1))
	g.Set(0, g.Mul(g.Op("Div", chosen, ties), dy))
}

func normGradient(g *op.Backward) {
	g.Set(0, g.Div(g.Input(0), keepingDims(g, g.Div(g.Output(0), g.Upstream(0)))))
}

// productGradient multiplies the elements before each one by those after it, which needs no division by a zero.
func productGradient(g *op.Backward) {
	zero, reduced := g.Int32(0), reducedAxes(g)
	others := g.Op("ListDiff", allAxes(g), reduced)
	order := g.Op("ConcatV2", reduced, others, zero)
	moved := g.Op("Transpose", g.Input(0), order)
	matrix := g.Op("Reshape", moved, g.Op("Pack", sizeAlong(g, reduced), sizeAlong(g, others)))
	before := g.OpWith("Cumprod", op.Attrs{"exclusive": true}, matrix, zero)
	after := g.OpWith("Cumprod", op.Attrs{"exclusive": true, "reverse": true}, matrix, zero)
	rest := g.Op("Transpose", g.ReshapeLike(g.Conj(g.Mul(before, after)), moved), g.Op("InvertPermutation", order))
	g.Set(0, g.ReshapeLike(g.Mul(keepingDims(g, g.Upstream(0)), rest), g.Input(0)))
}
