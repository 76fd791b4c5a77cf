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

// factorsOf reads a product of two float32 tensors of rank 4 as an Einsum, and returns the labels of its result too.
func factorsOf(n *node) (a, b factor, result string, ok bool) {
	if len(n.In) != 2 || !rewrite.IsFloat32(n) {
		return a, b, "", false
	}
	a, b, result = factor{n.In[0], "bhik"}, factor{n.In[1], "bhkj"}, "bhij"
	if n.Bool("adj_x") {
		a.labels = "bhki"
	}
	if n.Bool("adj_y") {
		b.labels = "bhjk"
	}
	if n.Op == "Einsum" {
		var both string
		both, result, _ = strings.Cut(n.Str("equation"), "->")
		a.labels, b.labels, _ = strings.Cut(both, ",")
	}
	plain := func(f factor) bool {
		return f.DType() == dense.Float32 && f.Shape().Rank() == 4 && len(f.labels) == 4 && f.Shape().Known() &&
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
}

func logitsOf(r *rewriter, e edge) (l logits) {
	l.scale = 1
	if sum := r.Sole(e, "Add", "AddV2"); sum != nil {
		for i, mask := range sum.In {
			if inner := logitsOf(r, sum.In[1-i]); inner.product != nil && inner.mask == nil &&
				rewrite.SpreadsOver(mask.Shape(), sum.In[1-i].Shape()) {
				inner.mask = []edge{mask}
				return inner
			}
		}
	}
	if n := r.Sole(e, "Mul", "RealDiv"); n != nil {
		for i, operand := range n.In {
			v, ok := rewrite.NumberOf(operand)
			if ok && operand.Shape().Rank() <= 4 && (i == 1 || n.Op == "Mul") {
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
		return r.Decline("the scores have other users, or are not a scaled product plus a mask")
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
		if !slices.Equal(rewrite.Permute(in[i].Shape().Dims, axes[i])[:2], p.Shape().Dims[:2]) {
			return r.Decline("batches or heads are broadcast")
		}
		in[i], axes[i] = throughTranspose(r, in[i], axes[i])
	}
	for _, mask := range l.mask {
		in = append(in, r.Reshape(mask, append(slices.Repeat([]int{1}, 4-mask.Shape().Rank()), mask.Shape().Dims...)...))
	}
	return r.Emit("_Attention", op.Attrs{
		"axes": fused.AttentionAxes{Q: axes[0], K: axes[1], V: axes[2], Y: axes[3]}, "scale": l.scale, "divide": l.divides,
	}, in...)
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
