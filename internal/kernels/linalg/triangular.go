package linalg

import (
	"math"

	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	solver{shapes: solveShapes, broadcast: true, real: triangularSolve[float64], complex: triangularSolve[complex128],
		grad: triangularGrad}.define("MatrixTriangularSolve", "BatchMatrixTriangularSolve")
	solver{shapes: bandedShapes, broadcast: true, real: bandedSolve[float64], complex: bandedSolve[complex128],
		grad: bandedGrad}.define("BandedTriangularSolve")
	solver{shapes: squareShapes, real: cholesky[float64], complex: cholesky[complex128], grad: choleskyGrad}.
		define("Cholesky", "BatchCholesky")
	solver{real: choleskyBackward[float64], shapes: func(s *op.Infer, in []size) [][]int {
		order(s, in[1])
		return solveShapes(s, in)
	}}.define("CholeskyGrad", "BatchCholeskyGrad")
}

// triangle is a triangular matrix, of which only the width diagonals nearest the main one are read.
type triangle[T number] struct {
	at          func(i, j int) T
	width       int
	lower, unit bool // unit takes the main diagonal for ones
}

func (t triangle[T]) adjoint() triangle[T] {
	return triangle[T]{func(i, j int) T { return conj(t.at(j, i)) }, t.width, !t.lower, t.unit}
}

// solve overwrites the right side x with the solution.
func (t triangle[T]) solve(x matrix[T]) {
	meter := x.stop.Meter()
	for step := range x.rows {
		i, from, to := step, max(step-t.width+1, 0), step
		if !t.lower {
			i = x.rows - 1 - step
			from, to = i+1, min(i+t.width, x.rows)
		}
		meter.Add((to - from) * x.cols)
		row := x.row(i)
		for j := from; j < to; j++ {
			axpy(row, -t.at(i, j), x.row(j))
		}
		if !t.unit {
			divide(row, t.at(i, i))
		}
	}
}

func (t triangle[T]) solveProblem(p problem[T]) {
	if t.lower = p.Node.Bool("lower"); p.Node.Bool("adjoint") {
		t = t.adjoint()
	}
	copy(p.out[0].data, p.in[1].data)
	t.solve(p.out[0])
}

func triangularSolve[T number](p problem[T]) error {
	triangle[T]{at: p.in[0].at, width: p.in[0].rows}.solveProblem(p)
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

// bandedSolve finds the diagonals in rows, the highest first, with each element in the column of its own row's number.
func bandedSolve[T number](p problem[T]) error {
	bands, main := p.in[0], 0
	if !p.Node.Bool("lower") {
		main = bands.rows - 1
	}
	at := func(i, j int) T { return bands.at(main+i-j, i) }
	triangle[T]{at: at, width: bands.rows}.solveProblem(p)
	return checkPivots(bands.cols, at)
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

// factorCholesky overwrites a, of which it reads the lower triangle, with its lower factor. It reports whether a was
// positive definite.
func factorCholesky[T number](a matrix[T]) bool {
	solved := make([]T, a.rows) // the conjugate of the row so far
	for i := range a.rows {
		a.stop.Check()
		row := a.row(i)
		for j := range i {
			solved[j] = (conj(row[j]) - dot(solved[:j], a.row(j))) / a.at(j, j)
			row[j] = conj(solved[j])
		}
		square := realPart(row[i] - dot(solved[:i], row))
		if square <= 0 {
			return false
		}
		row[i] = ofReal[T](math.Sqrt(square))
		clear(row[i+1:])
	}
	return true
}

// cholesky gives a lower triangle of NaN for a matrix that is not positive definite.
func cholesky[T number](p problem[T]) error {
	l := p.out[0]
	if copy(l.data, p.in[0].data); !factorCholesky(l) {
		l.fillNaN()
		l.clearUpper()
	}
	return nil
}

// choleskyBackward is choleskyGrad as an op of its own, which old graphs use.
func choleskyBackward[T number](p problem[T]) error {
	l, dl := p.in[0], p.in[1]
	l.clearUpper()
	dl.clearUpper()
	middle, upper := l.adjoint().times(dl), triangle[T]{at: l.at, width: l.rows, lower: true}.adjoint()
	mirrorLower(middle)
	upper.solve(middle)
	middle = middle.adjoint()
	upper.solve(middle)
	axpy(p.out[0].data, 0.5, middle.data)
	return nil
}

// mirrorLower makes a self-adjoint from its lower triangle.
func mirrorLower[T number](a matrix[T]) {
	for i := range a.rows {
		for j := range i {
			a.set(j, i, conj(a.at(i, j)))
		}
		a.set(i, i, ofReal[T](realPart(a.at(i, i))))
	}
}

func choleskyGrad(g algebra) {
	l := g.Output(0)
	inverse := g.Op("MatrixTriangularSolve", l, g.eye(l))
	middle := g.halfLower(g.adjointTimes(l, g.Upstream(0)))
	g.Set(0, g.half(g.plusAdjoint(g.times(g.adjointTimes(inverse, middle), inverse))))
}
