package fuse

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// Gradients are the rules for backward passes. They run before Layers, and on known shapes.
var Gradients = []rewrite.Rule{
	rewrite.On("sum-into-product", sumIntoProduct, "Sum"),
	rewrite.On("split-sum-of-products", splitSumOfProducts, "AddN"),
	rewrite.On("relu-into-pool-gradient", reluIntoPoolGradient, "ReluGrad"),
	rewrite.On("fuse-bias-gradient", fuseBiasGradient, "BiasAddGrad"),
	rewrite.On("recognise-moments", recogniseMoments, "Mean"),
	rewrite.On("sums-into-relu-gradient", sumsIntoReluGradient, "Sum"),
	rewrite.On("recognise-norm-gradient", recogniseNormGradient, "AddV2"),
}

// IsGradient reports whether n is an op that nearly every backward pass has some of, and few other graphs.
func IsGradient(n *node) bool {
	return n.Op == "AddN" || strings.Contains(n.Op, "Grad") || n.Bool("adj_x") || n.Bool("transpose_a")
}

// sumIntoProduct makes one product of the gradient of weights that a batch of products shares.
func sumIntoProduct(r *rewriter, n *node) []edge {
	product := r.Sole(n.In[0], "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
	if product == nil || !rewrite.IsFloat32(n) || !product.Bool("adj_x") || product.Bool("adj_y") ||
		!r.Infallible(product) || product.InTypes[0] != dense.Float32 || product.InTypes[1] != dense.Float32 {
		return nil
	}
	a, b := product.In[0].Shape().Dims, product.In[1].Shape().Dims
	last := len(a) - 1
	if len(b) != len(a) || !slices.Equal(a[:last], b[:last]) || !sumsLeading(n, last-1) {
		return nil
	}
	rows := dense.Count(a[:last])
	x, dy := r.Reshape(product.In[0], rows, a[last]), r.Reshape(product.In[1], rows, b[last])
	return []edge{r.Reshape(r.Emit("MatMul", op.Attrs{"transpose_a": true}, x, dy)[0], n.Out(0).Shape().Dims...)}
}

// sumsLeading reports whether a reduction of a known shape is over its first count axes, but for any of size one.
func sumsLeading(n *node, count int) bool { return reducesRun(n, 0, count) }

// reducesRun reports whether a reduction of a known shape is over the axes [from, to), but for any of size one.
func reducesRun(n *node, from, to int) bool {
	axes, constant := rewrite.IntsOf(n.In[1])
	shape := n.In[0].Shape()
	if !constant || !shape.Known() || !n.Out(0).Shape().Known() {
		return false
	}
	for axis, size := range shape.Dims {
		reduced := slices.Contains(axes, axis) || slices.Contains(axes, axis-shape.Rank())
		if size != 1 && reduced != (from <= axis && axis < to) {
			return false
		}
	}
	return true
}

// splitSumOfProducts writes an AddN as the sums of two that it is, so that layers can take them as residuals.
func splitSumOfProducts(r *rewriter, n *node) []edge {
	isProduct := func(e edge) bool {
		if view := r.Sole(e, rewrite.Views...); view != nil {
			e = view.In[0]
		}
		return r.Sole(e, "_Dense", "MatMul", "BatchMatMulV2") != nil
	}
	if !rewrite.IsFloat32(n) || !slices.ContainsFunc(n.In, isProduct) || !r.Infallible(n) {
		return nil
	}
	sum := n.In[0]
	for _, e := range n.In[1:] {
		sum = r.Op("AddV2", sum, e)
	}
	return []edge{sum}
}

func reluIntoPoolGradient(r *rewriter, n *node) []edge {
	pool := r.Sole(n.In[0], "MaxPoolGrad")
	if pool == nil || pool.In[0] != n.In[1] || !rewrite.IsFloat32(n) || !channelsLast(pool) || !r.Infallible(pool) {
		return nil
	}
	return r.Emit("_ReluMaxPoolGrad", pool.Only("ksize", "strides", "padding", "explicit_paddings"), pool.In...)[:1]
}

// minChainedSum is the number of elements from which a sum over pixels gains from joining the chain that feeds it,
// because they would not stay in the cache.
const minChainedSum = 1 << 18

// fuseBiasGradient takes the sum over pixels from the op that computes them.
func fuseBiasGradient(r *rewriter, n *node) []edge {
	dy := n.In[0]
	switch shape := dy.Shape(); {
	case !rewrite.IsFloat32(n) || !channelsLast(n) || !shape.Known():
	case dy.Node.Op == "_ReluMaxPoolGrad":
		return []edge{dy.Node.Out(1)}
	case fused.Fusable(dy.Node.Node) && dense.Count(shape.Dims) >= minChainedSum:
		axes := make([]int, shape.Rank()-1)
		for i := range axes {
			axes[i] = i
		}
		return []edge{r.Op("Sum", dy, r.Ints(axes...))}
	}
	return nil
}
