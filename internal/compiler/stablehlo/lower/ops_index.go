package lower

import (
	"math/bits"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define(slice, []int{1, 2}, "Slice")
	define(stridedSlice, []int{1, 2, 3}, "StridedSlice")
	define(stridedSliceGrad, []int{0, 1, 2, 3}, "StridedSliceGrad")
	define(func(c *call) *value { return gather(c, c.in[0], c.axis(2)) }, []int{2}, "GatherV2")
	define(func(c *call) *value { return gather(c, c.in[0], 0) }, nil, "Gather")
	define(func(c *call) *value {
		rows, indices := coordinates(c, c.in[0], c.in[1])
		return rows.take(0, indices)
	}, nil, "GatherNd")
	define(func(c *call) *value {
		rows, indices := coordinates(c, c.full(c.result(), 0), c.in[0])
		return rows.scatter(accumulate, indices, c.in[1])
	}, []int{2}, "ScatterNd")
	for name, f := range map[string]combiner{
		"Update": second, "Add": accumulate, "Sub": applying("subtract"), "Min": applying("minimum"),
		"Max": applying("maximum"),
	} {
		define(func(c *call) *value {
			rows, indices := coordinates(c, c.in[0], c.in[1])
			return rows.scatter(f, indices, c.in[2])
		}, nil, "TensorScatter"+name)
	}
	defineMath(func(c *call) *value {
		ids := c.in[1].as(dense.Int64)
		c.require(ids.lt(c.dims()[0]))
		return c.full(c.in[0].shaped(c.dims()), 0).scatter(accumulate, ids, c.in[0])
	}, []int{2}, "UnsortedSegmentSum")
	define(stitch, nil, "DynamicStitch", "ParallelDynamicStitch")
}

// accumulate adds numbers, and is "or" on bools.
func accumulate(x, y *value) *value { return x.add(y) }

func slice(c *call) *value {
	x, sizes := c.in[0], c.dims()
	if !isUnknown(c.in[1]) {
		return x.strided(c.static(1).Ints(), sizes, repeat(1, x.rank()))
	}
	return x.dynamicSlice(xslices.Map(span(0, x.rank()), func(i int) *value {
		return c.inRange(c.in[1].item(i), x.Dims[i]-sizes[i]+1)
	}), sizes)
}

// sliceEntries returns the entry of begin, end and strides that applies to each axis, or -1 for an axis taken whole.
func sliceEntries(c *call, rank int) (entries []int) {
	count, ellipsis, newAxes := c.in[1].count(), c.n.Int("ellipsis_mask"), c.n.Int("new_axis_mask")
	indexed := bits.OnesCount(uint((1<<count - 1) &^ ellipsis &^ newAxes))
	for i := range count {
		if ellipsis>>i&1 != 0 {
			entries = append(entries, repeat(-1, rank-indexed)...)
		} else if newAxes>>i&1 == 0 {
			entries = append(entries, i)
		}
	}
	return append(entries, repeat(-1, rank-len(entries))...)
}

func (c *call) masked(mask string, entry int) bool { return c.n.Int(mask+"_mask")>>entry&1 != 0 }

// region is the elements that a strided slice selects, in ascending order but for the reversed axes.
type region struct{ first, sizes, steps, reversed []int }

// sliceRegion resolves the second, third and fourth inputs against a shape.
func sliceRegion(c *call, dims []int) region {
	begin, end, strides := c.static(1).Ints(), c.static(2).Ints(), c.static(3).Ints()
	r := region{first: repeat(0, len(dims)), sizes: slices.Clone(dims), steps: repeat(1, len(dims))}
	for axis, e := range sliceEntries(c, len(dims)) {
		size := dims[axis]
		switch {
		case e < 0:
			continue
		case strides[e] == 0:
			panic(status.Invalidf("a stride cannot be zero"))
		case c.masked("shrink_axis", e):
			r.first[axis], r.sizes[axis] = op.Must(op.Axis(begin[e], size)), 1
			continue
		}
		from, to, step := 0, size, strides[e]
		if step < 0 {
			from, to = size-1, -1
		}
		lo, hi := min(from, to), max(from, to)
		bound := func(i, open int, mask string) int {
			if c.masked(mask, e) {
				return open
			} else if i < 0 {
				i += size
			}
			return min(max(i, lo), hi)
		}
		from, to = bound(begin[e], from, "begin"), bound(end[e], to, "end")
		length := to - from
		if step < 0 {
			length, step, r.reversed = -length, -step, append(r.reversed, axis)
		}
		if r.sizes[axis] = 0; length > 0 {
			r.sizes[axis], r.steps[axis] = (length-1)/step+1, min(step, size)
			r.first[axis] = min(from, from+(r.sizes[axis]-1)*strides[e])
		}
	}
	return r
}

func stridedSlice(c *call) *value {
	x := c.in[0]
	if !slices.ContainsFunc(c.in[1:], isUnknown) {
		r := sliceRegion(c, x.Dims)
		return x.strided(r.first, r.sizes, r.steps).reverse(r.reversed...)
	}
	// What is left is x[:, i] and the like, where i changes in a loop.
	first, sizes := slices.Repeat([]*value{c.scalar(dense.Int64, 0)}, x.rank()), slices.Clone(x.Dims)
	for axis, e := range sliceEntries(c, x.rank()) {
		switch {
		case e >= 0 && c.masked("shrink_axis", e):
			i := c.in[1].item(e).as(dense.Int64)
			first[axis], sizes[axis] = c.inRange(i.add(x.Dims[axis]).where(i.lt(0), i), x.Dims[axis]), 1
		case e >= 0 && (!c.masked("begin", e) || !c.masked("end", e) || c.static(3).Int(e) != 1):
			decline("the bounds of the slice are not known until it runs")
		}
	}
	return x.dynamicSlice(first, sizes).reshape(c.dims()...)
}

func stridedSliceGrad(c *call) *value {
	dims := c.dims()
	r := sliceRegion(c, dims)
	high, between := make([]int, len(dims)), make([]int, len(dims))
	for i, n := range r.sizes {
		high[i], between[i] = dims[i]-r.first[i]-max((n-1)*r.steps[i]+1, 0), r.steps[i]-1
	}
	return c.in[4].reshape(r.sizes...).reverse(r.reversed...).pad(0, r.first, high, between)
}

// gather takes the elements of x that the second input names along an axis.
func gather(c *call, x *value, axis int) *value {
	indices, batch := c.inRange(c.in[1], x.Dims[axis]), c.n.Int("batch_dims")
	if batch < 0 {
		batch += indices.rank()
	}
	if batch == 0 {
		return x.take(axis, indices)
	}
	examples, outer, size := dense.Count(x.Dims[:batch]), dense.Count(x.Dims[batch:axis]), x.Dims[axis]
	starts := c.positions(dense.Int64, []int{examples * outer}, 0).mul(size).reshape(examples, outer, 1)
	rows := starts.add(indices.reshape(examples, 1, dense.Count(indices.Dims[batch:])))
	picked := x.reshape(examples*outer*size, dense.Count(x.Dims[axis+1:])).take(0, rows)
	return picked.reshape(slices.Concat(x.Dims[:axis], indices.Dims[batch:], x.Dims[axis+1:])...)
}

// coordinates returns x as a matrix, and the row of it that each vector of indices names.
func coordinates(c *call, x, indices *value) (matrix, rows *value) {
	last := indices.rank() - 1
	depth, count := indices.Dims[last], dense.Count(indices.Dims[:last])
	if last == 0 && c.n.Op != "GatherNd" { // a vector scatters along the first axis
		depth, count = 1, depth
	}
	indices, rows = indices.reshape(count, depth), c.full(tensor(dense.Int64, count), 0)
	for i, size := range x.Dims[:depth] {
		rows = rows.mul(size).add(c.inRange(indices.cut(1, i, 1).flat(), size))
	}
	return x.reshape(dense.Count(x.Dims[:depth]), dense.Count(x.Dims[depth:])), rows
}

// stitch gathers from the joined data, since the indices fix the shape and so have to be known anyway.
func stitch(c *call) *value {
	n := len(c.in) / 2
	row := c.in[n].Dims[c.in[0].rank():]
	parts := []*value{c.full(c.in[n].shaped(append([]int{1}, row...)), 0)} // for the rows that no index names
	var sources []int
	next := 1
	for i, data := range c.in[n:] {
		for _, index := range c.static(i).Ints() {
			if index < 0 {
				panic(status.Invalidf("index %d is negative", index))
			}
			op.Must(dense.CheckShape(dense.Int64, []int{index}))
			sources = append(sources, make([]int, max(index+1-len(sources), 0))...)
			sources[index] = next
			next++
		}
		parts = append(parts, data.reshape(append([]int{c.in[i].count()}, row...)...))
	}
	return concat(0, parts...).take(0, c.ints(sources))
}
