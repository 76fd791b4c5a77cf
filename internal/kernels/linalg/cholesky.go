package linalg

import (
	"math"

	"github.com/runnel-ml/runnel/internal/compute/factor"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	solver{shapes: squareShapes, single: cholesky[float32], real: cholesky[float64],
		complex: cholesky[complex128], group: choleskyGroup, grad: choleskyGrad}.
		define("Cholesky", "BatchCholesky")
	solver{single: choleskyBackward[float32], real: choleskyBackward[float64], shapes: func(s *op.Infer, in []size) [][]int {
		order(s, in[1])
		return solveShapes(s, in)
	}}.define("CholeskyGrad", "BatchCholeskyGrad")
}

// factorCholesky sets the lower triangle of l, which may be a, to the factor of the lower triangle of a. It reports
// whether a was positive definite. Above the diagonal it writes only zeros.
//
// It works on the transpose, in which a band of rows is found from the rows above it by one product.
func factorCholesky[T number](l, a matrix[T]) bool {
	const band = 4 * factor.MaxOrder
	n, u := a.rows, a.empty(a.rows, a.rows)
	if n <= factor.MaxOrder {
		return factorSmall(&l, &a, &u)
	}
	for top := 0; top < n; top += band {
		bottom := min(top+band, n)
		rows := u.part(top, bottom, top, n)
		rows.assign(a.part(top, n, top, bottom).transposed())
		rows.subtractProduct(u.part(0, top, top, bottom).adjoint(), u.part(0, top, top, n).view())
		for lo := 0; lo < rows.rows; lo += factor.MaxOrder {
			hi := min(lo+factor.MaxOrder, rows.rows)
			above := rows.part(0, lo, lo, rows.cols)
			rows.part(lo, hi, lo, rows.cols).subtractProduct(above.part(0, lo, 0, hi-lo).adjoint(), above.view())
			corner := rows.part(lo, hi, lo, hi)
			if !factorCorner(&corner) {
				return false
			}
			triangle[T]{view: corner.view()}.adjoint().solve(rows.part(lo, hi, hi, rows.cols))
		}
		for i := range rows.rows {
			clear(rows.row(i)[:i])
		}
		l.part(top, n, top, bottom).assign(rows.transposed())
	}
	return true
}

// factorSmall is factorCholesky for one corner, with room u.
func factorSmall[T number](l, a, u *matrix[T]) bool {
	for i := range a.rows {
		for j, x := range a.row(i)[:i+1] {
			u.set(j, i, x)
		}
	}
	if !factorCorner(u) {
		return false
	}
	for i := range l.rows {
		for j := range i + 1 {
			l.set(i, j, u.at(j, i))
		}
	}
	return true
}

// factorCorner overwrites the upper triangle of a small matrix with the u for which that was uᴴ·u.
func factorCorner[T number](a *matrix[T]) bool {
	for i := range a.rows {
		row := a.row(i)[i:]
		square := realPart(row[0])
		if square <= 0 {
			return false
		}
		row[0] = ofReal[T](math.Sqrt(square))
		if isComplex(row[0]) { // whose division is a call
			scale(row[1:], ofReal[T](1/realPart(row[0])))
		} else {
			divide(row[1:], row[0])
		}
		for j := 1; j < len(row); j++ {
			axpy(a.row(i + j)[i+j:], -conj(row[j]), row[j:])
		}
	}
	return true
}

// cholesky gives a lower triangle of NaN for a matrix that is not positive definite.
func cholesky[T number](p problem[T]) error {
	if l := p.out[0]; !factorCholesky(l, p.in[0]) {
		l.fillNaN()
		l.clearUpper()
	}
	return nil
}

// choleskyBackward is choleskyGrad as an op of its own, which old graphs use.
func choleskyBackward[T number](p problem[T]) error {
	l, dl, da := p.in[0].clone(), p.in[1].clone(), p.out[0]
	l.clearUpper()
	dl.clearUpper()
	middle, upper := p.product(l.adjoint(), dl.view()), triangle[T]{view: l.adjoint()}
	middle.mirrorLower()
	upper.solve(middle)
	da.assign(middle.adjoint())
	upper.solve(da)
	scale(da.data, 0.5)
	return nil
}

func choleskyGrad(g algebra) {
	l := g.Output(0)
	inverse := g.Op("MatrixTriangularSolve", l, g.eye(l))
	middle := g.halfLower(g.adjointTimes(l, g.Upstream(0)))
	g.Set(0, g.half(g.plusAdjoint(g.times(g.adjointTimes(inverse, middle), inverse))))
}
