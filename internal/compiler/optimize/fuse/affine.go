package fuse

import (
	"maps"
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/kernels/weights"
)

// A layer takes in the sums and products with constants that follow it, such as a batch norm. Its sums start from
// the bias, so all of that changes the rounding. It is done only where the constants show that the change is lost in the
// rounding of the layer's own sums. Otherwise the ops stay as they are, and join a chain.

const (
	// maxShift bounds a bias. A result may move by a unit in the last place of the bias,
	// which is then under 2e-5 for the activations of order one that follow a norm.
	maxShift = 256
	// A constant that is this many times smaller than what it would be added to is an epsilon, and stays apart.
	epsilonRatio = 1024
	// maxScale bounds a factor on weights, and maxWeight the weights that take one, so that they do not overflow.
	maxScale  = 1 << 16
	maxWeight = 1 << 32
)

// A convolution with large weights and this many input channels scales its sums instead, which saves a copy of the
// weights and adds at most one multiplication in 64.
const deepFilter = 64

func fuseBias(r *rewriter, n *node) []edge {
	return operands(n, func(y, b edge) []edge {
		add := func(l *layer) []edge {
			if l == nil || !addBias(r, l, n.Op, y, b) {
				return nil
			}
			return emitLayer(r, l)
		}
		if scaling := r.Sole(y, "Mul", "RealDiv"); scaling != nil && rewrite.IsConstant(b) {
			return operands(scaling, func(y, factor edge) []edge { return add(scaledLayer(r, scaling.Op, y, factor, true)) })
		}
		return add(layerAt(r, y))
	})
}

// addBias adds b to the bias of l, whose result is y, or subtracts it if the op is Sub. It reports whether it did.
func addBias(r *rewriter, l *layer, opName string, y, b edge) bool {
	if !rewrite.IsConstant(b) &&
		(opName == "Sub" || l.bias.Node != nil || (b.Shape().Rank() > 1 && b.Shape().Equal(y.Shape()))) {
		return false // the last is a residual, even if there is only one row
	}
	b, ok := perChannel(r, l, y, b)
	if !ok || (l.bias.Node != nil && !rewrite.IsConstant(l.bias)) {
		return false
	}
	if reason := l.reordersBadly(b); reason != "" {
		r.Decline("%s", reason)
		return false
	}
	if opName == "Sub" {
		b = r.Op("Neg", b)
	}
	if l.bias.Node != nil {
		b = r.Op("AddV2", l.bias, b)
	}
	l.bias = b
	return true
}

// reordersBadly says why b may not be added before the sums of l, its residual and its present bias, or returns "".
func (l *layer) reordersBadly(b edge) string {
	added, present := magnitude(b), magnitude(l.bias)
	if l.residual.Node != nil || isUniform(b) {
		present = max(present, 1)
	}
	switch {
	case added == 0 && rewrite.IsConstant(b):
		return ""
	case !(max(added, present) <= maxShift):
		return "a large constant would round away the other terms"
	case rewrite.IsConstant(b) && added*epsilonRatio < present:
		return "an epsilon would be rounded away"
	case magnitude(l.bias) != 0 && !isWeights(l.w), l.sumsExactly():
		return "the sums may be exact, and the order of their terms would show"
	}
	return ""
}

// isUniform reports whether b is one number for all channels, which nobody trained.
func isUniform(b edge) bool {
	if !rewrite.IsConstant(b) {
		return false
	}
	values := dense.Data[float32](b.Fact().Value)
	return vec.Min(values) == vec.Max(values)
}

// magnitude returns the greatest size of an element of a float32 constant, which may be NaN, and 0 for any other edge.
func magnitude(e edge) (size float64) {
	if e.Node != nil && isWeights(e) {
		weights.Inspect(weightsOf(e), func(w []float32) { size = float64(max(0, vec.Max(w), -vec.Min(w))) })
	}
	return size
}

// sumsExactly reports whether l has constant weights of which countsExactly holds.
func (l *layer) sumsExactly() (exact bool) {
	if isWeights(l.w) && !l.isNorm() {
		channels := rewrite.LastDim(l.n.Out(0))
		weights.Inspect(weightsOf(l.w), func(w []float32) { exact = countsExactly(w, channels, l.n.Bool("transpose_b")) })
	}
	return exact
}

// countsExactly reports whether some channel has only whole weights or short binary fractions, and not only zeros. Such
// a filter counts, picks or takes differences, and its user may rely on every bit.
func countsExactly(w []float32, channels int, transposed bool) bool {
	terms, termStride, channelStride := len(w)/channels, channels, 1
	if transposed {
		termStride, channelStride = 1, terms
	}
	unused := uint32(1<<16 - 1) // the bits that are zero in a short fraction
	if trainedAsBFloat16(w) {
		unused = 1<<20 - 1
	}
	for c := range channels {
		short, zeros := true, true
		for i := 0; short && i < terms; i++ {
			v := w[c*channelStride+i*termStride]
			short, zeros = math.Float32bits(v)&unused == 0 || float64(v) == math.Trunc(float64(v)), zeros && v == 0
		}
		if short && !zeros {
			return true
		}
	}
	return false
}

// trainedAsBFloat16 reports whether weights are short only for having been rounded to bfloat16: they use its last digit
// as often as chance has it, and are too different in size to share a unit.
func trainedAsBFloat16(w []float32) bool {
	odd, least, most := 0, float32(math.MaxFloat32), float32(0)
	for _, v := range w {
		bits := math.Float32bits(v)
		if uint16(bits) != 0 {
			return false
		}
		if size := max(v, -v); bits&(1<<16) != 0 {
			odd, least, most = odd+1, min(least, size), max(most, size)
		}
	}
	return 3*odd > len(w) && 32*least < most
}

// fuseScale multiplies constant weights by a factor that would be applied to their results.
func fuseScale(r *rewriter, n *node) []edge {
	return operands(n, func(y, factor edge) []edge {
		if l := scaledLayer(r, n.Op, y, factor, false); l != nil {
			return emitLayer(r, l)
		}
		return nil
	})
}

// scaledLayer returns the layer that computes the Mul or RealDiv of y and factor, or nil. Unless a bias follows, the
// sign of a zero and a tiny result would show, so the factor must then be positive and not small.
func scaledLayer(r *rewriter, opName string, y, factor edge, biasFollows bool) *layer {
	if !rewrite.IsConstant(factor) || !r.Folds {
		return nil
	}
	l := layerAt(r, y)
	if l == nil || l.residual.Node != nil {
		return nil
	}
	if !isWeights(l.w) || (l.bias.Node != nil && !rewrite.IsConstant(l.bias)) {
		r.Decline("the weights are not constant")
		return nil
	}
	factor, ok := perChannel(r, l, y, factor)
	if !ok || !rewrite.IsConstant(factor) {
		return nil
	}
	if reason := l.scalesBadly(opName, dense.Data[float32](factor.Fact().Value), biasFollows); reason != "" {
		r.Decline("%s", reason)
		return nil
	}
	channels := rewrite.LastDim(factor)
	switch w := l.w.Shape().Dims; {
	case l.n.Op == "_Conv" && opName == "Mul" && w[2] >= deepFilter && channels >= 8 && dense.Count(w) >= weights.Large:
		scale := factor
		if earlier := l.epilogue.Scale; earlier != nil {
			scale = r.Op("Mul", scale, r.Constant(dense.Of(earlier)))
		}
		l.epilogue.Scale = slices.Clone(dense.Data[float32](scale.Fact().Value))
	case l.n.Bool("transpose_b"):
		l.w = r.Op(opName, l.w, r.Reshape(factor, channels, 1))
	default:
		l.w = r.Reshape(r.Op(opName, r.Reshape(l.w, -1, channels), factor), w...)
	}
	if l.bias.Node != nil {
		l.bias = r.Op(opName, l.bias, factor)
	}
	return l
}

// scalesBadly says why the weights and the bias of l may not be scaled in place of its result, or returns "".
func (l *layer) scalesBadly(opName string, factors []float32, biasFollows bool) string {
	exact, shift := true, 0.0
	for c, f := range factors {
		scale := float64(f)
		if opName == "RealDiv" {
			scale = 1 / scale
		}
		if !(math.Abs(scale) <= maxScale) || (!biasFollows && scale < 1./maxScale) {
			return "the factor is negative, vast or tiny"
		}
		if l.bias.Node != nil {
			shift = max(shift, math.Abs(scale*l.bias.Fact().Value.Float(c)))
		}
		fraction, _ := math.Frexp(scale)
		exact = exact && math.Abs(fraction) == 0.5
	}
	switch weight := magnitude(l.w); {
	case !(weight <= maxWeight) || (!biasFollows && weight < 1./maxWeight):
		return "the weights are vast or tiny"
	case exact:
		return ""
	case !(shift <= maxShift):
		return "a large mean must be subtracted before the result is scaled"
	case l.sumsExactly():
		return "the sums may be exact, and scaled weights would not be"
	}
	return ""
}

// gateWeights applies the gate of a squeeze-and-excite block, one number for each channel of a single image, to the
// weights of the next convolution rather than to the image, where those are much the smaller.
func gateWeights(r *rewriter, n *node) []edge {
	gated, w := r.Sole(n.In[0], "Mul"), n.In[1].Shape()
	if gated == nil || !w.Known() || !n.In[0].Shape().Known() || w.Dims[0]*w.Dims[1] != 1 || n.Str("padding") == "EXPLICIT" {
		return nil
	}
	return operands(gated, func(x, gate edge) []edge {
		channels := rewrite.LastDim(x)
		if !x.Shape().Equal(n.In[0].Shape()) || !rewrite.SpreadsOver(gate.Shape(), x.Shape()) ||
			rewrite.LastDim(gate) != channels || dense.Count(gate.Shape().Dims) != channels || w.Dims[2] != channels {
			return nil
		}
		if 6*dense.Count(w.Dims) > dense.Count(x.Shape().Dims) {
			return r.Decline("the weights are not much smaller than the image")
		}
		if !float32Rounding.equal(max(1, bound(gate)), 1) {
			return r.Decline("the gate may be above 1, and the gated image overflow")
		}
		weights, attrs := n.In[1], maps.Clone(n.Attrs)
		if e := fused.EpilogueOf(n.Node); e.Scale != nil {
			weights, e.Scale = r.Op("Mul", weights, r.Constant(dense.Of(e.Scale))), nil
			attrs["epilogue"] = e
		}
		return r.Emit(n.Op, attrs, append([]edge{x, r.Op("Mul", weights, r.Reshape(gate, channels, 1))}, n.In[2:]...)...)
	})
}

// bound returns a size that no element of e exceeds.
func bound(e edge) float64 {
	n, a := e.Node, activationOf(e.Node)
	if n.Is(rewrite.Layers...) {
		a = fused.EpilogueOf(n.Node).Activation
	}
	switch {
	case rewrite.IsConstant(e):
		return magnitude(e)
	case n.Is(rewrite.Views...):
		return bound(n.In[0])
	case n.Op == "Mul" && slices.ContainsFunc(n.In, rewrite.IsConstant):
		return bound(n.In[0]) * bound(n.In[1])
	case n.Op == "RealDiv":
		if divisor, ok := rewrite.NumberOf(n.In[1]); ok {
			return bound(n.In[0]) / math.Abs(divisor)
		}
	case a.Kind == vec.KindSigmoid || a.Kind == vec.KindTanh:
		return 1
	case a.Kind == vec.KindClamp:
		return float64(max(-a.Alpha, a.Beta))
	}
	return math.Inf(1)
}
