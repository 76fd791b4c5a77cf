package fuse

import (
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
)

// TensorFlow writes a convolution of a sequence as one of an image with a single row, and a dilated convolution as a
// plain one between SpaceToBatchND and BatchToSpaceND. The rules here leave a layer that pads and dilates for itself.

// sequenceOf returns the sequence that e views as an image of one row.
func sequenceOf(r *rewriter, e edge) (edge, bool) {
	view := r.Producer(e, "ExpandDims", "Reshape")
	if view == nil || view.In[0].Shape().Rank() != 3 {
		return e, false
	}
	if view.Op == "ExpandDims" {
		axis, _ := rewrite.NumberOf(view.In[1])
		return view.In[0], axis == 1 || axis == -3
	}
	return view.In[0], e.Shape().Known() && isOneRow(e, view.In[0])
}

// isOneRow reports whether an image has the shape of a sequence, with a height of one.
func isOneRow(image, sequence edge) bool {
	dims := sequence.Shape().Dims
	return len(dims) == 3 && slices.Equal(image.Shape().Dims, []int{dims[0], 1, dims[1], dims[2]})
}

func asImage(r *rewriter, sequence edge) edge {
	return r.Op("ExpandDims", sequence, r.Constant(dense.Scalar(int32(1))))
}

// padImage emits the padding of an image's height and width by four amounts.
func padImage(r *rewriter, image edge, amounts []int) edge {
	return r.Op("Pad", image, r.Constant(dense.OfInts(dense.Int64, slices.Concat([]int{0, 0}, amounts, []int{0, 0})).Reshape([]int{4, 2})))
}

// padAfterView pads a sequence once it is an image, where a convolution or a pooling can take the padding in.
func padAfterView(r *rewriter, n *node) []edge {
	padded, ok := sequenceOf(r, n.Out(0))
	pad := r.Producer(padded, "Pad")
	if !ok || pad == nil || !rewrite.IsFloat32(n) {
		return nil
	}
	p, _ := rewrite.IntsOf(pad.In[1])
	if len(p) != 6 || slices.Min(p) < 0 || p[0]+p[1]+p[4]+p[5] != 0 || pad.In[0].Shape().Rank() != 3 {
		return nil
	}
	return []edge{padImage(r, asImage(r, pad.In[0]), []int{0, 0, p[2], p[3]})}
}

// recogniseDilation matches the BatchToSpaceND that ends a dilated convolution of an image or of a sequence.
func recogniseDilation(r *rewriter, n *node) []edge {
	y := n.In[0]
	view := r.Sole(y, "Squeeze", "Reshape")
	if view != nil {
		y = view.In[0]
	}
	conv := r.Sole(y, "_Conv", "_DepthwiseConv")
	if conv == nil || !y.Shape().Known() || !n.Out(0).Shape().Known() {
		return nil
	}
	x, ok := conv.In[0], true
	if view != nil {
		x, ok = sequenceOf(r, x)
		ok = ok && isOneRow(y, n.In[0]) && conv.In[1].Shape().Known() && conv.In[1].Shape().Dims[0] == 1
	}
	spread := r.Producer(x, "SpaceToBatchND")
	if !ok || spread == nil || !spread.In[0].Shape().Known() {
		return nil
	}
	x = spread.In[0]
	block, _ := rewrite.IntsOf(spread.In[1])
	again, _ := rewrite.IntsOf(n.In[1])
	amounts, _ := rewrite.IntsOf(spread.In[2])
	crops, _ := rewrite.IntsOf(n.In[2])
	plain := conv.Str("padding") == "VALID" && slices.Max(conv.Ints("strides")) == 1 && slices.Max(conv.Ints("dilations")) == 1
	if !plain || fused.EpilogueOf(conv.Node).Residual || len(block) != x.Shape().Rank()-2 || !slices.Equal(block, again) ||
		len(amounts) != 2*len(block) || len(crops) != len(amounts) ||
		slices.Contains(x.Shape().Dims, 0) || slices.Contains(n.Out(0).Shape().Dims, 0) {
		return r.Decline("the convolution has strides or padding of its own, or the blocks differ")
	}
	for i, crop := range crops {
		if amounts[i] -= crop; amounts[i] < 0 {
			return r.Decline("more is cropped than was padded")
		}
	}
	if view != nil {
		block, amounts = append([]int{1}, block...), append([]int{0, 0}, amounts...)
		x = asImage(r, x)
		if padded := padAfterView(r, x.Node); padded != nil {
			x = padded[0]
		}
	}
	if pad, more := spatialPad(r, x); pad != nil {
		x = pad.In[0]
		for i := range amounts {
			amounts[i] += more[2+i]
		}
	}
	attrs := maps.Clone(conv.Attrs)
	attrs["dilations"] = []int{1, block[0], block[1], 1}
	if mayTakePadding(conv) {
		attrs["padding"], attrs["explicit_paddings"] = "EXPLICIT", slices.Concat([]int{0, 0}, amounts, []int{0, 0})
	} else {
		x = padImage(r, x, amounts)
	}
	y = r.Emit(conv.Op, attrs, append([]edge{x}, conv.In[1:]...)...)[0]
	return []edge{r.Reshape(y, n.Out(0).Shape().Dims...)}
}
