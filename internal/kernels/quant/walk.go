package quant

import (
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/op"
)

const (
	pieceLength = 2048
	// longRun is the fewest neighbours with one range that are worth a call of their own.
	longRun = 128
	// tableRows is how many pieces share a table of parameters.
	tableRows = 256
)

// A piece is the elements from lo up to hi of a tensor, with the parameters of their ranges.
type piece[T dense.Float] struct {
	lo, hi int
	same   *vmath.Parameters[T] // nil if they vary
	table  vmath.Table[T]
	buffer [pieceLength]T
}

var singlePieces, doublePieces sync.Pool

// apply is a leveler on slices of the piece's length.
func (p *piece[T]) apply(l vmath.Leveler[T], dst, x, y []T) {
	if p.same != nil {
		l.Same(dst, x, y, p.same)
	} else {
		l.Varying(dst, x, y, &p.table)
	}
}

// room returns memory for the piece's elements.
func (p *piece[T]) room() []T { return p.buffer[:p.hi-p.lo] }

// load returns the piece of t as a dtype of the size of T. It is in the room if it had to be converted.
func (p *piece[T]) load(t dense.Tensor, as dense.DType) []T {
	if t.DType().Storage() == as {
		return unsafe.Slice((*T)(p.in(t)), p.hi-p.lo)
	}
	dense.ConvertAt(unsafe.Pointer(&p.buffer), p.in(t), as, t.DType(), p.hi-p.lo)
	return p.room()
}

// store converts the room to the piece of t.
func (p *piece[T]) store(t dense.Tensor) {
	dense.ConvertAt(p.in(t), unsafe.Pointer(&p.buffer), t.DType(), dense.DTypeOf[T](), p.hi-p.lo)
}

func (p *piece[T]) in(t dense.Tensor) unsafe.Pointer {
	return unsafe.Add(t.Pointer(), p.lo*t.DType().Size())
}

// newParameters returns room for those of so many ranges.
func newParameters[T dense.Float](c *op.Call, ranges int) []vmath.Parameters[T] {
	numbers := op.Scratch[T](c, ranges*len(vmath.Parameters[T]{}))
	return unsafe.Slice((*vmath.Parameters[T])(unsafe.Pointer(unsafe.SliceData(numbers))), ranges)
}

// walk calls body, in parallel, on pieces that cover t. Each index along the axis has its own parameters.
func walk[T dense.Float](c *op.Call, t dense.Tensor, axis int, parameters []vmath.Parameters[T], body func(*piece[T])) {
	total, run := t.Len(), runLength(t, axis)
	if total == 0 {
		return
	}
	pool := &singlePieces
	if dense.DTypeOf[T]() == dense.Float64 {
		pool = &doublePieces
	}
	tiles := func(n, grain int, tile func(p *piece[T], lo, hi int)) {
		c.For(n, grain, func(lo, hi int) {
			p, ok := pool.Get().(*piece[T])
			if !ok {
				p = new(piece[T])
			}
			tile(p, lo, hi)
			p.same = nil
			pool.Put(p)
		})
	}
	if run >= longRun || run == total {
		tiles(total, team.Grain(1), func(p *piece[T], lo, hi int) {
			for p.lo = lo; p.lo < hi; p.lo = p.hi {
				p.hi, p.same = min(hi, p.lo+pieceLength, (p.lo/run+1)*run), &parameters[p.lo/run%len(parameters)]
				body(p)
			}
		})
		return
	}

	// Rows of this width all have the same parameters. A tile is one table's columns of some rows.
	period := run * len(parameters)
	width := min(total, max(1, vmath.TableWidth/period)*period)
	strips := team.Tiles(width, vmath.TableWidth)
	tiles(strips*team.Tiles(total, width*tableRows), 1, func(p *piece[T], tile, _ int) {
		first, column := tile/strips*width*tableRows, tile%strips*vmath.TableWidth
		columns := min(vmath.TableWidth, width-column)
		for i := range columns {
			for row, v := range &parameters[(column+i)/run%len(parameters)] {
				p.table[row][i] = v
			}
		}
		for p.lo = first + column; p.lo < min(total, first+width*tableRows); p.lo += width {
			p.hi = min(total, p.lo+columns)
			body(p)
		}
	})
}

// level sets dst to a leveler of x and y, which have the shape of t. y may be nil.
func level[T dense.Float](c *op.Call, l vmath.Leveler[T], t dense.Tensor, axis int, parameters []vmath.Parameters[T],
	dst, x, y []T) {
	walk(c, t, axis, parameters, func(p *piece[T]) { p.apply(l, dst[p.lo:p.hi], x[p.lo:], y[min(p.lo, len(y)):]) })
}
