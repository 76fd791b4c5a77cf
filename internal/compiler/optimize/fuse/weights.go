package fuse

import (
	"maps"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/kernels/weights"
)

// Packing returns the stage that writes each large constant w, if only layers read it, as _Unpack(_Pack(w)). Folding
// leaves a handle in place of _Pack(w). Later rules still see an ordinary edge, until PassHandles removes the _Unpack.
func Packing(o *rewrite.Engine) *rewrite.Stage {
	columns := weightColumns(o)
	packs := func(n *node) bool { return n.Op == "Const" && columns[n.Tensor("value").Memory()] > 1 }
	pack := func(r *rewriter, n *node) []edge {
		if !packs(n) {
			return nil
		}
		return []edge{r.Op(weights.UnpackOp, r.Op(weights.PackOp, r.Constant(n.Tensor("value"))))}
	}
	return &rewrite.Stage{Name: "packing", Needs: packs, Rules: []rewrite.Rule{rewrite.On("pack-weights", pack, "Const")}}
}

// weightColumns returns the width of each large matrix, by its memory, if the graph refers to that memory only as the
// weights of layers, with one size and that one width. For any other memory it has a negative number or nothing.
func weightColumns(o *rewrite.Engine) map[unsafe.Pointer]int {
	columns, first, conditional := map[unsafe.Pointer]int{}, map[unsafe.Pointer]dense.Tensor{}, o.Graph.Conditional()
	note := func(t dense.Tensor, asWeights bool) {
		memory := t.Memory()
		if asWeights && t.Len() >= weights.Large && t.Rank() >= 2 && columns[memory] == 0 {
			columns[memory], first[memory] = t.Dim(-1), t
		}
		if f := first[memory]; !asWeights || t.Pointer() != f.Pointer() || t.Len() != f.Len() || t.Rank() < 2 ||
			t.Dim(-1) != columns[memory] {
			columns[memory] = -1
		}
	}
	free := func(n *node) bool { return o.Rewritable(n) && !conditional[n] }
	o.Graph.Walk(func(g *graph.Graph) {
		for _, n := range g.Nodes {
			for i, e := range n.In {
				// Loops are left alone, because the kernels that replace them keep weights in forms of their own.
				asWeights := g == o.Graph && e.Node.Op == "Const" && fused.TakesHandle(n.Node, i)
				note(e.Fact().Value, asWeights && free(n) && free(e.Node))
			}
			for _, attr := range n.Attrs {
				if t, ok := attr.(dense.Tensor); ok && n.Op != "Const" {
					note(t, false)
				}
			}
		}
		for _, e := range g.Outputs {
			note(e.Fact().Value, false)
		}
	})
	return columns
}

// isWeights reports whether e is the same in every run.
func isWeights(e edge) bool { return weightsOf(e).Valid() }

// weightsOf returns the constant that e is, or the constant handle that it unpacks, or else the zero Tensor.
func weightsOf(e edge) dense.Tensor {
	if e.Node.Op == weights.UnpackOp {
		e = e.Node.In[0]
	}
	return e.Fact().Value
}

// RestoreWeights gives the elements of packed weights to a node that a later rule has made to read them.
func RestoreWeights(r *rewriter, n *node) {
	for i, e := range n.In {
		if e.Node.Op == weights.UnpackOp && isWeights(e) && !fused.TakesHandle(n.Node, i) {
			n.In[i] = r.Constant(weights.Plain(weightsOf(e)))
		}
	}
}

// PassHandles gives layers the handles of their weights. No rule knows such a layer, so this comes last.
func PassHandles(g *graph.Graph) {
	for _, n := range g.Nodes {
		for i, e := range n.In {
			if e.Node.Op == weights.UnpackOp && fused.TakesHandle(n.Node, i) {
				n.In[i] = e.Node.In[0]
			}
		}
		if !slices.EqualFunc(n.In, n.InTypes, func(e edge, d dense.DType) bool { return e.DType() == d }) {
			attrs := maps.Clone(n.Attrs)
			delete(attrs, fused.WeightsAttr)
			rewrite.Become(n, n.Op, attrs, n.In...)
		}
	}
	g.Prune()
}
