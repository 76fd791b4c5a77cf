package linalg

import (
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	solver{shapes: svdShapes, real: svd[float64], complex: svd[complex128], grad: svdGrad}.define("Svd", "BatchSvd")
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

func errNoConvergence() error { return status.Invalidf("the decomposition did not converge") }

// factorSVD returns the singular values of a, which it destroys, in falling order. It sets u and v, which hold zeros,
// to as many singular vectors as they have columns: none, or at least one for each value.
func factorSVD[T number](a, u, v matrix[T]) ([]float64, error) {
	if a.rows < a.cols {
		return factorSVD(a.adjoint(), v, u)
	}
	// Reflections from both sides leave a real bidiagonal matrix, whatever T is.
	n := a.cols
	diagonal, above := make([]float64, n), make([]float64, n)
	left, right := make([]reflector[T], n), make([]reflector[T], n)
	for k := range n {
		left[k] = clearBelow(a, k, k)
		if diagonal[k] = realPart(a.at(k, k)); k+1 < n {
			right[k], above[k] = reflectorFor(k+1, conjugated(a.row(k)[k+1:]))
			right[k].right(a, k+1)
		}
	}
	vectors := min(n, u.cols)
	innerU, innerVT := identity[float64](a.stop, vectors, vectors), identity[float64](a.stop, vectors, vectors)
	values := diagonalizeBidiagonal(diagonal, above, innerU, innerVT)
	if values == nil {
		return nil, errNoConvergence()
	}
	u.addDiagonal(1)
	v.addDiagonal(1)
	if vectors > 0 {
		for i := range n {
			for j := range n {
				u.set(i, j, ofReal[T](innerU.at(i, j)))
				v.set(i, j, ofReal[T](innerVT.at(j, i)))
			}
		}
		applyAll(left, u)
		applyAll(right, v)
	}
	return values, nil
}

func svd[T number](p problem[T]) error {
	if p.poisoned() {
		return nil
	}
	values, err := factorSVD(p.in[0], p.out[1], p.out[2])
	if err == nil {
		setReals(p.out[0], values)
	}
	return err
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
	var gram matrix[T]
	adjoint, tall := a.adjoint(), a.rows >= a.cols
	if tall {
		gram, b = adjoint.times(a), adjoint.times(b)
	} else {
		gram = a.times(adjoint)
	}
	if gram.addDiagonal(ofReal[T](l2)); !factorCholesky(gram) {
		return status.Invalidf("the matrix is singular or nearly so: raise l2_regularizer, or set fast to false")
	}
	l := triangle[T]{at: gram.at, width: gram.rows, lower: true}
	l.solve(b)
	if l.adjoint().solve(b); !tall {
		b = adjoint.times(b)
	}
	copy(p.out[0].data, b.data)
	return nil
}

func shortestSolution[T number](p problem[T]) error {
	if p.poisoned() {
		return nil
	}
	a := p.in[0]
	k := min(a.rows, a.cols)
	u, v := zeros[T](a.stop, a.rows, k), zeros[T](a.stop, a.cols, k)
	values := op.Must(factorSVD(a, u, v))
	y := u.adjoint().times(p.in[1])
	for i, s := range values {
		if s > values[0]*float64(k)*p.epsilon() {
			divide(y.row(i), ofReal[T](s))
		} else {
			clear(y.row(i))
		}
	}
	copy(p.out[0].data, v.times(y).data)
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
