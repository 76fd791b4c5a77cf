package fuse

import (
	"math"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// The rules here give every float32 layer one of a few forms (_Dense, _Conv, _DepthwiseConv, products and sums), so
// that the later stages need to know only those.

func channelsLast(n *node) bool { return n.Str("data_format") == "" || n.Str("data_format") == "NHWC" }

func convToLayer(r *rewriter, n *node) []edge {
	if !rewrite.IsFloat32(n) || !channelsLast(n) {
		return nil
	}
	name := "_Conv"
	if n.Op == "DepthwiseConv2dNative" {
		name = "_DepthwiseConv"
	}
	x, attrs := n.In[0], n.Only("strides", "padding", "explicit_paddings", "dilations")
	if pad, amounts := spatialPad(r, x); pad != nil && n.Str("padding") == "VALID" && mayTakePadding(n) {
		x, attrs["padding"], attrs["explicit_paddings"] = pad.In[0], "EXPLICIT", amounts
	}
	w, channels := n.In[1], rewrite.LastDim(x)
	if dims := w.Shape().Dims; name == "_Conv" && rewrite.IsConstant(w) && channels > 1 && dims[2] == 1 && dims[3] == channels {
		name, w = "_DepthwiseConv", r.Reshape(w, dims[0], dims[1], channels, 1) // a group for each channel
	}
	return r.Emit(name, attrs, x, w)
}

// transposedToLayer writes a transposed convolution whose windows do not overlap as a pointwise one, whose channels are
// then spread over each window.
func transposedToLayer(r *rewriter, n *node) []edge {
	w, x, y := n.In[1], n.In[2], n.Out(0).Shape()
	if !rewrite.IsFloat32(n) || !channelsLast(n) || !rewrite.IsConstant(n.In[0]) || !rewrite.IsConstant(w) ||
		!x.Shape().Known() || !y.Known() || n.Str("padding") == "EXPLICIT" || slices.Max(n.Ints("dilations")) > 1 {
		return nil
	}
	from, filter := x.Shape().Dims, w.Shape().Dims
	side, out, in := filter[0], filter[2], filter[3]
	if side < 2 || filter[1] != side || in*out == 0 || !slices.Equal(n.Ints("strides"), []int{1, side, side, 1}) ||
		!slices.Equal(y.Dims, []int{from[0], side * from[1], side * from[2], out}) {
		return nil
	}
	w = r.Reshape(r.Op("Transpose", r.Reshape(w, side*side*out, in), r.Ints(1, 0)), 1, 1, in, side*side*out)
	blocks := r.Emit("_Conv", op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "VALID"}, x, w)
	return r.Emit("DepthToSpace", op.Attrs{"block_size": side}, blocks...)
}

// mayTakePadding reports whether a convolution treats its own padding as it would zeros in its input. A depthwise one
// may skip it, which shows where a weight is not finite.
func mayTakePadding(n *node) bool {
	w := n.In[1]
	if n.Is("Conv2D", "_Conv") && w.Shape().Rank() == 4 && w.Shape().Dims[2] > 1 {
		return true
	}
	return rewrite.IsConstant(w) && magnitude(w) <= math.MaxFloat32
}

// spatialPad returns the node that pads the height and width of e with zeros, and its eight amounts.
func spatialPad(r *rewriter, e edge) (*node, []int) {
	pad := r.Producer(e, "Pad")
	if pad == nil {
		return nil, nil
	}
	p, _ := rewrite.IntsOf(pad.In[1])
	if len(p) != 8 || slices.Min(p) < 0 || p[0]+p[1]+p[6]+p[7] != 0 || pad.In[0].Shape().Rank() != 4 {
		return nil, nil
	}
	return pad, p
}

// padIntoMaxPool spares a pooling the padded copy of its input.
func padIntoMaxPool(r *rewriter, n *node) []edge {
	pad, amounts := spatialPad(r, n.In[0])
	if pad == nil || !rewrite.IsFloat32(n) || !channelsLast(n) || n.Str("padding") != "VALID" {
		return nil
	}
	window := n.Ints("ksize")
	if max(amounts[2], amounts[3]) >= window[1] || max(amounts[4], amounts[5]) >= window[2] {
		return r.Decline("some windows would hold only padding")
	}
	if image := pad.In[0].Shape().Dims; image[1] <= 0 || image[2] <= 0 || window[0]*window[3] != 1 {
		return nil
	}
	attrs := n.Only("ksize", "strides")
	attrs["padding"], attrs["explicit_paddings"] = "EXPLICIT", amounts
	return r.Emit("_ZeroPaddedMaxPool", attrs, pad.In[0])
}

func productToLayer(r *rewriter, n *node) []edge {
	x, w := n.In[0], n.In[1]
	if !rewrite.IsFloat32(n) || n.Bool("transpose_a") || n.Bool("adj_x") || x.DType() != dense.Float32 ||
		w.DType() != dense.Float32 || w.Shape().Rank() != 2 || x.Shape().Rank() < 2 {
		return nil
	}
	return r.Emit("_Dense", op.Attrs{"transpose_b": n.Bool("transpose_b") || n.Bool("adj_y")}, x, w)
}

// einsumToLayer recognises an Einsum that contracts the last axes of x with the first axes of constant weights.
func einsumToLayer(r *rewriter, n *node) []edge {
	if len(n.In) != 2 || !rewrite.IsFloat32(n) || !rewrite.IsConstant(n.In[1]) {
		return nil
	}
	operands, result, _ := strings.Cut(n.Str("equation"), "->")
	left, right, _ := strings.Cut(operands, ",")
	x, w := n.In[0].Shape(), n.In[1].Shape().Dims
	shared := 0
	for shared < len(right) && strings.Contains(left, right[shared:shared+1]) {
		shared++
	}
	free, isSuffix := strings.CutSuffix(left, right[:shared])
	labels := []byte(strings.ReplaceAll(free+right, "...", ""))
	slices.Sort(labels)
	if !isSuffix || shared == 0 || len(right) != len(w) || strings.Contains(right, ".") || result != free+right[shared:] ||
		len(slices.Compact(slices.Clone(labels))) != len(labels) || x.Rank() < shared {
		return r.Decline("%s is not a product of the last axes with the first", n.Str("equation"))
	}
	lead := x.Dims[:x.Rank()-shared]
	if !slices.Equal(x.Dims[len(lead):], w[:shared]) || slices.Contains(w, 0) {
		return nil
	}
	k := dense.Count(w[:shared])
	y := r.Op("_Dense", reshapeTail(r, n.In[0], n.In[0], len(lead), k), r.Reshape(n.In[1], k, dense.Count(w[shared:])))
	return []edge{reshapeTail(r, y, n.In[0], len(lead), w[shared:]...)}
}

// reshapeTail keeps the first few axes of e, whatever their sizes, and gives the rest a new shape. It takes those sizes
// from like, so that e gains no user that would stand in the way of a fusion.
func reshapeTail(r *rewriter, e, like edge, kept int, tail ...int) edge {
	dims := e.Shape().Dims
	switch {
	case slices.Equal(dims[kept:], tail):
		return e
	case !slices.Contains(dims[:kept], op.Unknown):
		return r.Reshape(e, slices.Concat(dims[:kept], tail)...)
	}
	shape := r.Emit("Shape", op.Attrs{"out_type": dense.Int64}, like)[0]
	lead := r.Op("Slice", shape, r.Ints(0), r.Ints(kept))
	return r.Op("Reshape", e, r.Op("ConcatV2", lead, r.Ints(tail...), r.Constant(dense.Scalar(int32(0)))))
}

// biasToSum writes BiasAdd as the plain sum that it is, once its checks are known to pass.
func biasToSum(r *rewriter, n *node) []edge {
	bias := n.In[1].Shape()
	if !rewrite.IsFloat32(n) || !channelsLast(n) || !bias.Known() || bias.Rank() != 1 ||
		rewrite.LastDim(n.In[0]) != bias.Dims[0] {
		return nil
	}
	return []edge{r.Op("AddV2", n.In[0], n.In[1])}
}

// batchNormToAffine writes inference with constant statistics as the op's own three steps, which a layer or a chain
// can take in.
func batchNormToAffine(r *rewriter, n *node) []edge {
	if !rewrite.IsFloat32(n) || n.Bool("is_training") || !channelsLast(n) || !r.OnlyFirstOutput(n) {
		return nil
	}
	for _, e := range n.In[1:] {
		if !rewrite.IsConstant(e) || !e.Shape().Equal(op.Dims(rewrite.LastDim(n.In[0]))) {
			return r.Decline("its statistics are not constant")
		}
	}
	scale, offset, mean, variance := n.In[1], n.In[2], n.In[3], n.In[4]
	scale = r.Op("Mul", scale, r.Op("Rsqrt", r.Op("AddV2", variance, r.Constant(dense.Scalar(n.Float("epsilon"))))))
	return rewrite.FirstOutput(n, r.Op("AddV2", r.Op("Mul", r.Op("Sub", n.In[0], mean), scale), offset))
}
