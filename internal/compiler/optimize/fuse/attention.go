package fuse

import (
	"maps"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// factor is an operand of a product, with a label for each of its axes.
type factor struct {
	edge
	labels string
}

// fourDims returns the shape of e with as many axes of size one before it as make four.
func fourDims(e edge) []int {
	return append(slices.Repeat([]int{1}, 4-e.Shape().Rank()), e.Shape().Dims...)
}

// factorsOf reads a product of two float32 tensors as an Einsum of rank 4, and returns the labels of its result too.
// Tensors of rank 3 get a first axis of size one.
func factorsOf(n *node) (a, b factor, result string, ok bool) {
	if len(n.In) != 2 || !rewrite.IsFloat32(n) {
		return a, b, "", false
	}
	rank := n.Out(0).Shape().Rank()
	if rank != 3 && rank != 4 {
		return a, b, "", false
	}
	lead := "bh"[4-rank:]
	a, b, result = factor{n.In[0], lead + "ik"}, factor{n.In[1], lead + "kj"}, lead+"ij"
	if n.Bool("adj_x") {
		a.labels = lead + "ki"
	}
	if n.Bool("adj_y") {
		b.labels = lead + "jk"
	}
	if n.Op == "Einsum" {
		var both string
		both, result, _ = strings.Cut(n.Str("equation"), "->")
		a.labels, b.labels, _ = strings.Cut(both, ",")
	}
	if rank == 3 {
		a.labels, b.labels, result = "#"+a.labels, "#"+b.labels, "#"+result
	}
	plain := func(f factor) bool {
		return f.DType() == dense.Float32 && f.Shape().Rank() == rank && len(f.labels) == 4 && f.Shape().Known() &&
			!slices.Contains(f.Shape().Dims, 0)
	}
	return a, b, result, plain(a) && plain(b) && len(result) == 4
}

// axesOf returns the axes that bear three given labels, and then the one that is left, or nil if there are no such.
func axesOf(labels string, three ...byte) []int {
	axes := make([]int, 3, 4)
	for i, label := range three {
		if axes[i] = strings.IndexByte(labels, label); axes[i] < 0 || strings.Count(labels, string(label)) > 1 {
			return nil
		}
	}
	if axes[0] == axes[1] || axes[0] == axes[2] || axes[1] == axes[2] {
		return nil
	}
	return append(axes, 0+1+2+3-axes[0]-axes[1]-axes[2])
}

// throughTranspose returns e and its axes as they were before a Transpose.
func throughTranspose(r *rewriter, e edge, axes []int) (edge, []int) {
	if n := r.Producer(e, "Transpose"); n != nil {
		if perm, ok := rewrite.Permutation(n); ok {
			if len(perm) == 3 {
				perm = []int{0, perm[0] + 1, perm[1] + 1, perm[2] + 1}
			}
			return n.In[0], rewrite.Permute(perm, axes)
		}
	}
	return e, axes
}

// logits is what lies between the first product of attention and its softmax.
type logits struct {
	product *node
	scale   float32
	divides bool
	mask    []edge
	keep    []edge // the condition of a selection between the scores and fill
	drops   bool   // it holds where fill is chosen
	fill    float32
}

func logitsOf(r *rewriter, e edge) logits {
	n := r.Sole(e, "SelectV2")
	for i := 1; n != nil && i <= 2; i++ {
		scores, other := n.In[i], n.In[3-i]
		fill, constant := rewrite.NumberOf(unspread(r, other))
		if constant && rewrite.SpreadsOver(other.Shape(), scores.Shape()) && rewrite.SpreadsOver(n.In[0].Shape(), scores.Shape()) {
			l := sumOf(r, scores)
			l.keep, l.drops, l.fill = n.In[:1], i == 2, float32(fill)
			return l
		}
	}
	return sumOf(r, e)
}

// unspread returns what e is a broadcast copy of, or e. Its shape must be known.
func unspread(r *rewriter, e edge) edge {
	if n := r.Producer(e, "BroadcastTo"); n != nil && r.Infallible(n) {
		return n.In[0]
	}
	if n := r.Producer(e, "Fill"); n != nil && r.Infallible(n) {
		return n.In[1]
	}
	return e
}

// narrowMask returns a boolean mask that broadcasts to the same as e, without the axes that e only repeats.
func narrowMask(r *rewriter, e edge) edge {
	n := r.Producer(e, "LogicalAnd")
	if n == nil || !n.In[0].Shape().Known() || !n.In[1].Shape().Known() {
		return unspread(r, e)
	}
	in := []edge{narrowMask(r, n.In[0]), narrowMask(r, n.In[1])}
	for i, operand := range in {
		if t, ok := operand.Value(); ok && !slices.Contains(dense.Data[bool](t), false) {
			return in[1-i]
		}
	}
	return r.Again(n, in...)[0]
}

// sumOf reads e as a scaled product plus a mask.
func sumOf(r *rewriter, e edge) (l logits) {
	l.scale = 1
	if sum := r.Sole(e, "Add", "AddV2"); sum != nil {
		for i, mask := range sum.In {
			if inner := sumOf(r, sum.In[1-i]); inner.product != nil && inner.mask == nil &&
				rewrite.SpreadsOver(mask.Shape(), sum.In[1-i].Shape()) {
				inner.mask = []edge{mask}
				return inner
			}
		}
	}
	if n := r.Sole(e, "Mul", "RealDiv"); n != nil {
		for i, operand := range n.In {
			v, ok := rewrite.NumberOf(operand)
			if ok && operand.Shape().Rank() <= n.In[1-i].Shape().Rank() && (i == 1 || n.Op == "Mul") {
				e, l.scale, l.divides = n.In[1-i], float32(v), n.Op == "RealDiv"
				break
			}
		}
	}
	l.product = r.Sole(e, rewrite.BatchedProducts...)
	return l
}

func recogniseAttention(r *rewriter, n *node) []edge {
	p, v, result, ok := factorsOf(n)
	if ok && v.Node.Op == "Softmax" {
		p, v = v, p
	}
	if !ok || r.Producer(p.edge, "Softmax") == nil {
		return nil
	}
	l := logitsOf(r, p.Node.In[0])
	if l.product == nil || r.Uses(p.edge) > 1 {
		return r.Decline("the scores have other users, or are not a scaled and masked product")
	}
	q, k, scores, ok := factorsOf(l.product)
	if ok && strings.Contains(q.labels, scores[3:]) {
		q, k = k, q
	}
	if !ok {
		return nil
	}
	axes := [][]int{
		axesOf(q.labels, scores[0], scores[1], scores[2]), axesOf(k.labels, scores[0], scores[1], scores[3]),
		axesOf(v.labels, p.labels[0], p.labels[1], p.labels[3]), axesOf(result, p.labels[0], p.labels[1], p.labels[2]),
	}
	if slices.ContainsFunc(axes, func(a []int) bool { return a == nil }) || axes[3][3] != 3 ||
		q.labels[axes[0][3]] != k.labels[axes[1][3]] || strings.IndexByte(scores, q.labels[axes[0][3]]) >= 0 ||
		v.labels[axes[2][3]] != result[3] || strings.Contains(p.labels, result[3:]) {
		return r.Decline("the products do not contract the depth and then the keys")
	}
	in := []edge{q.edge, k.edge, v.edge}
	for i := range in {
		in[i], axes[i] = throughTranspose(r, in[i], axes[i])
		lead := rewrite.Permute(fourDims(in[i]), axes[i])[:2]
		if want := fourDims(p.edge)[:2]; !slices.Equal(lead, want) && (i == 0 || !rewrite.SpreadsOver(op.Dims(lead...), op.Dims(want...))) {
			return r.Decline("the queries are broadcast over batches or heads")
		}
	}
	in = append(in, l.mask...)
	for _, keep := range l.keep {
		if keep = narrowMask(r, keep); l.drops {
			keep = r.Op("LogicalNot", keep)
		}
		in = append(in, keep)
	}
	y := r.Emit("_Attention", op.Attrs{
		"N": len(l.mask), "M": len(l.keep), "axes": fused.AttentionAxes{Q: axes[0], K: axes[1], V: axes[2], Y: axes[3]},
		"scale": l.scale, "divide": l.divides, "fill": l.fill,
	}, xslices.Map(in, func(e edge) edge { return r.Reshape(e, fourDims(e)...) })...)
	return []edge{r.Reshape(y[0], n.Out(0).Shape().Dims...)}
}

// transposeIntoAttention has attention write its heads where a Transpose would move them.
func transposeIntoAttention(r *rewriter, n *node) []edge {
	attention := r.Sole(n.In[0], "_Attention")
	perm, ok := rewrite.Permutation(n)
	if attention == nil || !ok || perm[3] != 3 {
		return nil
	}
	attrs, axes := maps.Clone(attention.Attrs), op.Get[fused.AttentionAxes](attention.Attrs, "axes")
	axes.Y = xslices.Map(axes.Y, func(axis int) int { return slices.Index(perm, axis) })
	attrs["axes"] = axes
	return r.Emit("_Attention", attrs, attention.In...)
}
