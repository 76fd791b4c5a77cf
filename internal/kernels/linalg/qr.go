package linalg

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	solver{shapes: qrShapes, real: qr[float64], complex: qr[complex128], grad: qrGrad}.define("Qr")
}

// reflector is the Householder matrix I - tau v vᴴ, acting on the coordinates from first on.
type reflector[T number] struct {
	first int
	v     []T
	tau   T
}

// reflectorFor returns the reflector whose adjoint turns x into (length, 0, ...), where length is real and has the
// sign that LAPACK and Eigen give it. It keeps x.
func reflectorFor[T number](first int, x []T) (h reflector[T], length float64) {
	head := x[0]
	if re, im := parts(head); im == 0 && norm(x[1:]) == 0 {
		return reflector[T]{first: first}, re
	}
	length = -math.Copysign(norm(x), realPart(head)+0)
	divide(x, head-ofReal[T](length))
	x[0] = 1
	return reflector[T]{first, x, 1 - head/ofReal[T](length)}, length
}

func (h reflector[T]) adjoint() reflector[T] { return reflector[T]{h.first, h.v, conj(h.tau)} }

// left multiplies the columns of m from the given one on by h.
func (h reflector[T]) left(m matrix[T], from int) {
	m.stop.Check()
	sums := make([]T, m.cols-from)
	for i, v := range h.v {
		axpy(sums, conj(v), m.row(h.first + i)[from:])
	}
	for i, v := range h.v {
		axpy(m.row(h.first + i)[from:], -h.tau*v, sums)
	}
}

// right multiplies the rows of m from the given one on by h.
func (h reflector[T]) right(m matrix[T], from int) {
	adjoint := conjugated(h.v)
	for i := from; i < m.rows; i++ {
		row := m.row(i)[h.first:][:len(h.v)]
		axpy(row, -h.tau*dot(row, h.v), adjoint)
	}
}

// clearBelow reflects the rows of a from i down, so that column j has a real number in row i and zeros below it. The
// columns before j must already be zero there.
func clearBelow[T number](a matrix[T], i, j int) reflector[T] {
	h, length := reflectorFor(i, a.column(i, j))
	h.adjoint().left(a, j+1)
	for k := i; k < a.rows; k++ {
		a.set(k, j, 0)
	}
	a.set(i, j, ofReal[T](length))
	return h
}

// applyAll multiplies m from the left by the product of the reflectors, and returns it.
func applyAll[T number](reflectors []reflector[T], m matrix[T]) matrix[T] {
	for _, h := range slices.Backward(reflectors) {
		h.left(m, 0)
	}
	return m
}

// thin returns the lesser of a matrix's two sizes.
func (m size) thin() int { return min(m.rows, m.cols) } // Unknown is less than any size

func qrShapes(s *op.Infer, in []size) [][]int {
	a, inner := in[0], in[0].thin()
	if s.Bool("full_matrices") {
		inner = a.rows
	}
	return [][]int{{a.rows, inner}, {inner, a.cols}}
}

func qr[T number](p problem[T]) error {
	a, q := p.in[0], p.out[0]
	reflectors := make([]reflector[T], min(a.rows, a.cols))
	for k := range reflectors {
		reflectors[k] = clearBelow(a, k, k)
	}
	q.addDiagonal(1)
	applyAll(reflectors, q)
	copy(p.out[1].data, a.data)
	return nil
}

func qrGrad(g algebra) {
	a, q, r, dq, dr := g.size(g.Input(0)), g.Output(0), g.Output(1), g.Upstream(0), g.Upstream(1)
	switch {
	case a.rows > a.cols && g.Bool("full_matrices"):
		g.unsupported("the full Q of a matrix with more rows than columns")
	case a.rows >= a.cols:
		g.Set(0, tallQRGrad(g, q, r, dq, dr))
	default: // the columns past the leading square are Q times those of R
		rest := g.span(dr, -1, a.rows, toEnd)
		dq = g.Add(dq, g.timesAdjoint(g.span(g.Input(0), -1, a.rows, toEnd), rest))
		square := tallQRGrad(g, q, g.span(r, -1, 0, a.rows), dq, g.span(dr, -1, 0, a.rows))
		g.Set(0, g.Op("ConcatV2", square, g.times(q, rest), g.Int32(-1)))
	}
}

// tallQRGrad is (dQ + Q M) R⁻ᴴ, where M is self-adjoint with the lower triangle of R dRᴴ - dQᴴ Q. See Liao et al.,
// "Differentiable programming tensor networks".
func tallQRGrad(g algebra, q, r, dq, dr op.Value) op.Value {
	m := g.plusAdjoint(g.halfLower(g.Sub(g.timesAdjoint(r, dr), g.adjointTimes(dq, q))))
	return g.adjoint(g.OpWith("MatrixTriangularSolve", op.Attrs{"lower": false}, r,
		g.adjoint(g.Add(dq, g.times(q, m)))))
}
