// Package sparse defines the ops on sparse tensors, which are three tensors: a matrix of indices with a row for each
// value, the values, and the shape. Ragged ops that differ from a sparse one only in how rows are given are here too.
package sparse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/order"
	"github.com/runnel-ml/runnel/internal/kernels/index"
	"github.com/runnel-ml/runnel/internal/op"
)

// wide leaves kernels with arithmetic five dtypes to serve, and makes every index an int64.
const wide = op.Halves | op.Ints | op.Complexes

// triple checks the shapes of a sparse tensor whose parts are the given inputs, and returns the number of values and
// the rank. Either may be op.Unknown.
func triple(s *op.Infer, indices, values, shape int) (n, rank int) {
	dims := s.WithRank(indices, 2)
	return s.Same("the numbers of indices and values", dims[0], s.WithRank(values, 1)[0]),
		s.Same("the ranks of the indices and the shape", dims[1], s.WithRank(shape, 1)[0])
}

// setTriple sets the shapes of a sparse tensor whose parts are the outputs 0, 1 and, if there is one, 2.
func setTriple(s *op.Infer, n, rank int) {
	s.Set(0, n, rank)
	s.Set(1, n)
	if s.NumOutputs() > 2 {
		s.Set(2, rank)
	}
}

// points is a matrix of indices.
type points struct {
	flat    []int64
	n, rank int
}

func pointsOf(t dense.Tensor) points { return points{dense.Data[int64](t), t.Dim(0), t.Dim(1)} }

func (p points) at(i int) []int64 { return p.flat[i*p.rank:][:p.rank:p.rank] }

// checkBounds checks that every index lies within shape. Indices of rank 0 take no memory, so there may be too many of
// them to visit.
func (p points) checkBounds(shape []int) {
	for i := p.insideUpTo(shape); i < p.n && p.rank > 0; i++ {
		for axis, x := range p.at(i) {
			if x < 0 || x >= int64(shape[axis]) {
				op.Failf("index %d is %v, outside the shape %v", i, p.at(i), shape)
			}
		}
	}
}

// insideUpTo returns a number of leading indices that lie within shape, from the greatest coordinates of whole blocks.
func (p points) insideUpTo(shape []int) (n int) {
	const block, few = 4096, 32
	if p.n < few || p.rank == 0 {
		return 0
	}
	all, greatest := dense.Data[uint64](move.FlatOf(p.flat)), make([]uint64, p.rank)
	for ; n < p.n; n += block {
		fold.Columns(fold.Max, greatest, all[n*p.rank:], min(block, p.n-n), p.rank)
		for axis, x := range greatest {
			if x >= uint64(max(shape[axis], 0)) {
				return n
			}
		}
	}
	return n
}

// compare orders index i of p and index j of q, which have the same rank, as rows of a row-major array are.
func (p *points) compare(i int, q *points, j int) int {
	for i, j, end := i*p.rank, j*p.rank, (i+1)*p.rank; i < end; i, j = i+1, j+1 {
		if a, b := p.flat[i], q.flat[j]; a < b {
			return -1
		} else if a > b {
			return 1
		}
	}
	return 0
}

// rising returns how many leading indices are in row-major order, where an index may repeat if least is 0, not 1.
func (p points) rising(least int) int {
	i := 1
	if p.rank == 2 { // without a branch on each new row
		for f := p.flat; len(f) >= 4 && holds(f[2] > f[0])|holds(f[2] == f[0])&holds(f[3] > f[1]) != 0; f = f[2:] {
			i++
		}
	}
	for i < p.n && p.compare(i, &p, i-1) >= least {
		i++
	}
	return min(i, p.n)
}

func holds(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// checkOrder checks that the indices are in row-major order, with none repeated.
func (p points) checkOrder() {
	if i := p.rising(1); i < p.n {
		op.Failf("index %d is %v, which repeats or precedes %v; SparseReorder puts indices in order",
			i, p.at(i), p.at(i-1))
	}
}

// sorted returns the order in which the indices are row-major. Equal ones keep their order.
func (p points) sorted() []int {
	positions := xslices.Iota(p.n)
	if p.rising(0) == p.n {
		return positions
	}
	room, buffer := scratch.Get[uint64](4 * p.n)
	defer buffer.Release()
	entries := order.Entries(room)
	for axis := p.rank - 1; axis >= 0; axis-- {
		for i, at := range positions {
			entries[i] = order.Entry[uint64]{Key: uint64(p.flat[at*p.rank+axis]) + 1<<63, At: uint64(at)}
		}
		for i, e := range order.Sort(team.Never, entries[:p.n], entries[p.n:]) {
			positions[i] = int(e.At)
		}
	}
	return positions
}

// groups yields, in row-major order, the positions of each set of equal indices.
func (p points) groups(yield func([]int) bool) {
	for left := p.sorted(); len(left) > 0; {
		n := 1
		for n < len(left) && p.compare(left[0], &p, left[n]) == 0 {
			n++
		}
		if !yield(left[:n]) {
			return
		}
		left = left[n:]
	}
}

// only returns a copy with just the axes for which keep is true.
func (p points) only(keep func(axis int) bool) points {
	var axes []int
	for axis := range p.rank {
		if keep(axis) {
			axes = append(axes, axis)
		}
	}
	q := points{make([]int64, p.n*len(axes)), p.n, len(axes)}
	for to, from := range axes {
		for ; to < len(q.flat); to, from = to+q.rank, from+p.rank {
			q.flat[to] = p.flat[from]
		}
	}
	return q
}

// offset returns the dot product of an index and strides, which may be fewer.
func offset(at []int64, strides []int) (flat int) {
	for axis, stride := range strides {
		flat += int(at[axis]) * stride
	}
	return flat
}

// places returns the flat position of each index in a shape, within which they lie.
func (p points) places(c *op.Call, shape []int) []int64 {
	places := op.Scratch[int64](c, p.n)
	index.Flatten(places, p.flat, shape)
	return places
}

// unravel sets at to the position in shape of the element at a flat offset.
func unravel(at []int64, shape []int, flat int) {
	for axis, size := range slices.Backward(shape) {
		at[axis], flat = int64(flat%size), flat/size
	}
}

// tensor is a sparse tensor.
type tensor struct {
	points
	values dense.Tensor
	shape  []int
}

// input returns the sparse tensor whose parts are the given inputs, which triple has checked. It ends the kernel if the
// shape has a negative size.
func input(c *op.Call, indices, values, shape int) tensor {
	t := tensor{pointsOf(c.Convert(c.In[indices], dense.Int64)), c.In[values], c.In[shape].Ints()}
	if slices.ContainsFunc(t.shape, func(size int) bool { return size < 0 }) {
		op.Failf("the shape %v has a negative size", t.shape)
	}
	return t
}

// bounded is input, and also ends the kernel if an index is outside the shape.
func bounded(c *op.Call, indices, values, shape int) tensor {
	t := input(c, indices, values, shape)
	t.checkBounds(t.shape)
	return t
}

// count returns the number of positions in a shape, however much memory a dense tensor would need for them.
func count(shape []int) int { return op.Must(dense.CheckShape(dense.Invalid, shape)) }

// emit makes two outputs the indices and values at the given positions of t, and returns the new indices.
func (t tensor) emit(c *op.Call, indices, values int, positions []int) points {
	from := op.Scratch[int64](c, len(positions))
	for i, at := range positions {
		from[i] = int64(at)
	}
	move.GatherRows(c.NewOutput(indices, len(from), t.rank), move.FlatOf(t.flat), from)
	move.GatherRows(c.NewOutput(values, len(from)), t.values, from)
	return pointsOf(c.Out[indices])
}
