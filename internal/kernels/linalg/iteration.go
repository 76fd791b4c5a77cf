package linalg

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/lapack/gonum"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/factor"
)

// These are the iterations that end a decomposition, once reflections have left two or three real diagonals.

// diagonals is a bidiagonal or a symmetric tridiagonal matrix. next ends with a zero.
type diagonals struct{ main, next []float64 }

func newDiagonals(memory *arena[float64], n int) diagonals {
	d := diagonals{memory.take(n), memory.take(n)}
	d.next[n-1] = 0
	return d
}

// converge calls sweep on the last block that negligible does not split, until none is left, and reports whether that
// happened.
func (m diagonals) converge(stop team.Stop, negligible func(i int) bool, sweep func(first, last int)) bool {
	const mostSweeps = 30 // for each value
	n, meter := len(m.main), stop.Meter()
	for last, sweeps := n-1, 0; last > 0; {
		first := last
		for first > 0 && !negligible(first-1) {
			first--
		}
		if first > 0 {
			m.next[first-1] = 0
		}
		if first == last {
			last--
			continue
		}
		if sweeps++; sweeps > mostSweeps*n {
			return false
		}
		meter.Add(64 * (last - first))
		sweep(first, last)
	}
	return true
}

// normalize scales m by a power of 2, so that squares are in range, and returns the exponent that undoes that.
func (m diagonals) normalize() (exponent int) {
	if most := max(math.Abs(m.main[largest(m.main)]), math.Abs(m.next[largest(m.next)])); most < 0x1p-30 || most > 0x1p30 {
		_, exponent = math.Frexp(most)
	}
	m.scale(-exponent)
	return exponent
}

func (m diagonals) scale(exponent int) {
	if exponent == 0 {
		return
	}
	for i := range m.main {
		m.main[i], m.next[i] = math.Ldexp(m.main[i], exponent), math.Ldexp(m.next[i], exponent)
	}
}

// rotation returns the cosine and sine that turn (x, y) into (length, 0).
func rotation(x, y float64) (c, s, length float64) {
	if y == 0 {
		return 1, 0, x
	}
	if squares := x*x + y*y; inRange(squares) { // the division need not wait for the root
		length, inverse := math.Sqrt(squares), 1/squares
		return x * inverse * length, y * inverse * length, length
	}
	length = math.Hypot(x, y)
	if length < 0x1p-1000 { // too few bits are left to make c and s a unit vector
		c, s, _ = rotation(x*0x1p100, y*0x1p100)
		return c, s, length
	}
	return x / length, y / length, length
}

// diagonalizeSymmetric leaves the eigenvalues of a tridiagonal matrix on its diagonal, and its eigenvectors in v. It is
// the implicit QR algorithm with Wilkinson's shift, each sweep of which chases a bulge down the diagonal.
func (m diagonals) diagonalizeSymmetric(v *basis, epsilon float64) bool {
	defer m.scale(m.normalize())
	d, e, tolerance := m.main, m.next, epsilon*epsilon/4
	negligible := func(i int) bool { return e[i]*e[i] <= tolerance*math.Abs(d[i]*d[i+1])+0x1p-1022 }
	return m.converge(v.stop, negligible, func(first, last int) {
		x, bulge, turns := d[first]-wilkinson(d[last-1], d[last], e[last-1]*e[last-1]), e[first], v.sweep(first, last)
		for k := first; k < last; k++ {
			c, s, length := rotation(x, bulge)
			if k > first {
				e[k-1] = length
			}
			turn := s*(d[k+1]-d[k]) + 2*c*e[k]
			d[k], d[k+1], e[k] = d[k]+s*turn, d[k+1]-s*turn, c*turn-e[k]
			x, bulge, e[k+1] = e[k], s*e[k+1], c*e[k+1]
			turns[2*(k-first)], turns[2*(k-first)+1] = c, s
		}
	})
}

// wilkinson returns the eigenvalue nearer to q of the symmetric matrix with p and q on its diagonal, and beside it a
// number with the given square.
func wilkinson(p, q, square float64) float64 {
	gap := (p - q) / 2
	return q - square/(gap+math.Copysign(math.Sqrt(gap*gap+square), gap))
}

// eigenvalues is diagonalizeSymmetric without vectors, for which the squares of sines and cosines are enough, as Pal,
// Walker and Kahan showed.
func (m diagonals) eigenvalues(stop team.Stop, epsilon float64) bool {
	defer m.scale(m.normalize())
	d, e, tolerance := m.main, m.next, epsilon*epsilon/4
	for i := range e {
		e[i] *= e[i]
	}
	negligible := func(i int) bool { return e[i] <= tolerance*math.Abs(d[i]*d[i+1])+0x1p-1022 }
	return m.converge(stop, negligible, func(first, last int) {
		rootFreeSweep(d[first:last+1], e[first:last], wilkinson(d[last-1], d[last], e[last-1]))
	})
}

func rootFreeSweep(d, e []float64, shift float64) {
	gamma, c, s := d[0]-shift, 1.0, 0.0
	p := gamma * gamma
	for k, b := range e {
		r, before, lastC := p+b, gamma, c
		if k > 0 {
			e[k-1] = s * r
		}
		c, s = p/r, b/r
		if t := p*(d[k+1]-shift) - b*before; r*p > 0x1p-400 && t*t > 0x1p-900 {
			gamma, p = t/r, t*t/(r*p) // neither waits for the other division
		} else if gamma = c*(d[k+1]-shift) - s*before; c != 0 {
			p = gamma * gamma / c
		} else {
			p = lastC * b
		}
		d[k] = before + (d[k+1] - gamma)
	}
	d[len(e)], e[len(e)-1] = shift+gamma, s*p
}

// diagonalizeUpper leaves the singular values of a bidiagonal matrix on its diagonal, with any signs, and its singular
// vectors in u and v. It is the QR algorithm of Golub and Kahan. A block that is nearly singular takes the sweep without
// a shift of Demmel and Kahan, which cancels nothing.
func (m diagonals) diagonalizeUpper(u, v *basis, epsilon float64) bool {
	defer m.scale(m.normalize())
	// Beside equal values, a shift is too coarse to remove the last few roundings of float64.
	d, e, tolerance := m.main, m.next, max(epsilon/4, 0x1p-50)
	negligible := func(i int) bool { return math.Abs(e[i]) <= tolerance*(math.Abs(d[i])+math.Abs(d[i+1]))+0x1p-500 }
	return m.converge(v.stop, negligible, func(first, last int) {
		d, e, left, right := d[first:last+1], e[first:last+1], u.sweep(first, last), v.sweep(first, last)
		if shift := singularShift(d, e); shift != 0 {
			shiftedSweep(d, e, left, right, shift)
		} else {
			unshiftedSweep(d, e, left, right)
		}
	})
}

// singularShift returns the lesser singular value of the last 2x2 block, or 0 if a shift would be lost in rounding.
func singularShift(d, e []float64) float64 {
	least, most := math.Inf(1), 0.0
	for i, x := range d {
		if x = math.Abs(x); x < least {
			least = x
		}
		if x += math.Abs(e[i]); x > most {
			most = x
		}
	}
	if least <= 0x1p-50*most {
		return 0
	}
	n := len(d)
	f, g, h := math.Abs(d[n-2]), e[n-2], math.Abs(d[n-1])
	return 2 * f / (hypot(f+h, g) + hypot(f-h, g)) * h
}

func shiftedSweep(d, e, left, right []float64, shift float64) {
	x, bulge := (math.Abs(d[0])-shift)*(math.Copysign(1, d[0])+shift/d[0]), e[0]
	for k := range len(d) - 1 {
		c, s, length := rotation(x, bulge)
		if right[2*k], right[2*k+1] = c, s; k > 0 {
			e[k-1] = length
		}
		above, below := c*e[k]-s*d[k], c*d[k+1]
		c, s, d[k] = rotation(c*d[k]+s*e[k], s*d[k+1])
		left[2*k], left[2*k+1] = c, s
		x, d[k+1], bulge, e[k+1] = c*above+s*below, c*below-s*above, s*e[k+1], c*e[k+1]
	}
	e[len(d)-2] = x
}

func unshiftedSweep(d, e, left, right []float64) {
	last, c, leftC, leftS := len(d)-1, 1.0, 1.0, 0.0
	for k := range last {
		var s, length float64
		if c, s, length = rotation(c*d[k], e[k]); k > 0 {
			e[k-1] = leftS * length
		}
		leftC, leftS, d[k] = rotation(leftC*length, s*d[k+1])
		right[2*k], right[2*k+1], left[2*k], left[2*k+1] = c, s, leftC, leftS
	}
	d[last], e[last-1] = c*d[last]*leftC, c*d[last]*leftS
}

// singularValues leaves those of a bidiagonal matrix on its diagonal, in falling order. Where half the digits of float64
// are enough, they are the roots of the eigenvalues of its Gram matrix. Otherwise LAPACK finds them.
func (m diagonals) singularValues(stop team.Stop, memory *arena[float64], epsilon float64) bool {
	d, e, n := m.main, m.next, len(m.main)
	if epsilon < 0x1p-26 {
		return gonum.Implementation{}.Dbdsqr(blas.Upper, n, 0, 0, 0, d, e, nil, 1, nil, 1, nil, 1, memory.take(4*n))
	}
	above := 0.0
	for i := range d {
		d[i], e[i], above = d[i]*d[i]+above*above, d[i]*e[i], e[i]
	}
	converged := m.eigenvalues(stop, epsilon*epsilon)
	for i, square := range d {
		d[i] = math.Sqrt(max(square, 0))
	}
	sortBy(d, nil, -1)
	return converged
}

// sortBy sorts values, and order along with them.
func sortBy(values []float64, order []int, direction int) {
	slices.SortStableFunc(order, func(i, j int) int { return direction * cmp.Compare(values[i], values[j]) })
	if slices.Sort(values); direction < 0 {
		slices.Reverse(values)
	}
}

// A basis is vectors that begin as the rows of an identity, and are rotated in neighbouring pairs. It collects many
// sweeps of rotations, and then applies them to one strip of columns after the other, while that is in cache.
type basis struct {
	stop   team.Stop
	n      int
	strips []float64 // each n rows of factor.Strip numbers
	turns  []float64 // a cosine and a sine for each rotation
	sweeps []int     // the first and last row of each
}

func newBasis[T number](s *space[T], n int) basis {
	sweeps := min(4*n, 64)
	b := basis{
		s.stop, n, s.reals.take(n * ints.RoundUp(n, factor.Strip)), s.reals.take(2 * n * sweeps)[:0], s.indices.take(2 * sweeps)[:0],
	}
	clear(b.strips)
	for i := range n {
		*b.at(i, i) = 1
	}
	return b
}

func (b *basis) at(vector, i int) *float64 {
	return &b.strips[(i/factor.Strip*b.n+vector)*factor.Strip+i%factor.Strip]
}

// sweep returns room for the rotations of each vector from first on with the next one, up to last.
func (b *basis) sweep(first, last int) []float64 {
	if len(b.sweeps) == cap(b.sweeps) {
		b.flush()
	}
	used := len(b.turns)
	b.sweeps, b.turns = append(b.sweeps, first, last), b.turns[:used+2*(last-first)]
	return b.turns[used:]
}

func (b *basis) flush() {
	rotateLoop.Run(b.stop, ints.CeilDiv(b.n, factor.Strip), team.Grain(4*len(b.turns)+1), *b)
	b.sweeps, b.turns = b.sweeps[:0], b.turns[:0]
}

var rotateLoop = team.Loop[basis]{Body: func(b *basis, lo, hi int) {
	for ; lo < hi; lo++ {
		strip, turns := b.strips[lo*b.n*factor.Strip:], b.turns
		for i := 0; i < len(b.sweeps); i += 2 {
			first, count := b.sweeps[i], b.sweeps[i+1]-b.sweeps[i]
			factor.Rotate(strip[first*factor.Strip:], turns[:2*count])
			turns = turns[2*count:]
		}
	}
}}

// negate changes the sign of a vector, once the basis is flushed.
func (b *basis) negate(vector int) {
	for i := range b.n {
		*b.at(vector, i) = -*b.at(vector, i)
	}
}

// setColumns writes the vectors of a flushed basis to the first columns of m, in the given order.
func setColumns[T number](m matrix[T], b *basis, order []int) {
	for i := range b.n {
		row, column := m.row(i), b.strips[i/factor.Strip*b.n*factor.Strip+i%factor.Strip:]
		for j, vector := range order {
			row[j] = ofReal[T](column[vector*factor.Strip])
		}
	}
}
