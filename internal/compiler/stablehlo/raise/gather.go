package raise

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// slicing says how indices pick slices of an operand, for a gather or a scatter.
type slicing struct {
	window       []int // the axes of the gathered tensor that run along a slice
	collapsed    []int // the axes of the operand that a slice lacks
	indexed      []int // the axis of the operand for each element of an index
	operandBatch []int // the axes of the operand that go in step with...
	indexBatch   []int // ...these of the indices
	vector       int   // the axis of the indices that runs along one index
}

func (s *site) gatherAxes() slicing {
	return slicing{
		s.list("offset_dims"), s.list("collapsed_slice_dims"), s.list("start_index_map"),
		s.list("operand_batching_dims"), s.list("start_indices_batching_dims"), attr[int](s, "index_vector_dim"),
	}
}

// kept returns the axes of the operand that a slice has.
func (a slicing) kept(rank int) []int {
	return others(rank, slices.Concat(a.collapsed, a.operandBatch)...)
}

// starts returns, for each element of an index, a tensor that holds it for every slice, and the sizes of those.
func (b *builder) starts(indices edge, a slicing) (starts, batch []edge) {
	indices, batch = b.position(indices), b.sizes(indices)
	if a.vector == len(batch) {
		return []edge{indices}, batch
	}
	if len(a.indexed) > 0 {
		starts = b.emit("Unpack", op.Attrs{"num": len(a.indexed), "axis": a.vector}, indices)
	}
	return starts, slices.Delete(batch, a.vector, a.vector+1)
}

// along returns 0, 1, ... n-1 along one axis of a tensor of the given rank.
func (b *builder) along(n edge, axis, rank int) edge {
	return b.expand(b.count(n), others(rank, axis)...)
}

// gather takes slices of the given sizes from x, each moved to fit. The axes along which slices differ are indexed
// element by element, and the rest are copied in runs.
func (b *builder) gather(x, indices, sliceSizes edge, a slicing) edge {
	rank, kept := len(dims(x)), a.kept(len(dims(x)))
	starts, batch := b.starts(indices, a)
	sizes := xslices.Map(span(0, rank), func(axis int) edge { return b.element(sliceSizes, axis) })

	// The result of the lookup has the axes of the batch, then one for each windowed axis, then the rest.
	var axes, windowed []int
	var at []edge
	for i, axis := range a.indexed {
		room := b.op("Sub", b.size(x, axis), sizes[axis])
		if always(room, 0) && slices.Contains(kept, axis) {
			continue
		}
		axes, at = append(axes, axis), append(at, b.clamp(starts[i], b.int(0), room))
		if slices.Contains(kept, axis) {
			windowed = append(windowed, axis)
		}
	}
	for i, axis := range a.operandBatch {
		position := a.indexBatch[i]
		if position > a.vector {
			position--
		}
		axes, at = append(axes, axis), append(at, b.along(batch[position], position, len(batch)))
	}
	for _, axis := range a.collapsed {
		if !slices.Contains(axes, axis) {
			axes, at = append(axes, axis), append(at, b.expand(b.int(0), span(0, len(batch))...))
		}
	}
	lead, rest := slices.Concat(batch, pick(sizes, windowed)), others(rank, axes...)
	for i, axis := range axes {
		at[i] = b.expand(at[i], span(len(batch), len(lead))...)
		if w := slices.Index(windowed, axis); w >= 0 {
			at[i] = b.op("AddV2", at[i], b.along(sizes[axis], len(batch)+w, len(lead)))
		}
		if len(a.indexed) != 1 || axis != a.indexed[0] {
			at[i] = b.op("BroadcastTo", at[i], b.pack(lead...))
		}
	}
	x = b.cut(x, rest, sizes)

	// places holds, for each axis of y, where it belongs in the result.
	inWindow := func(axis int) int { return a.window[slices.Index(kept, axis)] }
	places := append(others(len(batch)+len(kept), a.window...), xslices.Map(windowed, inWindow)...)
	var y edge
	before := 0
	switch len(axes) {
	case 0:
		y = b.op("BroadcastTo", x, b.pack(append(lead, sizes...)...))
	case 1:
		y, before = b.op("GatherV2", x, at[0], b.int(axes[0])), axes[0]
	default:
		y = b.op("GatherNd", b.transpose(x, slices.Concat(axes, rest)), b.with("Pack", op.Attrs{"axis": -1}, at...))
	}
	return b.transpose(y, ranking(slices.Insert(xslices.Map(rest, inWindow), before, places...)))
}

// cut shortens some axes of x to their entries in sizes.
func (b *builder) cut(x edge, axes []int, sizes []edge) edge {
	to, needed := b.sizes(x), false
	for _, axis := range axes {
		needed = needed || !always(b.op("Sub", to[axis], sizes[axis]), 0)
		to[axis] = sizes[axis]
	}
	if !needed {
		return x
	}
	return b.op("Slice", x, b.Int64s(make([]int, len(to))...), b.pack(to...))
}

// scatter finds the element that each update goes to, by gathering from the numbers of the elements. It combines the
// updates that meet, and then applies the region once to the elements that have any.
func (s *site) scatter() []edge {
	n := len(s.Results)
	operands, updates := s.edges(s.in[:n]), s.edges(s.in[n+1:])
	total := s.with("Size", op.Attrs{"out_type": dense.Int64}, operands[0])
	targets := s.flatten(s.scatterTargets(operands[0], s.arg(n), updates[0], total))
	last := s.op("UnsortedSegmentMax", s.count(s.size(targets, 0)), targets, total) // negative where there is none

	combiner, spelled := monoid(s.Regions[0]), formula(s.Regions[0])
	segments := map[string]string{"add": "Sum", "multiply": "Prod", "maximum": "Max", "minimum": "Min"}[combiner]
	if segments == "" && combiner != "or" && combiner != "and" && spelled != "$1" && s.Attr("unique_indices") != true {
		panic(unsupported("that combines repeated indices in another way than by sum, product, minimum or maximum"))
	}
	combined := xslices.Map(updates, func(u edge) edge {
		u = s.flatten(u)
		switch {
		case u.DType() == dense.Bool && combiner != "" && combiner != "xor":
			name := "UnsortedSegmentMax"
			if twins[combiner][1] == "LogicalAnd" {
				name = "UnsortedSegmentMin"
			}
			return s.cast(s.op(name, s.cast(u, dense.Int32), targets, total), dense.Bool)
		case segments != "":
			return s.op("UnsortedSegment"+segments, u, targets, total)
		case spelled != "$1" && s.Attr("unique_indices") != true:
			panic(unsupported("that combines repeated indices bit by bit"))
		}
		u = s.concat(0, s.expand(s.like(0, u), 0), u)
		return s.op("GatherV2", u, s.op("AddV2", s.op("Maximum", last, s.int(-1)), s.int(1)), s.int(0))
	})
	old, touched := xslices.Map(operands, s.flatten), s.op("GreaterEqual", last, s.int(0))
	results := s.apply(s.Regions[0], slices.Concat(old, combined)...)
	for i, y := range results {
		results[i] = s.reshape(s.op("SelectV2", touched, y, old[i]), s.shape(operands[i]))
	}
	return results
}

// scatterTargets returns the flat position in x of each update, or -1 for those whose slices do not fit.
func (s *site) scatterTargets(x, indices, updates, total edge) edge {
	a := slicing{
		s.list("update_window_dims"), s.list("inserted_window_dims"), s.list("scatter_dims_to_operand_dims"),
		s.list("input_batching_dims"), s.list("scatter_indices_batching_dims"), attr[int](s, "index_vector_dim"),
	}
	sizes := slices.Repeat([]edge{s.int(1)}, len(dims(x)))
	for i, axis := range a.kept(len(sizes)) {
		sizes[axis] = s.size(updates, a.window[i])
	}
	targets := s.gather(s.reshape(s.count(total), s.shape(x)), indices, s.pack(sizes...), a)
	starts, _ := s.starts(indices, a)
	for i, axis := range a.indexed {
		fits := s.op("Equal", starts[i], s.clamp(starts[i], s.int(0), s.op("Sub", s.size(x, axis), sizes[axis])))
		targets = s.op("SelectV2", s.expand(fits, a.window...), targets, s.int(-1))
	}
	return targets
}
