package reduce

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

// A reducer spreads loops over any axes and over threads.
type reducer[T dense.Element] struct {
	Loops[T]
	loop team.Loop[pass[T]]
}

func newReducer[T dense.Element](
	identity T, rows func(dst, x []T, n int), columns func(dst, x []T, n, stride int),
) *reducer[T] {
	r := &reducer[T]{Loops: Loops[T]{identity, rows, columns}}
	r.loop.Body = r.run
	return r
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
	dst, x               []T
	n, inner             int
	chunk, chunks, bands int
}

// run computes the items lo to hi of [outer, chunks, bands].
func (r *reducer[T]) run(p *pass[T], lo, hi int) {
	if p.inner == 1 && p.chunks == 1 {
		r.Rows(p.dst[lo:hi], p.x[lo*p.n:hi*p.n], p.n)
		return
	}
	for item := lo; item < hi; item++ {
		row, column := item/p.bands, item%p.bands*bandWidth
		outer, first := row/p.chunks, row%p.chunks*p.chunk
		dst := p.dst[row*p.inner+column:][:min(bandWidth, p.inner-column)]
		x, n := p.x[(outer*p.n+first)*p.inner+column:], min(p.chunk, p.n-first)
		if p.inner == 1 {
			r.Rows(dst, x, n)
		} else {
			r.Columns(dst, x, n, p.inner)
		}
	}
}

// reduce combines x, which has the given shape, over the axes into dst.
func (r *reducer[T]) reduce(c *op.Call, dst, x []T, shape []int, axes axisSet) {
	if len(x) == 0 {
		for i := range dst {
			dst[i] = r.Identity
		}
		return
	}
	if len(x) == len(dst) {
		copy(dst, x)
		return
	}
	// Each run of reduced axes goes in turn, from the last. Axes of size one belong to any run.
	for axis, inner := len(shape)-1, 1; len(x) > len(dst); {
		for ; !axes.has(axis) || shape[axis] == 1; axis-- {
			inner *= shape[axis]
		}
		n := 1
		for ; axis >= 0 && (axes.has(axis) || shape[axis] == 1); axis-- {
			n *= shape[axis]
		}
		for n > 1 {
			x, n = r.shorten(c, dst, x, n, inner)
		}
	}
}

// shorten runs one pass, into final if that has the size of the result, and returns the result and its length n.
func (r *reducer[T]) shorten(c *op.Call, final, x []T, n, inner int) ([]T, int) {
	width := min(inner, bandWidth)
	p := pass[T]{dst: final, x: x, n: n, inner: inner, chunk: n, chunks: 1, bands: team.Tiles(inner, bandWidth)}
	if chunk := max(chunkLength/width, minChunk); n > 2*chunk {
		p.chunk, p.chunks = chunk, team.Tiles(n, chunk)
	}
	rows := len(x) / (n * inner) * p.chunks
	if rows*inner != len(final) {
		p.dst = op.Scratch[T](c, rows*inner)
	}
	// A reduction only reads, so an element costs about half as much as in a map.
	r.loop.Run(c.Stop(), rows*p.bands, team.Grain(p.chunk*width/2), p)
	return p.dst, p.chunks
}
