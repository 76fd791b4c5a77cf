package reduce

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

// A reducer spreads loops over any axes and over threads. It converts an input of another dtype as it reads it.
type reducer[T dense.Number] struct {
	first, later Loops[T] // for the input, and for partial results
	loop         team.Loop[pass[T]]
}

// newMethod may be given a function that changes the results, which combine count elements each.
//
//go:noinline
func newMethod[T dense.Number](loops func(fold.Op) Loops[T], how fold.Op, finish func(results []T, count int)) method {
	r := &reducer[T]{first: loops(how), later: loops(how.Merging())}
	r.loop.Body = (*pass[T]).run
	dtype := dense.DTypeOf[T]()
	return func(c *op.Call, out, x dense.Tensor, axes axisSet) {
		if out.Len() == 0 {
			return
		}
		results := out
		if out.DType() != dtype && out.DType() != dense.Bool {
			results = c.Temp(dtype, out.Shape()...)
		}
		if r.reduce(c, dense.Data[T](results), x, axes); finish != nil {
			finish(dense.Data[T](results), x.Len()/out.Len())
		}
		if results.DType() != out.DType() {
			dense.Convert(out, results)
		}
	}
}

const (
	// A long axis is reduced in chunks of about chunkLength elements, and at least minChunk indices, and then their
	// results are. That spreads it over threads and keeps rounding errors small. Chunks depend on the shape alone.
	chunkLength, minChunk = 1 << 15, 64
	// bandWidth is the most columns that are accumulated together, so that they stay in the first cache.
	bandWidth = 2048
)

// A pass reduces x, of shape [outer, n, inner], to dst, of shape [outer, chunks, inner].
type pass[T dense.Number] struct {
	dst                  []T
	x                    dense.Tensor
	loops                *Loops[T]
	n, inner             int
	chunk, chunks, bands int
}

// converts reports whether x is of another type than T.
func converts[T dense.Number](x dense.Tensor) bool {
	return x.DType() != dense.DTypeOf[T]() && x.DType() != dense.Bool
}

// rows returns n rows of width elements from a flat index of p.x on, and their stride. They last until the release.
func (p *pass[T]) rows(from, n, width int) (x []T, stride int, buffer *scratch.Buffer) {
	if !converts[T](p.x) {
		return dense.Data[T](p.x)[from:], p.inner, nil
	}
	x, buffer = scratch.Get[T](n * width)
	if width == p.inner {
		dense.Convert(move.FlatOf(x), move.Flat(p.x, from, len(x)))
	} else {
		for i := range n {
			dense.Convert(move.FlatOf(x[i*width:][:width]), move.Flat(p.x, from+i*p.inner, width))
		}
	}
	return x, width, buffer
}

// run computes the items lo to hi of [outer, chunks, bands].
func (p *pass[T]) run(lo, hi int) {
	if p.chunks == 1 && p.bands == 1 {
		x, _, buffer := p.rows(lo*p.n*p.inner, (hi-lo)*p.n, p.inner)
		p.combine(p.dst[lo*p.inner:hi*p.inner], x)
		buffer.Release()
		return
	}
	for item := lo; item < hi; item++ {
		row, column := item/p.bands, item%p.bands*bandWidth
		outer, first := row/p.chunks, row%p.chunks*p.chunk
		dst, n := p.dst[row*p.inner+column:][:min(bandWidth, p.inner-column)], min(p.chunk, p.n-first)
		x, stride, buffer := p.rows((outer*p.n+first)*p.inner+column, n, len(dst))
		if p.inner == 1 {
			p.loops.Rows(dst, x, n)
		} else {
			p.loops.Columns(dst, x, n, stride)
		}
		buffer.Release()
	}
}

// combine reduces whole matrices of n by inner.
func (p *pass[T]) combine(dst, x []T) {
	const small = 48
	switch size, count := p.n*p.inner, len(dst)/p.inner; {
	case p.inner == 1:
		p.loops.Rows(dst, x, p.n)
	case size <= small && p.inner < 16 && count >= manyRows: // each lane takes a matrix
		move.AsColumns(x, count, size, func(lo, hi int, columns []T, stride int) {
			results, buffer := scratch.Get[T](p.inner * stride)
			for i := range p.inner {
				p.loops.Columns(results[i*stride:][:hi-lo], columns[i*stride:], p.n, p.inner*stride)
			}
			move.Transpose(dst[lo*p.inner:], results, p.inner, hi-lo, p.inner, stride)
			buffer.Release()
		})
	default:
		for i := range count {
			p.loops.Columns(dst[i*p.inner:][:p.inner], x[i*size:], p.n, p.inner)
		}
	}
}

// reduce combines x over the axes into dst.
func (r *reducer[T]) reduce(c *op.Call, dst []T, x dense.Tensor, axes axisSet) {
	shape, loops := x.Shape(), &r.first
	switch {
	case x.Len() == 0:
		for i := range dst {
			dst[i] = r.first.Identity
		}
		return
	case x.Len() == len(dst):
		r.shorten(c, pass[T]{dst: dst, x: x, loops: loops, n: 1, inner: len(dst)})
		return
	}
	// Each run of reduced axes goes in turn, from the last. Axes of size one belong to any run.
	for axis, inner := len(shape)-1, 1; x.Len() > len(dst); {
		for ; !axes.has(axis) || shape[axis] == 1; axis-- {
			inner *= shape[axis]
		}
		n := 1
		for ; axis >= 0 && (axes.has(axis) || shape[axis] == 1); axis-- {
			n *= shape[axis]
		}
		for ; n > 1; loops = &r.later {
			x, n = r.shorten(c, pass[T]{dst: dst, x: x, loops: loops, n: n, inner: inner})
		}
	}
}

// shorten runs one pass, into p.dst if that has the size of the result, and returns the result and its length n.
func (r *reducer[T]) shorten(c *op.Call, p pass[T]) (dense.Tensor, int) {
	width := min(p.inner, bandWidth)
	p.chunk, p.chunks, p.bands = p.n, 1, team.Tiles(p.inner, bandWidth)
	if chunk := max(chunkLength/width, minChunk); p.n > 2*chunk {
		p.chunk, p.chunks = chunk, team.Tiles(p.n, chunk)
	}
	rows := p.x.Len() / (p.n * p.inner) * p.chunks
	if rows*p.inner != len(p.dst) {
		p.dst = op.Scratch[T](c, rows*p.inner)
	}
	// A reduction only reads, so an element costs about half as much as in a map.
	if items, grain := rows*p.bands, team.Grain(p.chunk*width/2); items <= grain {
		p.run(0, items)
	} else {
		r.loop.Run(c.Stop(), items, grain, p)
	}
	return move.FlatOf(p.dst), p.chunks
}
