package fuse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// isPointwise reports whether the _Conv n multiplies each pixel by one matrix of constants and adds a bias.
func isPointwise(n *node) bool {
	w := n.In[1].Shape().Dims
	return isWeights(n.In[1]) && n.Bool("bias") && slices.Equal(w[:3], []int{1, 1, rewrite.LastDim(n.In[0])}) && w[3] > 0 &&
		n.Str("padding") != "EXPLICIT" && slices.Max(n.Ints("strides")) == 1
}

// isSeparable reports whether the _DepthwiseConv n can be the middle of a _SeparableConv.
func isSeparable(n *node) bool {
	x := n.In[0].Shape()
	return rewrite.IsConstant(n.In[1]) && n.Bool("bias") && rewrite.LastDim(n.In[1]) == 1 && x.Ranked && slices.Min(x.Dims[1:]) > 0
}

// withLayer returns the attributes of a _SeparableConv with n as one more layer.
func withLayer(attrs op.Attrs, n *node) op.Attrs {
	more := attrs.Only("strides", "padding", "explicit_paddings", "dilations", "expand")
	more["activations"] = append(slices.Clip(attrs.Strs("activations")), n.Str("activation"))
	more["alphas"] = append(slices.Clip(attrs.Floats("alphas")), n.Float("alpha"))
	more["betas"] = append(slices.Clip(attrs.Floats("betas")), n.Float("beta"))
	scales, _ := attrs["scales"].([]dense.Tensor)
	more["scales"] = append(slices.Clip(scales), n.Tensor("scale"))
	more["residual"] = n.Bool("residual")
	return more
}

// fuseExpansion joins a depthwise layer to the pointwise one before it.
func fuseExpansion(r *rewriter, n *node) []edge {
	before := r.Sole(n.In[0], "_Conv")
	if before == nil || before.Bool("residual") || !isPointwise(before) || !isSeparable(n) {
		return nil
	}
	attrs := withLayer(withLayer(n.Attrs, before), n)
	attrs["expand"] = true
	return r.Emit("_SeparableConv", attrs, slices.Concat(before.In, n.In[1:])...)
}

// fuseProjection joins a pointwise layer to the depthwise one before it.
func fuseProjection(r *rewriter, n *node) []edge {
	before := r.Sole(n.In[0], "_DepthwiseConv", "_SeparableConv")
	if before == nil || before.Bool("residual") || !isPointwise(n) {
		return nil
	}
	attrs := before.Attrs
	switch {
	case before.Is("_DepthwiseConv") && isSeparable(before):
		attrs = withLayer(attrs, before)
		attrs["expand"] = false
	case !before.Bool("expand") || len(before.Strs("activations")) > 2:
		return nil
	}
	return r.Emit("_SeparableConv", withLayer(attrs, n), slices.Concat(before.In, n.In[1:])...)
}
