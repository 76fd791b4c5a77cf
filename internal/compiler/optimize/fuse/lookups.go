package fuse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// joinLookups has the embeddings that a Pack or a ConcatV2 joins written where they end up.
func joinLookups(r *rewriter, n *node) []edge {
	if !rewrite.IsFloat32(n) || !r.Infallible(n) || slices.Contains(n.Out(0).Shape().Dims, 0) {
		return nil
	}
	parts, axis, dims := n.In, n.Int("axis"), n.Out(0).Shape().Dims
	if n.Op == "ConcatV2" {
		value, _ := rewrite.NumberOf(n.In[len(n.In)-1])
		parts, axis = n.In[:len(n.In)-1], int(value)
	}
	rows := dense.Count(dims[:(axis+len(dims))%len(dims)])
	gathers := make([]*node, len(parts))
	for i, part := range parts {
		if !part.Shape().Known() || slices.Contains(part.Shape().Dims, 0) {
			return nil
		}
		gathers[i] = rowGather(r, part, rows)
	}
	found := slices.DeleteFunc(slices.Clone(gathers), func(g *node) bool { return g == nil })
	if len(found) < 2 {
		return nil
	}
	first := slices.MinFunc(found, func(a, b *node) int { return r.Position(a) - r.Position(b) })
	if slices.ContainsFunc(r.Visited()[r.Position(first):], (*node).MustRun) {
		return r.Decline("a lookup, which may fail, would move past a side effect")
	}
	tables, indices, lookups := make([]edge, len(parts)), make([]edge, len(parts)), make([]fused.Lookup, len(parts))
	for i, g := range gathers {
		if g != nil {
			tables[i] = g.In[0]
			indices[i], lookups[i] = lookupOf(r, g, rows)
		}
	}
	for i, g := range gathers {
		if g == nil {
			tables[i], indices[i] = r.Reshape(parts[i], rows, dense.Count(parts[i].Shape().Dims)/rows), indices[slices.Index(gathers, first)]
		}
	}
	y := r.Emit("_Lookups", op.Attrs{"N": len(parts), "lookups": lookups}, append(tables, indices...)...)
	return []edge{r.Reshape(y[0], dims...)}
}

// rowGather returns the gather of a table's rows that only e uses, if it has as many for each of the given rows.
func rowGather(r *rewriter, e edge, rows int) *node {
	if view := r.Sole(e, rewrite.Views...); view != nil && r.Infallible(view) {
		e = view.In[0]
	}
	g := r.Sole(e, "GatherV2")
	if g == nil || g.Int("batch_dims") != 0 || !rewrite.IsAll(g.In[2], 0, g.In[2]) {
		return nil
	}
	table, indices := g.In[0].Shape(), g.In[1]
	if !table.Known() || table.Rank() != 2 || !indices.Shape().Known() || dense.Count(indices.Shape().Dims)%rows != 0 ||
		indices.DType() != dense.Int32 && indices.DType() != dense.Int64 {
		return nil
	}
	return g
}

// lookupOf returns the matrix that a gather takes its indices from, and how.
func lookupOf(r *rewriter, g *node, rows int) (edge, fused.Lookup) {
	indices := g.In[1]
	l := fused.Lookup{Count: dense.Count(indices.Shape().Dims) / rows}
	if n := r.Producer(indices, "SelectV2"); n != nil { // Keras' where(i < 0, i + size, i)
		negative, i := r.Producer(n.In[0], "Less"), n.In[2]
		wrapped := func(a, size edge) bool { return a == i && rewrite.IsAll(size, float64(g.In[0].Shape().Dims[0]), i) }
		if negative != nil && negative.In[0] == i && rewrite.IsAll(negative.In[1], 0, i) && commuted(r, n.In[1], wrapped, "Add", "AddV2") {
			indices, l.Wraps = i, true
		}
	}
	if whole, first, count := columnsOf(r, indices); count == l.Count && whole.Shape().Dims[0] == rows {
		l.First = first
		return whole, l
	}
	return r.Reshape(indices, rows, l.Count), l
}

// columnsOf returns the matrix of which e is count whole columns, from the first on. Otherwise the count is zero.
func columnsOf(r *rewriter, e edge) (whole edge, first, count int) {
	n := r.Producer(e, "Split", "SplitV", "Unpack", "StridedSlice")
	if n == nil {
		return whole, 0, 0
	}
	if whole = n.In[0]; n.Op == "Split" {
		whole = n.In[1]
	}
	dims, all := e.Shape().Dims, whole.Shape().Dims
	open := func(e edge) bool { return !e.Shape().Known() }
	if open(whole) || slices.ContainsFunc(n.Outs(), open) || len(all) != 2 || len(dims) == 0 || dims[0] != all[0] || all[0] == 0 {
		return whole, 0, 0
	}
	count = dense.Count(dims[1:])
	switch n.Op {
	case "Unpack":
		if axis := n.Int("axis"); axis == 1 || axis == -1 {
			return whole, e.Index, count
		}
	case "StridedSlice":
		begin, _ := rewrite.IntsOf(n.In[1])
		strides, _ := rewrite.IntsOf(n.In[3])
		if n.Int("ellipsis_mask")&^1|n.Int("new_axis_mask")|n.Int("shrink_axis_mask")&^2 != 0 ||
			len(begin) != 2 || !slices.Equal(strides, []int{1, 1}) {
			break
		}
		if masked := n.Int("begin_mask")&2 != 0; masked && len(dims) == 2 {
			return whole, 0, count
		} else if !masked && begin[1] >= 0 {
			return whole, begin[1], count
		}
	default:
		if count < all[1] { // so the split is not along the rows
			for _, before := range n.Outs()[:e.Index] {
				first += rewrite.LastDim(before)
			}
			return whole, first, count
		}
	}
	return whole, 0, 0
}
