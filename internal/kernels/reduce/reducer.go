package reduce

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

// A reducer spreads loops over any axes and over threads. It converts an input of another dtype as it reads it.
type reducer[T dense.Number] struct {
	Loops[T]
	prepare func(x []T)                  // optional: changes a copy of the elements before they are combined
	finish  func(results []T, count int) // optional: changes the combinations, which are of count elements each
	loop    team.Loop[pass[T]]
}

//go:noinline
func newMethod[T dense.Number](loops Loops[T], prepare func([]T), finish func([]T, int)) method {
	r := &reducer[T]{Loops: loops, prepare: prepare, finish: finish}
	r.loop.Body = r.run
	dtype := dense.DTypeOf[T]()
	return func(c *op.Call, out, x dense.Tensor, axes axisSet) {
		if out.Len() == 0 {
			return
		}
		results := out
		if out.DType() != dtype && out.DType() != dense.Bool {
			results = c.Temp(dtype, out.Shape()...)
		}
		if r.reduce(c, dense.Data[T](results), x, axes); r.finish != nil {
			r.finish(dense.Data[T](results), x.Len()/out.Len())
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
type pass[T any] struct {
	dst                  []T
	x                    dense.Tensor
	raw                  bool // x has yet to be converted or prepared
	n, inner             int
	chunk, chunks, bands int
}

// load sets dst to the elements of x from a flat index on, converted and prepared.
func (r *reducer[T]) load(dst []T, x dense.Tensor, from int) {
	if dense.Convert(move.FlatOf(dst), move.Flat(x, from, len(dst))); r.prepare != nil {
		r.prepare(dst)
	}
}

// combine sets dst to the combinations of the rows of n elements at a flat index of p.x if p.inner is 1, and otherwise
// of the columns of n elements there.
func (r *reducer[T]) combine(p *pass[T], dst []T, from, n int) {
	var x []T
	stride := p.inner
	if p.raw {
		var buffer *scratch.Buffer
		x, buffer = scratch.Get[T](n * len(dst))
		defer buffer.Release()
		if len(dst) >= p.inner {
			r.load(x, p.x, from)
		} else {
			stride = len(dst)
			for i := range n {
				r.load(x[i*stride:][:stride], p.x, from+i*p.inner)
			}
		}
	} else {
		x = dense.Data[T](p.x)[from:]
	}
	if p.inner == 1 {
		r.Rows(dst, x, n)
	} else {
		r.Columns(dst, x, n, stride)
	}
}

// run computes the items lo to hi of [outer, chunks, bands].
func (r *reducer[T]) run(p *pass[T], lo, hi int) {
	if p.inner == 1 && p.chunks == 1 {
		r.combine(p, p.dst[lo:hi], lo*p.n, p.n)
		return
	}
	for item := lo; item < hi; item++ {
		row, column := item/p.bands, item%p.bands*bandWidth
		outer, first := row/p.chunks, row%p.chunks*p.chunk
		dst := p.dst[row*p.inner+column:][:min(bandWidth, p.inner-column)]
		r.combine(p, dst, (outer*p.n+first)*p.inner+column, min(p.chunk, p.n-first))
	}
}

// reduce combines x over the axes into dst.
func (r *reducer[T]) reduce(c *op.Call, dst []T, x dense.Tensor, axes axisSet) {
	shape, raw := x.Shape(), r.prepare != nil || (x.DType() != dense.DTypeOf[T]() && x.DType() != dense.Bool)
	switch {
	case x.Len() == 0:
		for i := range dst {
			dst[i] = r.Identity
		}
		return
	case x.Len() == len(dst):
		r.load(dst, x, 0)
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
		for ; n > 1; raw = false {
			x, n = r.shorten(c, pass[T]{dst: dst, x: x, raw: raw, n: n, inner: inner})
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
		r.run(&p, 0, items)
	} else {
		r.loop.Run(c.Stop(), items, grain, p)
	}
	return move.FlatOf(p.dst), p.chunks
}
