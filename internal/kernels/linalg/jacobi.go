package linalg

import (
	"math"

	"github.com/runnel-ml/runnel/internal/compute/factor"
)

// Groups find singular values and eigenvalues by Jacobi's method, whose steps are the same for every matrix.

// mostJacobi is the greatest order at which that makes up for its greater number of steps.
const mostJacobi = 16

// A matrix has the same vectors in a group as alone. Both methods give each the sign that makes its product with
// signWeights positive, and a group declines values that are too close to settle their vectors.

// signWeights have no rational relation, so that no regular vector, such as (1, -2, 1), is orthogonal to them.
var signWeights = func() (weights [mostJacobi]float64) {
	for i := range weights {
		weights[i] = 1 / (float64(i) + math.Pi)
	}
	return weights
}()

// orient gives that sign to the columns of v, if a group could have found them. Those of its partner turn with them.
func orient[T number](v, partner matrix[T]) {
	if isComplex(T(0)) || v.rows > mostJacobi {
		return
	}
	for j := range v.cols {
		sum := 0.0
		for i, weight := range signWeights[:v.rows] {
			sum += weight * realPart(v.at(i, j))
		}
		if sum < 0 {
			v.negateColumn(j)
			partner.negateColumn(j)
		}
	}
}

// orient is the same for the vectors that end the rows of a grid, which has a row for each.
func (g *group) orient(m *grid) {
	weights, sign := g.cells(m.rows), &g.cells(1)[0]
	for i := range weights {
		fill(&weights[i], signWeights[i])
	}
	for i := range m.rows {
		row := m.row(i)
		factor.Dot(sign, row[m.cols-m.rows:], weights)
		for l, sum := range sign {
			sign[l] = math.Copysign(1, sum)
		}
		factor.Divide(row, row, sign)
	}
}

// apart reports whether the values that begin the rows of a sorted grid are distinct to half the precision.
func (g *group) apart(m *grid, squares *cell) bool {
	for i := 1; i < m.rows; i++ {
		before := m.at(i-1, 0)
		for l, value := range m.at(i, 0) {
			if gap := value - before[l]; gap*gap < g.epsilon*squares[l] {
				return false
			}
		}
	}
	return true
}

// diagonalize rotates pairs of rows of m until a symmetric matrix is diagonal, and returns its diagonal, or nil if that
// takes too long. Element (p, q) of it is the product of two runs of that length: the start of row p, and row q from a
// given column on. tolerances are those of [factor.Jacobi].
func (g *group) diagonalize(m *grid, length, from int, tolerances *[2]cell) []cell {
	const mostSweeps = 20
	spare, diagonal := g.cells(5), g.cells(m.rows)
	corner, c, s := (*[3]cell)(spare), &spare[3], &spare[4]
	element := func(dst *cell, p, q int) { factor.Dot(dst, m.row(p)[:length], m.row(q)[from:]) }
	for p := range diagonal {
		element(&diagonal[p], p, p)
	}
	for range mostSweeps {
		done := true
		for p := range m.rows {
			for q := p + 1; q < m.rows; q++ {
				corner[0], corner[1] = diagonal[p], diagonal[q]
				if element(&corner[2], p, q); factor.Jacobi(c, s, corner, tolerances) {
					factor.Mix(m.row(p), m.row(q), c, s)
					element(&diagonal[p], p, p)
					element(&diagonal[q], q, q)
					done = false
				}
			}
		}
		if done {
			return diagonal
		}
	}
	return nil
}

// sorted returns a column of values and then m, with the rows in the order of falling rank, which is positive.
func (g *group) sorted(m *grid, values []cell, rank func(dst, value *cell)) *grid {
	s, chosen := g.grid(m.rows, m.cols+2), &g.cells(1)[0]
	for i := range m.rows {
		row := s.row(i)
		row[0] = values[i]
		copy(row[1:], m.row(i))
		rank(&row[1+m.cols], &row[0])
	}
	for i := range m.rows {
		factor.Pivot(chosen, s.cells[i*s.cols:], s.cols, s.cols-1)
	}
	return s
}

// svdGroup makes the columns of each matrix orthogonal, or its rows if they are fewer.
func svdGroup(g *group) bool {
	a, long, short := g.in[0].size, 1, 2 // the outputs for the vectors of either length
	if a.rows < a.cols {
		long, short = short, long
	}
	n, length, vectors := a.thin(), max(a.rows, a.cols), g.out[short].rows
	if n == 0 || n > mostJacobi || g.out[long].cols > n {
		return false
	}
	m, tolerances := g.grid(n, length+vectors), (*[2]cell)(g.cells(2))
	clear(m.cells)
	g.load(m, 0, 0, a.rows >= a.cols)
	squares, ok := g.squares(m)
	if !ok {
		return false
	}
	m.setIdentity(length)
	for l, sum := range squares {
		tolerances[0][l], tolerances[1][l] = max(g.epsilon*g.epsilon/16, float64(length)*0x1p-104), 0x1p-280*sum*sum
	}
	values, least := g.diagonalize(m, length, 0, tolerances), 0x1p14*g.epsilon*g.epsilon
	for i := range values {
		for l, square := range &values[i] {
			if vectors > 0 && square < least*squares[l] { // too little is left to give a direction
				return false
			}
			values[i][l] = math.Sqrt(square)
		}
		factor.Divide(m.row(i)[:length], m.row(i), &values[i])
	}
	if values == nil {
		return false
	}
	if vectors == 0 {
		m.cols = 0
	} else {
		g.orient(m)
	}
	m = g.sorted(m, values, func(dst, value *cell) { *dst = *value })
	if vectors > 0 && !g.apart(m, squares) {
		return false
	}
	g.store(m, 0, 0, true)
	g.store(m, 1, long, true)
	g.store(m, 1+length, short, true)
	return true
}

// selfAdjointEigGroup keeps the rows of Vᵀ·A beside those of Vᵀ, so that it need not rotate columns.
func selfAdjointEigGroup(g *group) bool {
	n := g.in[0].rows
	if n > mostJacobi {
		return false
	}
	m, tolerances := g.grid(n, 2*n), (*[2]cell)(g.cells(2))
	g.load(m, 0, 0, false)
	for i := range n {
		for j := range i {
			*m.at(j, i) = *m.at(i, j)
		}
		clear(m.row(i)[n:])
	}
	squares, ok := g.squares(m)
	if !ok {
		return false
	}
	m.setIdentity(n)
	for l, sum := range squares {
		tolerances[0][l], tolerances[1][l] = 0, max(g.epsilon*g.epsilon/256, 0x1p-104)*sum
	}
	values := g.diagonalize(m, n, n, tolerances)
	if values == nil {
		return false
	}
	vectors := g.out[1].rows > 0
	if vectors {
		g.orient(m)
	}
	m = g.sorted(m, values, func(dst, value *cell) {
		*dst = cell{}
		for i := range values {
			for l, other := range &values[i] {
				dst[l] += math.Copysign(0.5, other-value[l]) + 0.5
			}
		}
	})
	if vectors && !g.apart(m, squares) {
		return false
	}
	g.store(m, 0, 0, true)
	g.store(m, 1+n, 1, true)
	return true
}
