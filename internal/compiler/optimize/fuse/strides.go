package fuse

import (
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// readsOnePixel reports whether a convolution has a window of 1x1 and no padding.
func readsOnePixel(n *node) bool {
	w := n.In[1].Shape()
	return w.Known() && w.Dims[0]*w.Dims[1] == 1 && n.Str("padding") != "EXPLICIT"
}

// HoistStrides spares a convolution the pixels that nothing reads. Where all its readers are pointwise convolutions with
// the same strides, it takes those strides over from them.
func HoistStrides(o *rewrite.Engine, g *graph.Graph) {
	if g.Conditional() != nil || !slices.ContainsFunc(g.Nodes, skipsPixels) {
		return
	}
	uses, skippers := rewrite.CountUses(g), map[*node][]*node{}
	for i, n := range slices.Backward(slices.Clone(g.Nodes)) {
		if n.Op != "_Conv" || !o.Rewritable(n) || !n.In[0].Shape().Known() || !n.In[1].Shape().Known() {
			continue
		}
		if readers := skippers[n]; len(readers) > 0 && len(readers) == uses[n.Out(0)] && slices.Max(n.Ints("strides")) == 1 {
			g.Nodes = slices.Insert(g.Nodes, i, takeStrides(n, readers)...)
		}
		if skipsPixels(n) {
			skippers[n.In[0].Node] = append(skippers[n.In[0].Node], n)
		}
	}
}

func skipsPixels(n *node) bool {
	return n.Op == "_Conv" && slices.Max(n.Ints("strides")) > 1 && readsOnePixel(n)
}

// takeStrides moves the strides of readers to n if they agree, and returns the nodes that must now come before n.
func takeStrides(n *node, readers []*node) (before []*node) {
	strides, y := readers[0].Ints("strides"), n.Out(0).Shape().Dims
	if slices.ContainsFunc(readers, func(m *node) bool { return !slices.Equal(m.Ints("strides"), strides) }) ||
		dense.Count(y) == 0 {
		return nil
	}
	attrs, in := maps.Clone(n.Attrs), slices.Clone(n.In)
	if attrs["strides"] = strides; n.Str("padding") == "SAME" && !readsOnePixel(n) {
		w, dilations, paddings := n.In[1].Shape().Dims, n.Ints("dilations"), make([]int, 8)
		for axis := 1; axis <= 2; axis++ {
			total := (w[axis-1] - 1) * dilations[axis]
			paddings[2*axis], paddings[2*axis+1] = total/2, total-total/2
		}
		attrs["padding"], attrs["explicit_paddings"] = "EXPLICIT", paddings
	}
	kept := readers[0].Out(0).Shape().Dims
	shape := op.Fact{Shape: op.Dims(y[0], kept[1], kept[2], y[3])}
	if fused.EpilogueOf(n.Node).Residual {
		operands := []edge{in[len(in)-1]}
		for _, v := range [][]int{make([]int, 4), y, strides} {
			before = append(before, graph.NewConst(n.Name, dense.OfInts(dense.Int64, v)))
			operands = append(operands, before[len(before)-1].Out(0))
		}
		slice := rewrite.NewNode(n, "StridedSlice", nil, operands...)
		before, slice.Facts[0], in[len(in)-1] = append(before, slice), shape, slice.Out(0)
	}
	rewrite.Become(n, n.Op, attrs, in...)
	n.Facts[0] = shape
	for _, m := range readers {
		attrs := maps.Clone(m.Attrs)
		attrs["strides"] = []int{1, 1, 1, 1}
		rewrite.Become(m, m.Op, attrs, m.In...)
	}
	return before
}
