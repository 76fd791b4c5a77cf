package optimize

import (
	"maps"
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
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

// A convolution with this many weights and input channels scales its sums instead, which saves a copy of the weights
// and adds at most one multiplication in 64.
const (
	largeWeights = 16 << 10
	deepFilter   = 64
)

func fuseBias(r *rewriter, n *node) []edge {
	return operands(n, func(y, b edge) []edge {
		add := func(l *layer) []edge {
			if l == nil || !r.addBias(l, n.Op, y, b) {
				return nil
			}
			return r.emitLayer(l)
		}
		if scaling := r.sole(y, "Mul", "RealDiv"); scaling != nil && isConstant(b) {
			return operands(scaling, func(y, factor edge) []edge { return add(r.scaledLayer(scaling.Op, y, factor, true)) })
		}
		return add(r.layerAt(y))
	})
}

// addBias adds b to the bias of l, whose result is y, or subtracts it if the op is Sub. It reports whether it did.
func (r *rewriter) addBias(l *layer, opName string, y, b edge) bool {
	if !isConstant(b) && (opName == "Sub" || l.bias.Node != nil || (b.Shape().Rank() > 1 && b.Shape().Equal(y.Shape()))) {
		return false // the last is a residual, even if there is only one row
	}
	b, ok := r.perChannel(l, y, b)
	if !ok || (l.bias.Node != nil && !isConstant(l.bias)) {
		return false
	}
	if reason := l.reordersBadly(b); reason != "" {
		r.decline("%s", reason)
		return false
	}
	if opName == "Sub" {
		b = r.op("Neg", b)
	}
	if l.bias.Node != nil {
		b = r.op("AddV2", l.bias, b)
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
	case added == 0 && isConstant(b):
		return ""
	case !(max(added, present) <= maxShift):
		return "a large constant would round away the other terms"
	case isConstant(b) && added*epsilonRatio < present:
		return "an epsilon would be rounded away"
	case magnitude(l.bias) != 0 && !isWeights(l.w), l.sumsExactly():
		return "the sums may be exact, and the order of their terms would show"
	}
	return ""
}

// isUniform reports whether b is one number for all channels, which nobody trained.
func isUniform(b edge) bool {
	if !isConstant(b) {
		return false
	}
	values := dense.Data[float32](b.Fact().Value)
	return vec.Min(values) == vec.Max(values)
}

// magnitude returns the greatest size of an element of a float32 constant, which may be NaN, and 0 for any other edge.
func magnitude(e edge) float64 {
	if e.Node == nil || !isConstant(e) {
		return 0
	}
	values := dense.Data[float32](e.Fact().Value)
	return float64(max(0, vec.Max(values), -vec.Min(values)))
}

// sumsExactly reports whether l has constant weights of which countsExactly holds.
func (l *layer) sumsExactly() bool {
	w, constant := l.w.Value()
	if !constant || l.isNorm() {
		return l.w.Node.Bool(exactAttr)
	}
	return countsExactly(dense.Data[float32](w), lastDim(l.n.Out(0)), l.n.Bool("transpose_b"))
}

// countsExactly reports whether some channel has only whole weights or short binary fractions, and not only zeros. Such
// a filter counts, picks or takes differences, and its user may rely on every bit.
func countsExactly(w []float32, channels int, transposed bool) bool {
	terms, termStride, channelStride := len(w)/channels, channels, 1
	if transposed {
		termStride, channelStride = 1, terms
	}
	for c := range channels {
		short, zeros := true, true
		for i := 0; short && i < terms; i++ {
			v := w[c*channelStride+i*termStride]
			short, zeros = uint16(math.Float32bits(v)) == 0 || float64(v) == math.Trunc(float64(v)), zeros && v == 0
		}
		if short && !zeros {
			return true
		}
	}
	return false
}

// fuseScale multiplies constant weights by a factor that would be applied to their results.
func fuseScale(r *rewriter, n *node) []edge {
	return operands(n, func(y, factor edge) []edge {
		if l := r.scaledLayer(n.Op, y, factor, false); l != nil {
			return r.emitLayer(l)
		}
		return nil
	})
}

// scaledLayer returns the layer that computes the Mul or RealDiv of y and factor, or nil. Unless a bias follows, the
// sign of a zero and a tiny result would show, so the factor must then be positive and not small.
func (r *rewriter) scaledLayer(opName string, y, factor edge, biasFollows bool) *layer {
	if !isConstant(factor) || r.Disable&Fold != 0 {
		return nil
	}
	l := r.layerAt(y)
	if l == nil || l.residual.Node != nil {
		return nil
	}
	if !isWeights(l.w) || (l.bias.Node != nil && !isConstant(l.bias)) {
		r.decline("the weights are not constant")
		return nil
	}
	factor, ok := r.perChannel(l, y, factor)
	if !ok || !isConstant(factor) {
		return nil
	}
	if reason := l.scalesBadly(opName, dense.Data[float32](factor.Fact().Value), biasFollows); reason != "" {
		r.decline("%s", reason)
		return nil
	}
	channels := lastDim(factor)
	switch w := l.w.Shape().Dims; {
	case l.n.Op == "_Conv" && opName == "Mul" && w[2] >= deepFilter && channels >= 8 && dense.Count(w) >= largeWeights:
		scale := factor
		if earlier := l.n.Tensor("scale"); earlier.Valid() {
			scale = r.op("Mul", scale, r.constant(earlier))
		}
		l.attrs["scale"] = scale.Fact().Value
	case l.n.Bool("transpose_b"):
		l.w = r.op(opName, l.w, r.reshape(factor, channels, 1))
	default:
		l.w = r.reshape(r.op(opName, r.reshape(l.w, -1, channels), factor), w...)
	}
	if l.bias.Node != nil {
		l.bias = r.op(opName, l.bias, factor)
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
	case !(weight <= maxWeight) || (!biasFollows && isConstant(l.w) && weight < 1./maxWeight):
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
	gated, w := r.sole(n.In[0], "Mul"), n.In[1].Shape()
	if gated == nil || !w.Known() || !n.In[0].Shape().Known() || w.Dims[0]*w.Dims[1] != 1 || n.Str("padding") == "EXPLICIT" {
		return nil
	}
	return operands(gated, func(x, gate edge) []edge {
		channels := lastDim(x)
		if !x.Shape().Equal(n.In[0].Shape()) || !spreadsOver(gate.Shape(), x.Shape()) || lastDim(gate) != channels ||
			dense.Count(gate.Shape().Dims) != channels || w.Dims[2] != channels {
			return nil
		}
		if 6*dense.Count(w.Dims) > dense.Count(x.Shape().Dims) {
			return r.decline("the weights are not much smaller than the image")
		}
		if !roundsTo(max(1, bound(gate)), 1) {
			return r.decline("the gate may be above 1, and the gated image overflow")
		}
		weights, attrs := n.In[1], maps.Clone(n.Attrs)
		if scale := n.Tensor("scale"); scale.Valid() {
			weights, attrs["scale"] = r.op("Mul", weights, r.constant(scale)), dense.Tensor{}
		}
		return r.emit(n.Op, attrs, append([]edge{x, r.op("Mul", weights, r.reshape(gate, channels, 1))}, n.In[2:]...)...)
	})
}

// bound returns a size that no element of e exceeds.
func bound(e edge) float64 {
	n, a := e.Node, activationOf(e.Node)
	if a == nil && n.Is(layerOps...) {
		a = n.Attrs
	}
	switch {
	case isConstant(e):
		return magnitude(e)
	case n.Is(views...):
		return bound(n.In[0])
	case n.Op == "Mul" && slices.ContainsFunc(n.In, isConstant):
		return bound(n.In[0]) * bound(n.In[1])
	case n.Op == "RealDiv":
		if divisor, ok := numberOf(n.In[1]); ok {
			return bound(n.In[0]) / math.Abs(divisor)
		}
	case a.Str("activation") == "sigmoid" || a.Str("activation") == "tanh":
		return 1
	case a.Str("activation") == "clamp":
		return float64(max(-a.Float("alpha"), a.Float("beta")))
	}
	return math.Inf(1)
}
