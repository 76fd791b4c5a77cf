package fuse

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// Keras 3 spells out a batch norm. The rules here recognise each of its passes over the image by itself, and leave the
// arithmetic on the channels' statistics as it is.

// minNormPixels is the least number of pixels for which that pays.
const minNormPixels = 64

func isImage(x edge) bool {
	channels := rewrite.LastDim(x)
	return x.DType() == dense.Float32 && x.Shape().Known() && channels > 0 && dense.Count(x.Shape().Dims) >= minNormPixels*channels
}

// overPixels reports whether n reduces an image over all axes but the last.
func overPixels(n *node) bool { return isImage(n.In[0]) && sumsLeading(n, n.In[0].Shape().Rank()-1) }

// extend makes n another op with the same first output, and gives it more outputs.
func extend(n *node, name string, in ...edge) {
	rewrite.Become(n, name, nil, in...)
	n.Facts = make([]op.Fact, len(n.OutTypes))
	_ = n.Infer() // the rule has checked the shapes
}

// recogniseMoments takes the mean and the variance of each channel in one pass.
func recogniseMoments(r *rewriter, n *node) []edge {
	squares := r.Sole(n.In[0], "SquaredDifference")
	if squares == nil || !overPixels(n) {
		return nil
	}
	x, mean := squares.In[0], r.Producer(squares.In[1], "Mean")
	if mean == nil || mean.In[0] != x || !mean.Bool("keep_dims") || !overPixels(mean) {
		return nil
	}
	extend(mean, "_Moments", x)
	return []edge{r.Reshape(mean.Out(1), n.Out(0).Shape().Dims...)}
}

// sumsIntoReluGradient takes the sums of a ReLU's gradient, and of its products with an image, as that is computed.
func sumsIntoReluGradient(r *rewriter, n *node) []edge {
	if !overPixels(n) {
		return nil
	}
	if m := n.In[0].Node; m.Op == "_ReluGradSums" && n.In[0].Index == 0 {
		return []edge{r.Reshape(m.Out(1), n.Out(0).Shape().Dims...)}
	}
	product := r.Sole(n.In[0], "Mul")
	if product == nil {
		return nil
	}
	return operands(product, func(x, dx edge) []edge {
		gradient := r.Producer(dx, "ReluGrad")
		if gradient == nil || !r.Infallible(gradient) || !x.Shape().Equal(dx.Shape()) || r.Position(x.Node) >= r.Position(gradient) {
			return nil
		}
		extend(gradient, "_ReluGradSums", gradient.In[0], gradient.In[1], x)
		for _, sum := range r.Visited()[r.Position(gradient):] {
			if sum.Op == "Sum" && sum.In[0] == dx && r.Rewritable(sum) && sum.Bool("keep_dims") && overPixels(sum) {
				sum.Become(gradient.Out(1))
			}
		}
		return []edge{r.Reshape(gradient.Out(2), n.Out(0).Shape().Dims...)}
	})
}

// recogniseNormGradient matches dy*gain + shift + (x-center)*scale, where all but dy and x are vectors over the channels.
func recogniseNormGradient(r *rewriter, n *node) []edge {
	if !isImage(n.Out(0)) {
		return nil
	}
	shape, channels := n.Out(0).Shape(), rewrite.LastDim(n.Out(0))
	// apart takes apart an op of an image and a vector.
	apart := func(e edge, name string) (image, vector edge, ok bool) {
		m := r.Sole(e, name)
		for i := 0; m != nil && i < 2 && (i == 0 || name != "Sub"); i++ {
			image, vector = m.In[i], m.In[1-i]
			if image.Shape().Equal(shape) && rewrite.SpreadsOver(vector.Shape(), shape) && rewrite.LastDim(vector) == channels &&
				dense.Count(vector.Shape().Dims) == channels {
				return image, vector, true
			}
		}
		return e, e, false
	}
	return operands(n, func(a, b edge) []edge {
		gained, shift, shifts := apart(a, "AddV2")
		dy, gain, gains := apart(gained, "Mul")
		centered, scale, scales := apart(b, "Mul")
		x, center, centers := apart(centered, "Sub")
		if !shifts || !gains || !scales || !centers {
			return nil
		}
		flat := func(e edge) edge { return r.Reshape(e, channels) }
		return r.Emit("_NormGrad", nil, dy, x, flat(gain), flat(shift), flat(center), flat(scale))
	})
}
