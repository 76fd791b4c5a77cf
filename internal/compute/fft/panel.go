package fft

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// panels are the two panels that a transform works in: it reads x and leaves its result in y.
type panels[T Float] struct {
	*laneKernels
	x, y   []T
	buffer *scratch.Buffer
}

// newPanels borrows panels for n elements and a spare one.
func newPanels[T Float](k *laneKernels, n int) panels[T] {
	size := 2 * (n + 1) * k.lanes
	both, buffer := scratch.Get[T](2 * size)
	return panels[T]{k, both[:size], both[size:], buffer}
}

// element returns element i of a panel.
func (p *panels[T]) element(panel []T, i int) []T { return panel[2*i*p.lanes:][:2*p.lanes] }

// lonely is the number of lines up to which moving single numbers beats transposing squares.
const lonely = 2

// loadRows puts the first width numbers of count rows in the lanes of x, and zeros in the other lanes. They go to
// every vector if spacing is 1, and to the real parts if it is 2.
func (p *panels[T]) loadRows(src lines[T], count, width, spacing int) {
	x := lines[T]{p.x, spacing * p.lanes}
	switch {
	case width < p.lanes || count < min(lonely+1, p.lanes):
		clear(p.x)
		transposeNumbers(x, src, count, width)
		return
	case count < p.lanes:
		for i := range count {
			copy(p.y[i*width:][:width], src.row(i))
		}
		clear(p.y[count*width:])
		src = lines[T]{p.y, width}
	}
	p.transposeSquares(x, src, width, true)
}

// storeRows undoes loadRows, from y.
func (p *panels[T]) storeRows(dst lines[T], count, width, spacing int) {
	y := lines[T]{p.y, spacing * p.lanes}
	switch {
	case width < p.lanes || count < min(lonely+1, p.lanes):
		transposeNumbers(dst, y, width, count)
	case count < p.lanes:
		p.transposeSquares(lines[T]{p.x, width}, y, width, false)
		for i := range count {
			copy(dst.row(i), p.x[i*width:][:width])
		}
	default:
		p.transposeSquares(dst, y, width, false)
	}
}

func transposeNumbers[T Float](dst, x lines[T], rows, columns int) {
	if rows > columns {
		for c := range columns {
			line := dst.row(c)[:rows]
			for r := range line {
				line[r] = x.data[r*x.stride+c]
			}
		}
		return
	}
	for r := range rows {
		for c, v := range x.row(r)[:columns] {
			dst.data[c*dst.stride+r] = v
		}
	}
}

// transposeSquares transposes a matrix of lanes by length numbers if wide, and otherwise one of length by lanes. The
// last square may overlap the one before it.
func (p *panels[T]) transposeSquares(dst, x lines[T], length int, wide bool) {
	size, side := dense.SizeOf[T](), p.lanes
	dstStep, xStep := 1, x.stride
	if wide {
		dstStep, xStep = dst.stride, 1
	}
	move := func(at, count int) {
		p.transpose(scratch.OnStack(&moveArgs{
			dst:     first(dst.data[at*dstStep:], (count-1)*side*dstStep+(side-1)*dst.stride+side),
			x:       first(x.data[at*xStep:], (count-1)*side*xStep+(side-1)*x.stride+side),
			dstStep: side * dstStep * size, xStep: side * xStep * size, dstRow: dst.stride * size, xRow: x.stride * size,
			count: count,
		}))
	}
	if move(0, length/side); length%side != 0 {
		move(length-side, 1)
	}
}

// loadColumns puts the first count complex numbers of n rows in the lanes of x, and zeros in the other lanes.
func (p *panels[T]) loadColumns(split func(*moveArgs), src lines[T], count, n int) {
	if count < p.lanes {
		clear(p.y)
		for i := range n {
			copy(p.element(p.y, i), src.row(i)[:2*count])
		}
		src = lines[T]{p.y, 2 * p.lanes}
	}
	p.moveElements(split, lines[T]{p.x, 2 * p.lanes}, src, n)
}

// storeColumns undoes loadColumns with the kernel split, from y.
func (p *panels[T]) storeColumns(dst lines[T], count, n int) {
	y := lines[T]{p.y, 2 * p.lanes}
	if count == p.lanes {
		p.moveElements(p.join, dst, y, n)
		return
	}
	p.moveElements(p.join, y, y, n)
	for i := range n {
		copy(dst.row(i)[:2*count], y.row(i))
	}
}

func (p *panels[T]) moveElements(kernel func(*moveArgs), dst, x lines[T], n int) {
	kernel(scratch.OnStack(&moveArgs{
		dst: first(dst.data, (n-1)*dst.stride+2*p.lanes), x: first(x.data, (n-1)*x.stride+2*p.lanes),
		dstStep: dst.stride * dense.SizeOf[T](), xStep: x.stride * dense.SizeOf[T](), count: n,
	}))
}
