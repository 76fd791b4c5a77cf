package factor

import (
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// A Cell is the same element of several matrices. A matrix of cells solves them all at once, each in a lane of its own,
// so that vectors are full however small the matrices are. Products are rounded before they are added, so every
// processor gives the same bits.
type Cell [Lanes]float64

func runCells(kernel func(*cellArgs), x, y []Cell, a, b *Cell) {
	if len(x) > 0 {
		kernel(scratch.OnStack(&cellArgs{
			unsafe.Pointer(&x[0]), unsafe.Pointer(&y[:len(x):len(y)][0]), unsafe.Pointer(a), unsafe.Pointer(b), len(x),
		}))
	}
}

func (c *cellArgs) cells() (x, y []Cell, a, b *Cell) {
	return unsafe.Slice((*Cell)(c.x), c.n), unsafe.Slice((*Cell)(c.y), c.n), (*Cell)(c.a), (*Cell)(c.b)
}

// Deduct subtracts a·y from x.
func Deduct(x []Cell, a *Cell, y []Cell) { runCells(active.deduct, x, y, a, nil) }

func deductPortable(c *cellArgs) {
	x, y, a, _ := c.cells()
	for j := range x {
		for l, by := range a {
			x[j][l] -= float64(by * y[j][l])
		}
	}
}

// Divide sets x to y/a.
func Divide(x, y []Cell, a *Cell) { runCells(active.divide, x, y, a, nil) }

func dividePortable(c *cellArgs) {
	x, y, a, _ := c.cells()
	for j := range x {
		for l, by := range a {
			x[j][l] = y[j][l] / by
		}
	}
}

// Dot sets sum to the sum of the products of x and y.
func Dot(sum *Cell, x, y []Cell) {
	if len(x) == 0 {
		*sum = Cell{}
	}
	runCells(active.dot, x, y, sum, nil)
}

func dotPortable(c *cellArgs) {
	x, y, sum, _ := c.cells()
	*sum = Cell{}
	for j := range x {
		for l := range sum {
			sum[l] += float64(x[j][l] * y[j][l])
		}
	}
}

// Mix sets x to c·x + s·y, and y to c·y - s·x.
func Mix(x, y []Cell, c, s *Cell) { runCells(active.mix, x, y, c, s) }

func mixPortable(args *cellArgs) {
	x, y, c, s := args.cells()
	for j := range x {
		for l, u := range x[j] {
			x[j][l], y[j][l] = float64(c[l]*u)+float64(s[l]*y[j][l]), float64(c[l]*y[j][l])-float64(s[l]*u)
		}
	}
}

// Jacobi sets c and s to the lesser rotation that makes a symmetric matrix diagonal. m holds its first and second
// diagonal elements, p and q, and the one beside them, r. Where r² is at most relative·p·q + absolute, which tolerances
// holds, c is 1 and s is 0. Jacobi reports whether any lane is not like that.
func Jacobi(c, s *Cell, m *[3]Cell, tolerances *[2]Cell) bool {
	a := cellArgs{x: unsafe.Pointer(m), y: unsafe.Pointer(tolerances), a: unsafe.Pointer(c), b: unsafe.Pointer(s)}
	active.jacobi(scratch.OnStack(&a))
	return a.n != 0
}

// jacobiPortable sets n to something other than 0 if a lane rotates.
func jacobiPortable(a *cellArgs) {
	m, tolerances, c, s := (*[3]Cell)(a.x), (*[2]Cell)(a.y), (*Cell)(a.a), (*Cell)(a.b)
	for l := range c {
		p, q, r, tangent := m[0][l], m[1][l], m[2][l], 0.0
		if square, gap := float64(r*r), (p-q)*0.5; square > float64(tolerances[0][l]*p*q)+tolerances[1][l] {
			tangent, a.n = r/(gap+math.Copysign(math.Sqrt(float64(gap*gap)+square), gap)), 1
		}
		c[l] = 1 / math.Sqrt(float64(tangent*tangent)+1)
		s[l] = c[l] * tangent
	}
}

// Pivot exchanges the first of some rows of a given width with the first that has the greatest magnitude in a column,
// and sets chosen to the number of that row.
func Pivot(chosen *Cell, rows []Cell, width, column int) {
	if len(rows) < 2*width {
		*chosen = Cell{}
		return
	}
	active.pivot(scratch.OnStack(&pivotArgs{
		unsafe.Pointer(&rows[0]), unsafe.Pointer(&rows[:width][column]), unsafe.Pointer(chosen),
		len(rows) / width, width, width * int(unsafe.Sizeof(*chosen)),
	}))
}

func pivotPortable(a *pivotArgs) {
	rows := unsafe.Slice((*Cell)(a.rows), a.count*a.width)
	for l := range Lanes {
		best, most := 0, 0.0
		for i := range a.count {
			if size := math.Abs((*Cell)(unsafe.Add(a.column, i*a.step))[l]); i == 0 || size > most {
				best, most = i, size
			}
		}
		(*Cell)(a.chosen)[l] = float64(best)
		for j := range a.width {
			rows[j][l], rows[best*a.width+j][l] = rows[best*a.width+j][l], rows[j][l]
		}
	}
}
