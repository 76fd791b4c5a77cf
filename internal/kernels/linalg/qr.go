package linalg

import "github.com/runnel-ml/runnel/internal/op"

func init() {
	solver{shapes: qrShapes, single: qr[float32], real: qr[float64],
		complex: qr[complex128], group: qrGroup, grad: qrGrad}.define("Qr")
}

// factorQR overwrites a with R, and returns Q, which can be applied to so many columns.
func factorQR[T number](a matrix[T], columns int) reflectors[T] {
	count := min(a.rows, a.cols)
	q, spare := newReflectors(a.space, count, a.rows, max(a.cols, columns)), a.numbers.take(reflectorBlock)
	for lo := 0; lo < count; lo += reflectorBlock {
		hi := min(lo+reflectorBlock, count)
		panel, r := q.v.part(lo, hi, lo, a.rows), a.part(lo, a.rows, lo, hi)
		panel.assign(r.transposed())
		for i := range r.rows {
			clear(r.row(i))
		}
		for k := range panel.rows {
			v := panel.row(k)
			for i := range k {
				r.set(i, k, v[i])
				v[i] = 0
			}
			tau, length := reflectorFor(v[k:])
			q.tau[lo+k] = tau
			r.set(k, k, ofReal[T](length))
			reflectRows(panel.from(k+1, k), conj(tau), asColumn(v[k:]).conjugate(), spare)
		}
		q.applyBlock(lo, hi, a.from(lo, hi), true)
	}
	return q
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
	a, q, r := p.in[0].clone(), p.out[0], p.out[1]
	h := factorQR(a, q.cols)
	q.addDiagonal(1)
	h.apply(q, true)
	r.assign(a.part(0, r.rows, 0, r.cols).view())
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
