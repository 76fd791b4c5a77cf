package linalg

import "math"

// reflectorFor overwrites x with the v of the Householder matrix I - tau v vᴴ whose adjoint turns x into
// (length, 0, ...), where length is real and has the sign that LAPACK and Eigen give it. v begins with 1, or else is
// zero, as tau then is.
func reflectorFor[T number](x []T) (tau T, length float64) {
	head, rest := x[0], norm(x[1:])
	re, im := parts(head)
	if im == 0 && rest == 0 {
		x[0] = 0
		return 0, re
	}
	length = -math.Copysign(hypot(abs(head), rest), re+0)
	if size := math.Abs(length); size < 0x1p-1000 || isSingle(head) && size < 0x1p-100 { // too few bits are left to divide by
		scale(x, 0x1p100)
		tau, length = reflectorFor(x)
		return tau, length * 0x1p-100
	}
	if math.IsInf(length, 0) {
		length = math.NaN()
	}
	divide(x[1:], head-ofReal[T](length))
	x[0] = 1
	return 1 - head/ofReal[T](length), length
}

// reflectRows multiplies m from the right by I - tau v vᴴ. It overwrites a number of spare for each row.
func reflectRows[T number](m matrix[T], tau T, v view[T], spare []T) {
	if tau == 0 || m.rows == 0 {
		return
	}
	sums := m.wrap(spare[:m.rows], m.rows, 1)
	sums.setProduct(m.view(), v)
	scale(sums.data, tau)
	m.subtractProduct(sums.view(), v.adjoint())
}

// reflectors is a product of Householder matrices. Row i of v is zero before column i.
type reflectors[T number] struct {
	v   matrix[T]
	tau []T

	gram, sums matrix[T] // room for applying a block
}

// reflectorBlock is how many reflectors are applied as one.
const reflectorBlock = 24

// newReflectors makes room for reflectors, and for applying them to so many columns.
func newReflectors[T number](s *space[T], count, length, columns int) reflectors[T] {
	block := min(count, reflectorBlock)
	return reflectors[T]{s.zeros(count, length), s.numbers.take(count), s.empty(block, block), s.empty(block, columns)}
}

// applyBlock multiplies m, which begins at row lo, from the left by the product of reflectors [lo, hi) or its adjoint.
// That product is I - V S⁻¹ Vᴴ, where S is the upper triangle of VᴴV with the reciprocals of tau on its diagonal.
func (h *reflectors[T]) applyBlock(lo, hi int, m matrix[T], adjoint bool) {
	if m.cols == 0 {
		return
	}
	v := h.v.part(lo, hi, lo, h.v.cols)
	gram, sums := h.gram.part(0, v.rows, 0, v.rows), h.sums.part(0, v.rows, 0, m.cols)
	gram.setProduct(v.view().conjugate(), v.transposed())
	for i, tau := range h.tau[lo:hi] {
		if gram.set(i, i, 1); tau != 0 {
			gram.set(i, i, 1/tau)
		}
	}
	s := triangle[T]{view: gram.view()}
	if adjoint {
		s = s.adjoint()
	}
	sums.setProduct(v.view().conjugate(), m.view())
	s.solve(sums)
	m.subtractProduct(v.transposed(), sums.view())
}

// apply multiplies m from the left by the product of all the reflectors. It skips what stays zero if m is an identity.
func (h *reflectors[T]) apply(m matrix[T], identity bool) {
	for hi := h.v.rows; hi > 0; {
		lo, left := (hi-1)/reflectorBlock*reflectorBlock, 0
		if identity {
			left = lo
		}
		h.applyBlock(lo, hi, m.from(lo, left), false)
		hi = lo
	}
}

// A reduction is a matrix that is being reflected from both sides. It puts off the changes, each an outer product, until
// they are enough for a matrix product, so that most steps only read the matrix.
type reduction[T number] struct {
	a         matrix[T]
	top, left int       // of the part of a that still matters
	x, y      matrix[T] // the matrix is a - xᵀ·y, over their first count rows
	count     int
	sums      []T
}

func newReduction[T number](a matrix[T]) reduction[T] {
	depth := 16
	if a.rows*a.cols <= 32*32 {
		depth = 1
	}
	return reduction[T]{a: a, x: a.empty(depth, a.rows), y: a.empty(depth, a.cols), sums: a.numbers.take(depth)}
}

func (r *reduction[T]) rest() matrix[T]  { return r.a.from(r.top, r.left) }
func (r *reduction[T]) restX() matrix[T] { return r.x.part(0, r.count, r.top, r.a.rows) }
func (r *reduction[T]) restY() matrix[T] { return r.y.part(0, r.count, r.left, r.a.cols) }

// subtract subtracts from what is left the outer product of x and the conjugate of y.
func (r *reduction[T]) subtract(x, y []T) {
	if r.x.rows == 1 {
		r.rest().subtractProduct(asColumn(x), asRow(y).conjugate())
		return
	}
	copy(r.x.row(r.count)[r.top:], x)
	copy(r.y.row(r.count)[r.left:], y)
	conjugate(r.y.row(r.count)[r.left:])
	if r.count++; r.count == r.x.rows {
		r.rest().subtractProduct(r.restX().transposed(), r.restY().view())
		r.count = 0
	}
}

// takeRow moves the conjugate of the first row that is left to dst.
func (r *reduction[T]) takeRow(dst []T) {
	if copy(dst, r.a.row(r.top)[r.left:]); r.count > 0 {
		r.a.wrap(dst, 1, len(dst)).subtractProduct(r.x.part(0, r.count, r.top, r.top+1).transposed(), r.restY().view())
	}
	conjugate(dst)
	r.top++
}

// takeColumn moves the first column that is left to dst.
func (r *reduction[T]) takeColumn(dst []T) {
	for i := range dst {
		dst[i] = r.a.at(r.top+i, r.left)
	}
	if r.count > 0 {
		r.a.wrap(dst, 1, len(dst)).subtractProduct(r.y.part(0, r.count, r.left, r.left+1).transposed(), r.restX().view())
	}
	r.left++
}

// times sets dst to tau times the product of what is left and v.
func (r *reduction[T]) times(dst []T, tau T, v []T) {
	if r.a.wrap(dst, len(dst), 1).setProduct(r.rest().view(), asColumn(v)); r.count > 0 {
		sums := r.a.wrap(r.sums, r.count, 1)
		sums.setProduct(r.restY().view(), asColumn(v))
		r.a.wrap(dst, 1, len(dst)).subtractProduct(sums.transposed(), r.restX().view())
	}
	scale(dst, tau)
}

// adjointTimes is times for the adjoint.
func (r *reduction[T]) adjointTimes(dst []T, tau T, v []T) {
	row := r.a.wrap(dst, 1, len(dst))
	if row.setProduct(asRow(v).conjugate(), r.rest().view()); r.count > 0 {
		sums := r.a.wrap(r.sums, r.count, 1)
		sums.setProduct(r.restX().view(), asColumn(v).conjugate())
		row.subtractProduct(sums.transposed(), r.restY().view())
	}
	conjugate(dst)
	scale(dst, tau)
}

// bidiagonalize destroys a, which is not wide, and returns a real upper bidiagonal b for which it was left·b·rightᴴ.
// The right reflectors act on the coordinates after the first. Both can be applied to so many columns.
func bidiagonalize[T number](a matrix[T], columns int) (b diagonals, left, right reflectors[T]) {
	m, n := a.rows, a.cols
	b, r, w := newDiagonals(&a.reals, n), newReduction(a), a.numbers.take(m)
	left, right = newReflectors(a.space, n, m, columns), newReflectors(a.space, n-1, n-1, columns)
	for k := range n {
		v := left.v.row(k)[k:]
		r.takeColumn(v)
		if left.tau[k], b.main[k] = reflectorFor(v); k == n-1 {
			break
		}
		r.adjointTimes(w[:n-k-1], left.tau[k], v)
		r.subtract(v, w[:n-k-1])

		v = right.v.row(k)[k:]
		r.takeRow(v)
		right.tau[k], b.next[k] = reflectorFor(v)
		r.times(w[:m-k-1], right.tau[k], v)
		r.subtract(w[:m-k-1], v)
	}
	return b, left, right
}

// tridiagonalize destroys the self-adjoint a, and returns a real symmetric tridiagonal t for which it was q·t·qᴴ. The
// reflectors act on the coordinates after the first, and can be applied to so many columns.
func tridiagonalize[T number](a matrix[T], columns int) (t diagonals, q reflectors[T]) {
	n := a.rows
	t, r, spare := newDiagonals(&a.reals, n), newReduction(a), a.numbers.take(n)
	q = newReflectors(a.space, n-1, n-1, columns)
	for k := range n {
		r.takeRow(spare[k:])
		if t.main[k] = realPart(spare[k]); k == n-1 {
			break
		}
		r.left++
		v, w := q.v.row(k)[k:], spare[k+1:]
		copy(v, w)
		q.tau[k], t.next[k] = reflectorFor(v)
		r.times(w, q.tau[k], v)
		axpy(w, ofReal[T](-realPart(conj(q.tau[k])*dot(v, w))/2), v)
		r.subtract(v, w)
		r.subtract(w, v)
	}
	return t, q
}

// hessenberg overwrites a with qᴴ·a·q, which is real on its first subdiagonal and zero below. The reflectors act on the
// coordinates after the first.
func hessenberg[T number](a matrix[T]) (q reflectors[T]) {
	n := a.rows
	q, spare := newReflectors(a.space, n-1, n-1, n), a.numbers.take(n)
	for k := range n - 1 {
		v := q.v.row(k)[k:]
		for i := range v {
			v[i] = a.at(k+1+i, k)
			a.set(k+1+i, k, 0)
		}
		tau, length := reflectorFor(v)
		q.tau[k] = tau
		a.set(k+1, k, ofReal[T](length))
		below, sums := a.from(k+1, k+1), a.wrap(spare[:len(v)], 1, len(v))
		sums.setProduct(asRow(v).conjugate(), below.view())
		scale(sums.data, conj(tau))
		below.subtractProduct(asColumn(v), sums.view())
		reflectRows(a.from(0, k+1), tau, asColumn(v), spare)
	}
	return q
}
