package linalg

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// algebra lets a gradient function speak of batches of matrices.
type algebra struct{ *op.Backward }

func (g algebra) unsupported(what string) {
	op.Fail(status.Errorf(status.Unimplemented, "%s has no gradient for %s", g.Node.Op, what))
}

// size returns the size of the matrices in x, and fails unless that is known now.
func (g algebra) size(x op.Value) size {
	dims := x.Shape().Dims
	if len(dims) < 2 || min(dims[len(dims)-2], dims[len(dims)-1]) == op.Unknown {
		g.unsupported("matrices of unknown size")
	}
	return size{dims[len(dims)-2], dims[len(dims)-1]}
}

// dim returns one dimension of x as a scalar.
func (g algebra) dim(x op.Value, axis int) op.Value {
	return g.OpWith("StridedSlice", op.Attrs{"shrink_axis_mask": 1}, g.ShapeOf(x), g.Int32s(axis), g.Int32s(0),
		g.Int32s(1))
}

const toEnd = math.MaxInt32

// span returns x[..., from:to] for axis -1, or x[..., from:to, :] for axis -2.
func (g algebra) span(x op.Value, axis, from, to int) op.Value {
	vector := func(values ...int) op.Value { return g.Int32s(values[:1-axis]...) }
	return g.OpWith("StridedSlice", op.Attrs{"ellipsis_mask": 1}, x, vector(0, from, 0), vector(0, to, toEnd),
		vector(1, 1, 1))
}

// expand inserts axes of size 1, one after the other.
func (g algebra) expand(x op.Value, axes ...int) op.Value {
	for _, axis := range axes {
		x = g.Op("ExpandDims", x, g.Int32(axis))
	}
	return x
}

func (g algebra) product(a op.Value, adjointA bool, b op.Value, adjointB bool) op.Value {
	return g.OpWith("BatchMatMulV2", op.Attrs{"adj_x": adjointA, "adj_y": adjointB}, a, b)
}

func (g algebra) times(a, b op.Value) op.Value        { return g.product(a, false, b, false) }
func (g algebra) adjointTimes(a, b op.Value) op.Value { return g.product(a, true, b, false) }
func (g algebra) timesAdjoint(a, b op.Value) op.Value { return g.product(a, false, b, true) }
func (g algebra) plusAdjoint(a op.Value) op.Value     { return g.Add(a, g.adjoint(a)) }
func (g algebra) half(a op.Value) op.Value            { return g.Mul(a, g.Number(0.5, a)) }

func (g algebra) scaleColumns(a, factors op.Value) op.Value { return g.Mul(a, g.expand(factors, -2)) }

func (g algebra) adjoint(a op.Value) op.Value {
	rank := g.RankOf(a)
	batch := g.Op("Range", g.Int32(0), g.Sub(rank, g.Int32(2)), g.Int32(1))
	return g.Op("ConjugateTranspose", a, g.Op("ConcatV2", batch, g.Sub(rank, g.Int32s(1, 2)), g.Int32(0)))
}

// eye returns identity matrices with the shape of the square ones in like.
func (g algebra) eye(like op.Value) op.Value {
	return g.Op("MatrixDiag", g.Op("OnesLike", g.Op("MatrixDiagPart", like)))
}

func (g algebra) band(a op.Value, below, above int) op.Value {
	return g.Op("MatrixBandPart", a, g.Int32(below), g.Int32(above))
}

// halfLower returns the lower triangle of a, with its diagonal halved.
func (g algebra) halfLower(a op.Value) op.Value {
	return g.Op("MatrixSetDiag", g.band(a, -1, 0), g.half(g.Op("MatrixDiagPart", a)))
}

// safeReciprocal is 1/x, bent to 0 at 0.
func (g algebra) safeReciprocal(x op.Value) op.Value {
	return g.Div(x, g.Add(g.Mul(x, x), g.Number(1e-20, x)))
}

// inverseGaps returns the matrix of 1/(x[j]-x[i]), which has zeros where they are equal.
func (g algebra) inverseGaps(x op.Value) op.Value {
	return g.safeReciprocal(g.Sub(g.expand(x, -2), g.expand(x, -1)))
}
