package linalg

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/factor"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	solver{shapes: solveShapes, broadcast: true, single: triangularSolve[float32], real: triangularSolve[float64],
		complex: triangularSolve[complex128], group: triangularGroup, grad: triangularGrad}.
		define("MatrixTriangularSolve", "BatchMatrixTriangularSolve")
	solver{shapes: bandedShapes, broadcast: true, single: bandedSolve[float32], real: bandedSolve[float64],
		complex: bandedSolve[complex128], grad: bandedGrad}.define("BandedTriangularSolve")
}

// triangle is a square matrix of which only one triangle is read.
type triangle[T number] struct {
	view[T]
	factor.Triangle
}

func (t triangle[T]) adjoint() triangle[T] {
	return triangle[T]{t.view.adjoint(), factor.Triangle{Lower: !t.Lower, Unit: t.Unit}}
}

// solve overwrites the right side x with the solution. Threads share out its columns, in strips that stay in cache.
func (t triangle[T]) solve(x matrix[T]) {
	strip := max(64, min(x.cols/256*64, 256), team.Grain(x.rows*x.rows/16+1)&^63)
	if x.cols <= strip {
		t.solveRows(&x, 0, x.rows)
	} else {
		t.solveStrips(x, strip)
	}
}

func (t triangle[T]) solveStrips(x matrix[T], width int) {
	x.stop.For(x.cols, width, func(lo, hi int) {
		own := space[T]{stop: x.stop}
		defer own.release()
		place := x.part(0, x.rows, lo, hi)
		if x.rows <= 2*factor.MaxOrder { // too few to read a row often
			t.solveRows(&place, 0, x.rows)
			return
		}
		strip := own.wrap(own.numbers.take(x.rows*(hi-lo)), x.rows, hi-lo)
		strip.assign(place.view())
		t.solveRows(&strip, 0, x.rows)
		place.assign(strip.view())
	})
}

// solveRows solves for rows [lo, hi) of x, from which the other rows have been taken out.
func (t *triangle[T]) solveRows(x *matrix[T], lo, hi int) {
	if hi-lo <= factor.MaxOrder {
		t.substitute(x, lo, hi)
		return
	}
	block := factor.MaxOrder
	for block*leftLooking < hi-lo {
		block *= leftLooking
	}
	for done := 0; done < hi-lo; done += block {
		first, end := lo+done, min(lo+done+block, hi)
		from, to := lo, first
		if !t.Lower {
			first, end, from, to = lo+hi-end, hi-done, hi-done, hi
		}
		x.part(first, end, 0, x.cols).subtractProduct(t.part(first, end, from, to), x.part(from, to, 0, x.cols).view())
		t.solveRows(x, first, end)
	}
}

// leftLooking is the most blocks into which rows are cut at one level. Each is found from all that are solved.
const leftLooking = 16

func (t *triangle[T]) substitute(x *matrix[T], lo, hi int) {
	corner, rows := t.part(lo, hi, lo, hi), x.part(lo, hi, 0, x.cols)
	conjugated := isComplex(T(0)) && t.conjugated
	if conjugated {
		rows.conjugate()
	}
	if factor.Substitute(rows.view().Matrix, corner.Matrix, t.Triangle); conjugated {
		rows.conjugate()
	}
}

func triangularSolve[T number](p problem[T]) error {
	t := triangle[T]{p.in[0].view(), factor.Triangle{Lower: p.Node.Bool("lower")}}
	if p.Node.Bool("adjoint") {
		t = t.adjoint()
	}
	copy(p.out[0].data, p.in[1].data)
	t.solve(p.out[0])
	return nil
}

func triangularGrad(g algebra) {
	da, db := solutionGrads(g)
	if g.Bool("lower") {
		g.SetBroadcast(0, g.band(da, -1, 0))
	} else {
		g.SetBroadcast(0, g.band(da, 0, -1))
	}
	g.SetBroadcast(1, db)
}

func bandedShapes(s *op.Infer, in []size) [][]int {
	if bands := in[0]; bands.rows == 0 || (bands.cols != op.Unknown && bands.rows > bands.cols) {
		op.Failf("a matrix of order %d cannot have %d bands", bands.cols, bands.rows)
	}
	return rightSide(s, in[0].cols, in[1])
}

func bandedSolve[T number](p problem[T]) error {
	b, x := bandOf(p.in[0], p.Node.Bool("lower")), p.out[0]
	if p.Node.Bool("adjoint") {
		b = b.adjoint()
	}
	copy(x.data, p.in[1].data)
	b.solve(x)
	if ends := norm(x.row(0)) + norm(x.row(x.rows-1)); math.IsNaN(ends) { // perhaps an infinity met a block's zeros
		copy(x.data, p.in[1].data)
		b.solveRows(x)
	}
	return checkPivots(b.data[b.origin:], x.rows, 1)
}

func bandedGrad(g algebra) {
	da, db := solutionGrads(g)
	outermost, side := g.Sub(g.dim(g.Input(0), -2), g.Int32(1)), g.Int32s(0, 1)
	if g.Bool("lower") {
		side = g.Int32s(-1, 0)
	}
	da = g.OpWith("MatrixDiagPartV3", op.Attrs{"align": "LEFT_RIGHT"}, da, g.Mul(side, outermost), g.Number(0, da))
	shape := g.Op("ConcatV2", g.span(g.ShapeOf(db), -1, 0, -2), g.span(g.ShapeOf(g.Input(0)), -1, -2, toEnd),
		g.Int32(0))
	g.SetBroadcast(0, g.Op("Reshape", da, shape)) // a single band comes without its axis
	g.SetBroadcast(1, db)
}
