package linalg

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/factor"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	solver{shapes: svdShapes, single: svd[float32], real: svd[float64],
		complex: svd[complex128], group: svdGroup, grad: svdGrad}.define("Svd", "BatchSvd")
	solver{shapes: leastSquaresShapes, real: leastSquares[float64], complex: leastSquares[complex128],
		grad: leastSquaresGrad}.define("MatrixSolveLs", "BatchMatrixSolveLs")
}

func svdShapes(s *op.Infer, in []size) [][]int {
	a, k := in[0], in[0].thin()
	switch {
	case !s.Bool("compute_uv"):
		return [][]int{{k}}
	case s.Bool("full_matrices"):
		return [][]int{{k}, {a.rows, a.rows}, {a.cols, a.cols}}
	}
	return [][]int{{k}, {a.rows, k}, {a.cols, k}}
}

func mustConverge(converged bool) {
	if !converged {
		op.Failf("the decomposition did not converge")
	}
}

// factorSVD returns the singular values of a, which it destroys and which is not wide, in falling order. It sets u and
// v, which hold zeros, to as many singular vectors as they have columns: none, or at least one for each value.
func factorSVD[T number](a, u, v matrix[T]) []float64 {
	n := a.cols
	if n > smallSide/4 && a.rows >= 2*n { // products can make it square
		q := factorQR(a, u.cols)
		values := factorSVD(a.part(0, n, 0, n), u.part(0, min(n, u.rows), 0, min(n, u.cols)), v)
		if u.cols > 0 {
			u.from(n, n).addDiagonal(1)
			q.apply(u, false)
		}
		return values
	}
	b, left, right := bidiagonalize(a, u.cols)
	if u.cols == 0 {
		mustConverge(b.singularValues(a.stop, &a.reals, a.epsilon))
		return b.main
	}
	innerU, innerV, order := newBasis(a.space, n), newBasis(a.space, n), a.iota(n)
	mustConverge(b.diagonalizeUpper(&innerU, &innerV, a.epsilon))
	innerU.flush()
	innerV.flush()
	for i, value := range b.main {
		if b.main[i] = math.Abs(value); value < 0 {
			innerV.negate(i)
		}
	}
	sortBy(b.main, order, -1)
	setColumns(u, &innerU, order)
	setColumns(v, &innerV, order)
	u.from(n, n).addDiagonal(1)
	left.apply(u, false)
	right.apply(v.from(1, 0), false)
	return b.main
}

// decomposeSVD is factorSVD for a matrix of any shape, which it keeps. Its norm must be finite.
func decomposeSVD[T number](a, u, v matrix[T], norm float64) []float64 {
	tall := a.view()
	if a.rows < a.cols {
		tall, u, v = a.adjoint(), v, u
	}
	own := a.copyOf(tall)
	unit := own.shrink(norm)
	values := factorSVD(own, u, v)
	scale(values, unit)
	orient(v, u)
	return values
}

func svd[T number](p problem[T]) error {
	switch a, norm := p.in[0], p.in[0].norm(); {
	case min(a.rows, a.cols) == 0:
		p.out[1].addDiagonal(1)
		p.out[2].addDiagonal(1)
	case !p.poisoned(norm):
		setReals(p.out[0].data, decomposeSVD(a, p.out[1], p.out[2], norm))
	}
	return nil
}

// svdGrad follows Townsend, "Differentiating the singular value decomposition".
func svdGrad(g algebra) {
	if !g.Bool("compute_uv") {
		factors := g.Ops("Svd", nil, g.Input(0))
		g.Set(0, g.timesAdjoint(g.scaleColumns(factors[1], g.Upstream(0)), factors[2]))
		return
	}
	a, s := g.size(g.Input(0)), g.Output(0)
	u, wholeV, du, wholeDV := g.Output(1), g.Output(2), g.Upstream(1), g.Upstream(2)
	if a.rows > a.cols {
		u, wholeV, du, wholeDV = wholeV, u, wholeDV, du
	}
	k, spare := a.thin(), max(a.rows, a.cols)-a.thin()
	if g.Bool("full_matrices") && spare > 1 {
		g.unsupported("full singular vectors that are not unique")
	}
	v, dv := g.span(wholeV, -1, 0, k), g.span(wholeDV, -1, 0, k)
	gaps, vdv, inverse := g.inverseGaps(g.Op("Square", s)), g.adjointTimes(v, dv), g.safeReciprocal(s)
	diagonal := g.Upstream(0)
	if s.DType().IsComplex() {
		phases := g.Op("MatrixDiagPart", vdv)
		diagonal = g.Add(diagonal, g.half(g.Mul(inverse, g.Sub(g.Conj(phases), phases))))
	}
	middle := g.Op("AddN", g.Op("MatrixDiag", diagonal),
		g.scaleColumns(g.plusAdjoint(g.Mul(gaps, g.adjointTimes(u, du))), s),
		g.Mul(g.expand(s, -1), g.plusAdjoint(g.Mul(gaps, vdv))))
	da := g.timesAdjoint(g.times(u, middle), v)
	if spare > 0 {
		outside := g.Sub(dv, g.times(v, vdv))
		if g.Bool("full_matrices") {
			outside = g.Sub(outside, g.times(g.span(wholeV, -1, k, toEnd),
				g.adjointTimes(g.span(wholeDV, -1, k, toEnd), v)))
		}
		da = g.Add(da, g.timesAdjoint(g.scaleColumns(u, inverse), outside))
	}
	if a.rows > a.cols {
		da = g.adjoint(da)
	}
	g.Set(0, da)
}

func leastSquaresShapes(s *op.Infer, in []size) [][]int {
	s.Same("the numbers of rows of matrix and rhs", in[0].rows, in[1].rows)
	return [][]int{{in[0].cols, in[1].cols}}
}

// leastSquares solves the regularized normal equations if it may be fast. Otherwise it ignores the regularizer, and
// finds the shortest solution whatever the rank.
func leastSquares[T number](p problem[T]) error {
	a, b, l2 := p.in[0], p.in[1], p.In[2].Float(0)
	if ok := l2 >= 0; !ok {
		return status.Invalidf("l2_regularizer is %v, but cannot be negative", l2)
	}
	if a.rows == 0 {
		return nil
	}
	if !p.Node.Bool("fast") {
		return shortestSolution(p)
	}
	x, tall := p.out[0], a.rows >= a.cols
	long, y := a.view(), x // the Gram matrix is that of the columns of long
	if tall {
		y.setProduct(a.adjoint(), b.view())
	} else {
		long, y = a.adjoint(), b.clone()
	}
	gram := p.product(long.adjoint(), long)
	if gram.addDiagonal(ofReal[T](l2)); !factorCholesky(gram, gram) {
		return status.Invalidf("the matrix is singular or nearly so: raise l2_regularizer, or set fast to false")
	}
	l := triangle[T]{gram.view(), factor.Triangle{Lower: true}}
	l.solve(y)
	if l.adjoint().solve(y); !tall {
		x.setProduct(long, y.view())
	}
	return nil
}

func shortestSolution[T number](p problem[T]) error {
	a := p.in[0]
	k, norm := min(a.rows, a.cols), a.norm()
	if p.poisoned(norm) {
		return nil
	}
	u, v := p.zeros(a.rows, k), p.zeros(a.cols, k)
	values := decomposeSVD(a, u, v, norm)
	y := p.product(u.adjoint(), p.in[1].view())
	for i, s := range values {
		if s > values[0]*float64(k)*p.epsilon {
			divide(y.row(i), ofReal[T](s))
		} else {
			clear(y.row(i))
		}
	}
	p.out[0].setProduct(v.view(), y.view())
	return nil
}

func leastSquaresGrad(g algebra) {
	if !g.Bool("fast") {
		g.unsupported("fast=false")
	}
	a, b, x, dx := g.Input(0), g.Input(1), g.Output(0), g.Upstream(0)
	shape := g.size(a)
	tall := shape.rows >= shape.cols
	gram := g.product(a, tall, a, !tall)
	gram = g.Add(gram, g.Mul(g.Cast(g.Input(2), a.DType()), g.eye(gram)))
	if tall {
		z := g.Op("MatrixSolve", gram, dx)
		g.Set(0, g.Sub(g.timesAdjoint(b, z), g.times(a, g.plusAdjoint(g.timesAdjoint(x, z)))))
		g.Set(1, g.times(a, z))
		return
	}
	db, y := g.Op("MatrixSolve", gram, g.times(a, dx)), g.Op("MatrixSolve", gram, b)
	g.Set(0, g.Sub(g.timesAdjoint(y, g.Sub(dx, g.adjointTimes(a, db))), g.timesAdjoint(db, x)))
	g.Set(1, db)
}
