package simplify

import (
	"maps"
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

func dropIdentity(_ *rewriter, n *node) []edge { return append([]edge{}, n.In...) }

// dropSameShape removes an op that can only move data by changing its shape, where the shape stays.
func dropSameShape(_ *rewriter, n *node) []edge {
	in, out := n.In[0].Shape(), n.Out(0).Shape()
	if !in.Ranked || !in.Equal(out) {
		return nil
	}
	sure := in.Known() || n.Op == "EnsureShape" ||
		(n.Op == "Reshape" && openSizes(in) == 1 && rewrite.IsConstant(n.In[1]) && !slices.Contains(in.Dims, 0))
	if !sure || slices.ContainsFunc(n.In[1:], func(e edge) bool { return !rewrite.IsConstant(e) }) {
		return nil
	}
	return n.In[:1:1]
}

func dropCast(_ *rewriter, n *node) []edge {
	if n.InTypes[0] != n.OutTypes[0] {
		return nil
	}
	return []edge{n.In[0]}
}

// openSizes counts the axes of a shape whose sizes are not known.
func openSizes(s op.Shape) int {
	return len(slices.DeleteFunc(slices.Clone(s.Dims), func(d int) bool { return d != op.Unknown }))
}

// fits reports whether a view with a ranked result is sure to fit its input.
func fits(view *node) bool {
	in := view.In[0].Shape()
	if !in.Ranked || slices.ContainsFunc(view.In[1:], func(e edge) bool { return !rewrite.IsConstant(e) }) {
		return false
	}
	return in.Known() || (view.Op != "Reshape" && openSizes(in) == openSizes(view.Out(0).Shape()))
}

// mergeViews replaces a chain of views by one, which refuses the same inputs.
func mergeViews(r *rewriter, n *node) []edge {
	inner := r.Producer(n.In[0], rewrite.Views...)
	switch {
	case inner == nil || !inner.Out(0).Shape().Ranked:
		return nil
	case n.Op == "Reshape" && fits(inner):
		return r.Again(n, inner.In[0], n.In[1])
	case n.Out(0).Shape().Known() && inner.Out(0).Shape().Known() && (inner.Op == "Reshape" || fits(inner)):
		return []edge{r.Reshape(inner.In[0], n.Out(0).Shape().Dims...)}
	}
	return nil
}

func simplifyTranspose(r *rewriter, n *node) []edge {
	perm, ok := rewrite.Permutation(n)
	if !ok {
		return nil
	}
	x := n.In[0]
	if slices.IsSorted(perm) && x.Shape().Rank() == len(perm) {
		return []edge{x}
	}
	if inner := r.Producer(x, "Transpose"); inner != nil {
		if first, ok := rewrite.Permutation(inner); ok {
			return []edge{r.Op("Transpose", inner.In[0], r.Ints(rewrite.Permute(first, perm)...))}
		}
	}
	// Moving only axes of size one moves no data.
	if x.Shape().Known() && slices.IsSorted(slices.DeleteFunc(perm, func(axis int) bool { return x.Shape().Dims[axis] == 1 })) {
		return []edge{r.Reshape(x, n.Out(0).Shape().Dims...)}
	}
	return nil
}

// absorbTranspose lets MatMul read a transposed operand where it lies.
func absorbTranspose(r *rewriter, n *node) []edge {
	for i, flag := range []string{"transpose_a", "transpose_b"} {
		if inner := r.Producer(n.In[i], "Transpose"); inner != nil {
			if perm, _ := rewrite.Permutation(inner); slices.Equal(perm, []int{1, 0}) {
				in, attrs := slices.Clone(n.In), n.Only("transpose_a", "transpose_b")
				in[i], attrs[flag] = inner.In[0], !n.Bool(flag)
				return r.Emit("MatMul", attrs, in...)
			}
		}
	}
	return nil
}

// absorbBatchTranspose does so for the right operand of a batched product, which is packed in any case.
func absorbBatchTranspose(r *rewriter, n *node) []edge {
	inner := r.Sole(n.In[1], "Transpose")
	if inner == nil || !inner.In[0].Shape().Ranked || !n.In[1].DType().IsFloat() {
		return nil
	}
	perm, _ := rewrite.Permutation(inner)
	last := len(perm) - 1
	if last < 1 || perm[last] != last-1 || perm[last-1] != last || !slices.IsSorted(perm[:last-1]) {
		return nil
	}
	attrs := maps.Clone(n.Attrs)
	attrs["adj_y"] = !n.Bool("adj_y")
	return r.Emit(n.Op, attrs, n.In[0], inner.In[0])
}

func dropNeutral(_ *rewriter, n *node) []edge {
	neutral := 1.0
	if n.Is("Add", "AddV2") {
		neutral = math.Copysign(0, -1) // adding +0 turns -0 into +0
	} else if n.Op == "Sub" {
		neutral = 0
	}
	a, b := n.In[0], n.In[1]
	switch {
	case rewrite.IsAll(b, neutral, a):
		return []edge{a}
	case n.Is("Add", "AddV2", "Mul") && rewrite.IsAll(a, neutral, b):
		return []edge{b}
	}
	return nil
}

// cheapenByConstant turns a division by a power of two into a product, and small powers into products.
func cheapenByConstant(r *rewriter, n *node) []edge {
	x := n.In[0]
	v, ok := rewrite.NumberOf(n.In[1])
	if !ok || x.DType() != dense.Float32 || !rewrite.SpreadsOver(n.In[1].Shape(), x.Shape()) {
		return nil
	}
	fraction, exponent := math.Frexp(v)
	switch {
	case n.Op == "Pow" && v == 2:
		return []edge{r.Op("Square", x)}
	case n.Op == "Pow" && v == 3:
		return []edge{r.Op("Mul", r.Op("Square", x), x)}
	case n.Op == "RealDiv" && math.Abs(fraction) == 0.5 && exponent > -100 && exponent < 100:
		// Only a power of two has an exact reciprocal; with others, Floor(x/c) could change.
		return []edge{r.Op("Mul", x, r.Constant(dense.Scalar(float32(1/v))))}
	}
	return nil
}

// absorbNegation turns a + -b into a - b, and a - -b into a + b.
func absorbNegation(r *rewriter, n *node) []edge {
	if !n.OutTypes[0].IsFloat() {
		return nil
	}
	if neg := r.Sole(n.In[1], "Neg"); neg != nil && n.Op == "Sub" {
		return []edge{r.Op("AddV2", n.In[0], neg.In[0])}
	} else if neg != nil {
		return []edge{r.Op("Sub", n.In[0], neg.In[0])}
	}
	if neg := r.Sole(n.In[0], "Neg"); neg != nil && n.Op != "Sub" {
		return []edge{r.Op("Sub", n.In[1], neg.In[0])}
	}
	return nil
}

// dropReduction turns a reduction over axes of size one into a view.
func dropReduction(r *rewriter, n *node) []edge {
	in, out := n.In[0].Shape(), n.Out(0).Shape()
	if axes, ok := rewrite.IntsOf(n.In[1]); ok && len(axes) == 0 {
		return []edge{n.In[0]}
	}
	if !rewrite.IsConstant(n.In[1]) || !in.Known() || !out.Known() || dense.Count(in.Dims) != dense.Count(out.Dims) ||
		slices.Contains(in.Dims, 0) {
		return nil
	}
	return []edge{r.Reshape(n.In[0], out.Dims...)}
}

func dropSingleSum(_ *rewriter, n *node) []edge {
	if len(n.In) != 1 {
		return nil
	}
	return []edge{n.In[0]}
}
