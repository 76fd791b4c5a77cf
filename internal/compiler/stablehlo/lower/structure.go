package lower

import (
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
)

// The methods in this file rearrange and reduce tensors.

func (v *value) reshape(dims ...int) *value {
	switch {
	case slices.Equal(dims, v.Dims):
		return v
	case dense.Count(dims) != v.count():
		panic(status.Invalidf("cannot reshape %v to %v", v.Dims, dims))
	}
	return v.b.emit("reshape", v.shaped(dims), "", v)
}

func (v *value) flat() *value { return v.reshape(v.count()) }

func (v *value) transpose(perm ...int) *value {
	if slices.IsSorted(perm) {
		return v
	}
	return v.b.emit("transpose", v.shaped(pick(v.Dims, perm)), "permutation = "+array(perm), v)
}

func (v *value) moveAxis(from, to int) *value {
	return v.transpose(slices.Insert(except(v.rank(), from), to, from)...)
}

func (v *value) reverse(axes ...int) *value {
	if len(axes) == 0 {
		return v
	}
	return v.b.emit("reverse", v.Type, "dimensions = "+array(axes), v)
}

// strided returns sizes[i] elements along each axis, starting at first[i] and steps[i] > 0 apart.
func (v *value) strided(first, sizes, steps []int) *value {
	if slices.Equal(sizes, v.Dims) {
		return v
	}
	limits := xslices.Map(span(0, v.rank()), func(i int) int { return first[i] + max((sizes[i]-1)*steps[i]+1, 0) })
	return v.b.emit("slice", v.shaped(sizes), fmt.Sprintf("start_indices = %s, limit_indices = %s, strides = %s",
		array(first), array(limits), array(steps)), v)
}

// cut returns n elements along one axis.
func (v *value) cut(axis, first, n int) *value {
	return v.strided(with(repeat(0, v.rank()), axis, first), with(v.Dims, axis, n), repeat(1, v.rank()))
}

// item returns one element of a vector.
func (v *value) item(i int) *value { return v.cut(0, i, 1).reshape() }

func (v *value) dynamicSlice(first []*value, sizes []int) *value {
	return v.b.emit("dynamic_slice", v.shaped(sizes), "slice_sizes = "+array(sizes), append([]*value{v}, first...)...)
}

// pad puts fill before, after and between the elements. Negative amounts at the ends crop.
func (v *value) pad(fill any, low, high, between []int) *value {
	dims := xslices.Map(span(0, v.rank()), func(i int) int {
		return low[i] + high[i] + v.Dims[i] + max(v.Dims[i]-1, 0)*between[i]
	})
	return v.b.emit("pad", v.shaped(dims),
		fmt.Sprintf("edge_padding_low = %s, edge_padding_high = %s, interior_padding = %s",
			array(low), array(high), array(between)), v, v.operand(fill))
}

func concat(axis int, parts ...*value) *value {
	size := 0
	for _, p := range parts {
		size += p.Dims[axis]
	}
	v := parts[0]
	return v.b.emit("concatenate", v.shaped(with(v.Dims, axis, size)), fmt.Sprintf("dimension = %d : i64", axis),
		parts...)
}

func stack(axis int, parts ...*value) *value {
	dims := slices.Insert(slices.Clone(parts[0].Dims), axis, 1)
	return concat(axis, xslices.Map(parts, func(v *value) *value { return v.reshape(dims...) })...)
}

// positions returns the index of each element along one axis.
func (b *builder) positions(dtype dense.DType, dims []int, axis int) *value {
	return b.emit("iota", tensor(dtype, dims...), fmt.Sprintf("iota_dimension = %d : i64", axis))
}

func (v *value) reduce(f combiner, initial any, axes ...int) *value {
	if len(axes) == 0 {
		return v
	}
	result := v.shaped(pick(v.Dims, except(v.rank(), axes...)))
	return v.b.emitAll("reduce", []Type{result}, v.b.combining(v.DType, f), "dimensions = "+array(axes),
		v, v.operand(initial))[0]
}

func (v *value) sum(axes ...int) *value { return v.reduce(applying("add"), 0, axes...) }

func (v *value) mean(axes ...int) *value { return v.sum(axes...).div(dense.Count(pick(v.Dims, axes))) }

func (v *value) greatest(axes ...int) *value {
	return v.reduce(applying("maximum"), v.b.extreme(v.DType, -1), axes...)
}

func (v *value) least(axes ...int) *value {
	return v.reduce(applying("minimum"), v.b.extreme(v.DType, 1), axes...)
}

// along spreads the result of a reduction of like over one axis back to the shape of like.
func (v *value) along(like *value, axis int) *value {
	return v.spread(like.Dims, except(like.rank(), axis)...)
}

// window is a box that slides over a padded tensor. Each list has one entry for each axis that it slides along.
type window struct{ sizes, strides, dilations, low, high []int }

func (w window) text() string {
	return fmt.Sprintf("window_dimensions = %s, window_strides = %s, %s", array(w.sizes), array(w.strides),
		padding(w.low, w.high))
}

func (v *value) reduceWindows(f combiner, initial any, w window) *value {
	dims := xslices.Map(span(0, v.rank()), func(i int) int {
		return (v.Dims[i]+w.low[i]+w.high[i]-w.sizes[i])/w.strides[i] + 1
	})
	return v.b.emitAll("reduce_window", []Type{v.shaped(dims)}, v.b.combining(v.DType, f), w.text(),
		v, v.operand(initial))[0]
}

// scan returns the running reduction along an axis, in which each element is included.
func (v *value) scan(f combiner, initial any, axis int) *value {
	ones, zeros, n := repeat(1, v.rank()), repeat(0, v.rank()), v.Dims[axis]
	return v.reduceWindows(f, initial,
		window{sizes: with(ones, axis, n), strides: ones, low: with(zeros, axis, n-1), high: zeros})
}

// sorted sorts v stably along its last axis, and returns it with the place that each element came from.
func (v *value) sorted(before combiner) (values, places *value) {
	last := v.rank() - 1
	in := []*value{v, v.b.positions(dense.Int32, v.Dims, last)}
	order := v.b.region([]Type{tensor(v.DType), tensor(v.DType), tensor(dense.Int32), tensor(dense.Int32)},
		func(args []*value) []*value { return []*value{before(args[0], args[1])} })
	out := v.b.emitAll("sort", typesOf(in), []string{order},
		fmt.Sprintf("dimension = %d : i64, is_stable = true", last), in...)
	return out[0], out[1]
}

// take replaces one axis of v by the axes of indices, which are clamped.
func (v *value) take(axis int, indices *value) *value {
	result := v.shaped(slices.Concat(v.Dims[:axis], indices.Dims, v.Dims[axis+1:]))
	if v.count() == 0 || indices.count() == 0 {
		return v.b.full(result, 0)
	}
	return v.b.emit("gather", result, fmt.Sprintf("dimension_numbers = #stablehlo.gather<offset_dims = %s, "+
		"collapsed_slice_dims = [%d], start_index_map = [%[2]d], index_vector_dim = %d>, slice_sizes = %s",
		list(except(result.rank(), span(axis, axis+indices.rank())...)), axis, indices.rank(),
		array(with(v.Dims, axis, 1))), v, indices)
}

// scatter combines updates into the rows of v that indices name, and ignores those that name none. The updates may
// have any shape that holds a row for each index.
func (v *value) scatter(f combiner, indices, updates *value) *value {
	if v.count() == 0 || indices.count() == 0 {
		return v
	}
	updates = updates.reshape(with(v.Dims, 0, indices.count())...)
	return v.b.emitAll("scatter", []Type{v.Type}, v.b.combining(v.DType, f), fmt.Sprintf("scatter_dimension_numbers = "+
		"#stablehlo.scatter<update_window_dims = %s, inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], "+
		"index_vector_dim = 1>", list(span(1, v.rank()))), v, indices.flat(), updates)[0]
}
