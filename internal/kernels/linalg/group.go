package linalg

import (
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/compute/factor"
	"github.com/runnel-ml/runnel/internal/op"
)

type cell = factor.Cell

// A group is members [lo, hi) of some stacks, which are solved together, each in a lane. The last fills the spare lanes.
type group struct {
	*op.Node
	in, out []stack[float64]
	lo, hi  int
	memory  *arena[float64]
	epsilon float64
}

// A grid is a row-major matrix of cells.
type grid struct {
	size
	cells []cell
}

func (m *grid) row(i int) []cell  { return m.cells[i*m.cols:][:m.cols] }
func (m *grid) at(i, j int) *cell { return &m.cells[i*m.cols+j] }

func (g *group) cells(n int) []cell {
	return unsafe.Slice((*cell)(unsafe.Pointer(unsafe.SliceData(g.memory.take(n*factor.Lanes)))), n)
}

func (g *group) grid(rows, cols int) *grid { return &grid{size{rows, cols}, g.cells(rows * cols)} }

func fill(c *cell, value float64) {
	for l := range c {
		c[l] = value
	}
}

// setIdentity puts an identity in the columns of m from left on.
func (m *grid) setIdentity(left int) {
	for i := range m.rows {
		if clear(m.row(i)[left:]); left+i < m.cols {
			fill(m.at(i, left+i), 1)
		}
	}
}

// steps returns how far apart in m the rows and the columns of a matrix lie, which m holds as it is or transposed.
func (m *grid) steps(transposed bool) (down, across int) {
	if transposed {
		return 1, m.cols
	}
	return m.cols, 1
}

// load copies an input, or its transpose, to the columns of m from left on.
func (g *group) load(m *grid, left, input int, transposed bool) {
	s := &g.in[input]
	down, across := m.steps(transposed)
	for l := 0; l < factor.Lanes; l += 4 {
		member := func(i int) []float64 { return s.member(min(g.lo+l+i, g.hi-1)) }
		a, b, c, d, from := member(0), member(1), member(2), member(3), 0
		b, c, d = b[:len(a)], c[:len(a)], d[:len(a)]
		for i := range s.rows {
			for j := range s.cols {
				to := (*[4]float64)(m.cells[left+i*down+j*across][l:])
				to[0], to[1], to[2], to[3] = a[from], b[from], c[from], d[from]
				from++
			}
		}
	}
}

// store is the reverse of load, for an output.
func (g *group) store(m *grid, left, output int, transposed bool) {
	s := &g.out[output]
	down, across := m.steps(transposed)
	for l := 0; l < factor.Lanes; l += 4 {
		member := func(i int) []float64 { return s.member(min(g.lo+l+i, g.hi-1)) }
		a, b, c, d, to := member(0), member(1), member(2), member(3), 0
		b, c, d = b[:len(a)], c[:len(a)], d[:len(a)]
		for i := range s.rows {
			for j := range s.cols {
				from := (*[4]float64)(m.cells[left+i*down+j*across][l:])
				a[to], b[to], c[to], d[to] = from[0], from[1], from[2], from[3]
				to++
			}
		}
	}
}

// within reports whether the magnitude of every lane lies between two bounds, which NaN does not.
func within(c *cell, least, most float64) bool {
	for _, x := range c {
		if x = math.Abs(x); !(x >= least && x <= most) {
			return false
		}
	}
	return true
}

// squares returns the sum of the squares of m, and whether that is in a range where products of two such are safe.
func (g *group) squares(m *grid) (*cell, bool) {
	sum := &g.cells(1)[0]
	factor.Dot(sum, m.cells, m.cells)
	return sum, within(sum, 0x1p-300, 0x1p300)
}

// eliminate factors the square that m begins with as LU, and applies the steps to the columns before right too. It
// returns where each step found its pivot, counting from the diagonal, or nil if one is zero or not finite.
func (g *group) eliminate(m *grid, right int) (chosen []cell) {
	chosen = g.cells(m.rows)
	for k := range m.rows {
		factor.Pivot(&chosen[k], m.cells[k*m.cols:], m.cols, k)
		pivots := m.row(k)[k:right]
		if !within(&pivots[0], math.SmallestNonzeroFloat64, math.MaxFloat64) {
			return nil
		}
		for i := k + 1; i < m.rows; i++ {
			row := m.row(i)[k:right]
			factor.Divide(row[:1], row, &pivots[0])
			factor.Deduct(row[1:], &row[0], pivots[1:])
		}
	}
	return chosen
}

// substitute solves with a triangle of the square that m begins with, for the columns after it.
func (m *grid) substitute(lower bool) {
	n := m.rows
	for step := range n {
		i, from, to := step, 0, step
		if !lower {
			i, from, to = n-1-step, n-step, n
		}
		x := m.row(i)[n:]
		for j := from; j < to; j++ {
			factor.Deduct(x, m.at(i, j), m.row(j)[n:])
		}
		factor.Divide(x, x, m.at(i, i))
	}
}

func luGroup(g *group) bool {
	n := g.in[0].rows
	m := g.grid(n, n+1)
	g.load(m, 0, 0, false)
	for i := range n {
		fill(m.at(i, n), float64(i))
	}
	if g.eliminate(m, n) == nil {
		return false
	}
	g.store(m, 0, 0, false)
	g.store(m, n, 1, true)
	return true
}

func determinantGroup(g *group) bool {
	m, result := g.grid(g.in[0].rows, g.in[0].rows), g.grid(1, 2)
	g.load(m, 0, 0, false)
	chosen, product := g.eliminate(m, m.rows), result.at(0, 0)
	fill(product, 1)
	for k := range chosen {
		for l, pivot := range m.at(k, k) {
			product[l] *= pivot * math.Copysign(1, 0.5-chosen[k][l])
		}
		if !within(product, 0x1p-1000, 0x1p1000) {
			return false
		}
	}
	if chosen == nil {
		return false
	}
	if len(g.out) > 1 {
		for l, x := range product {
			product[l], result.at(0, 1)[l] = math.Copysign(1, x), math.Log(math.Abs(x))
		}
		g.store(result, 1, 1, false)
	}
	g.store(result, 0, 0, false)
	return true
}

func solveGroup(g *group) bool {
	n := g.in[0].rows
	m := g.grid(n, n+g.out[0].cols)
	if g.load(m, 0, 0, g.Bool("adjoint")); len(g.in) > 1 {
		g.load(m, n, 1, false)
	} else {
		m.setIdentity(n)
	}
	if g.eliminate(m, m.cols) == nil {
		return false
	}
	m.substitute(false)
	g.store(m, n, 0, false)
	return true
}

func triangularGroup(g *group) bool {
	n, adjoint := g.in[0].rows, g.Bool("adjoint")
	if n*g.out[0].cols > 128 { // each fills vectors by itself
		return false
	}
	m := g.grid(n, n+g.out[0].cols)
	g.load(m, 0, 0, adjoint)
	g.load(m, n, 1, false)
	m.substitute(g.Bool("lower") != adjoint)
	g.store(m, n, 0, false)
	return true
}

func choleskyGroup(g *group) bool {
	u := g.grid(g.in[0].rows, g.in[0].rows)
	g.load(u, 0, 0, true)
	for i := range u.rows {
		row := u.row(i)[i:]
		for k := range i {
			factor.Deduct(row, u.at(k, i), u.row(k)[i:])
		}
		for l, square := range &row[0] {
			if ok := square > 0; !ok {
				return false
			}
			row[0][l] = math.Sqrt(square)
		}
		factor.Divide(row[1:], row[1:], &row[0])
		clear(u.row(i)[:i])
	}
	g.store(u, 0, 0, true)
	return true
}

// qrGroup works on transposes. It keeps each reflector as I - v vᵀ/divisor, with no need for v to begin with 1.
func qrGroup(g *group) bool {
	rows, cols, count := g.in[0].rows, g.in[0].cols, g.in[0].thin()
	a, v, q, divisors, sum := g.grid(cols, rows), g.grid(count, rows), g.grid(g.out[0].cols, rows), g.cells(count), g.cells(1)
	g.load(a, 0, 0, true)
	if _, ok := g.squares(a); !ok {
		return false
	}
	reflect := func(m *grid, top, k int) {
		for i := top; i < m.rows; i++ {
			factor.Dot(&sum[0], m.row(i)[k:], v.row(k)[k:])
			factor.Divide(sum, sum, &divisors[k])
			factor.Deduct(m.row(i)[k:], &sum[0], v.row(k)[k:])
		}
	}
	for k := range count {
		x, head := a.row(k)[k:], v.at(k, k)
		copy(v.row(k)[k:], x)
		factor.Dot(&sum[0], x[1:], x[1:])
		for l, rest := range &sum[0] {
			if divisors[k][l] = math.Inf(1); rest > 0x1p-900 {
				x[0][l] = -math.Copysign(math.Sqrt(head[l]*head[l]+rest), head[l]+0)
				head[l] -= x[0][l]
				divisors[k][l] = -x[0][l] * head[l]
			}
		}
		clear(x[1:])
		reflect(a, k+1, k)
	}
	q.setIdentity(0)
	for k := count - 1; k >= 0; k-- {
		reflect(q, k, k)
	}
	g.store(q, 0, 0, true)
	g.store(a, 0, 1, true)
	return true
}
