package fuse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
)

// isPointwise reports whether the _Conv n multiplies each pixel by one matrix of constants.
func isPointwise(n *node) bool {
	w := n.In[1].Shape().Dims
	return isWeights(n.In[1]) && readsOnePixel(n) &&
		w[2] == rewrite.LastDim(n.In[0]) && w[3] > 0 && slices.Max(n.Ints("strides")) == 1
}

// isSeparable reports whether the _DepthwiseConv n can be the middle of a _SeparableConv.
func isSeparable(n *node) bool {
	x := n.In[0].Shape()
	return rewrite.IsConstant(n.In[1]) && rewrite.LastDim(n.In[1]) == 1 && x.Ranked &&
		slices.Min(x.Dims[1:]) > 0
}

// emitSeparable emits the _SeparableConv of first and then second, with the window of depthwise.
func emitSeparable(r *rewriter, first, second, depthwise *node) []edge {
	attrs := depthwise.Only("strides", "padding", "explicit_paddings", "dilations")
	attrs["expand"] = first.Op != "_DepthwiseConv"
	in, epilogues := first.In[:1:1], []fused.Epilogue(nil)
	for _, n := range []*node{first, second} {
		operands, own := n.In[1:], fused.EpiloguesOf(n.Node)
		if !own[0].Bias { // its sums begin at zero anyway
			zeros := r.Constant(dense.Of(make([]float32, rewrite.LastDim(n.Out(0)))))
			operands, own[0].Bias = slices.Concat(operands[:1], []edge{zeros}, operands[1:]), true
		}
		in, epilogues = append(in, operands...), append(epilogues, own...)
	}
	attrs["epilogues"] = epilogues
	return r.Emit("_SeparableConv", attrs, in...)
}

// fuseExpansion joins a depthwise layer to the pointwise one before it.
func fuseExpansion(r *rewriter, n *node) []edge {
	before := r.Sole(n.In[0], "_Conv")
	if before == nil || fused.EpilogueOf(before.Node).Residual || !isPointwise(before) || !isSeparable(n) {
		return nil
	}
	return emitSeparable(r, before, n, n)
}

// fuseProjection joins a pointwise layer to the depthwise one before it.
func fuseProjection(r *rewriter, n *node) []edge {
	before := r.Sole(n.In[0], "_DepthwiseConv", "_SeparableConv")
	if before == nil || !isPointwise(n) {
		return nil
	}
	layers := fused.EpiloguesOf(before.Node)
	endsDepthwise := before.Op == "_DepthwiseConv" && isSeparable(before) || before.Bool("expand") && len(layers) == 2
	if !endsDepthwise || layers[len(layers)-1].Residual {
		return nil
	}
	return emitSeparable(r, before, n, before)
}
