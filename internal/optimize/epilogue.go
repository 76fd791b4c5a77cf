package optimize

import (
	"maps"
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// layer is a fused node taken apart: activation(product(x, w) + bias + residual), perhaps seen through a view.
// _LayerNorm counts as one whose weights are its scales, and which takes neither residual nor activation.
type layer struct {
	n, view              *node
	attrs                op.Attrs
	x, w, bias, residual edge
}

var layerOps = []string{"_Dense", "_Conv", "_DepthwiseConv", "_LayerNorm"}

// layerAt returns the layer that computes e and nothing else, if it can still take more.
func (r *rewriter) layerAt(e edge) *layer {
	l := &layer{view: r.sole(e, views...)}
	if l.view != nil {
		e = l.view.In[0]
	}
	if l.n = r.sole(e, layerOps...); l.n == nil {
		if r.producer(e, layerOps...) != nil && e.Node.Str("activation") == "" {
			r.decline("the result of %s has other users", e.Node.Name)
		}
		return nil
	}
	if l.n.Str("activation") != "" || !e.Shape().Ranked {
		return nil
	}
	l.x, l.w, l.attrs = l.n.In[0], l.n.In[1], maps.Clone(l.n.Attrs)
	if l.n.Bool("bias") || l.isNorm() {
		l.bias = l.n.In[2]
	}
	if l.n.Bool("residual") {
		l.residual = l.n.In[len(l.n.In)-1]
	}
	return l
}

func (l *layer) isNorm() bool { return l.n.Op == "_LayerNorm" }

func (r *rewriter) emitLayer(l *layer) []edge {
	in := slices.DeleteFunc([]edge{l.x, l.w, l.bias, l.residual}, func(e edge) bool { return e.Node == nil })
	if !l.isNorm() {
		l.attrs["N"], l.attrs["bias"], l.attrs["residual"] = len(in)-2, l.bias.Node != nil, l.residual.Node != nil
	}
	y := r.emit(l.n.Op, l.attrs, in...)
	if l.view != nil {
		return r.again(l.view, append(y, l.view.In[1:]...)...)
	}
	return y
}

// perChannel returns e as one number for each of the layer's channels, if that is how it broadcasts over y, which is
// the layer's output as its user sees it. A view may split the channels over several last axes, as attention heads do.
func (r *rewriter) perChannel(l *layer, y, e edge) (edge, bool) {
	channels, small, dims := lastDim(l.n.Out(0)), e.Shape(), y.Shape().Dims
	if channels <= 0 || !y.Shape().Ranked || !spreadsOver(small, y.Shape()) {
		return e, false
	}
	first := len(dims)
	for first > 0 && dense.Count(dims[first:]) != channels {
		first--
	}
	tail := small.Dims[max(0, small.Rank()-len(dims[first:])):]
	switch {
	case dense.Count(small.Dims) == 1:
		tail = nil
	case dense.Count(dims[first:]) != channels || dense.Count(tail) != dense.Count(small.Dims):
		return e, false
	}
	if dense.Count(tail) != channels {
		if !isConstant(e) {
			return e, false
		}
		full := []int{channels}
		if tail != nil {
			full = dims[first:]
		}
		e = r.op("BroadcastTo", r.reshape(e, tail...), r.ints(full...))
	}
	return r.reshape(e, channels), true
}

// operands calls try with the inputs of a binary op, and again the other way round if the op commutes.
func operands(n *node, try func(a, b edge) []edge) []edge {
	if !isFloat32(n) {
		return nil
	}
	if edges := try(n.In[0], n.In[1]); edges != nil || n.Is("Sub", "RealDiv") {
		return edges
	}
	return try(n.In[1], n.In[0])
}

func fuseBias(r *rewriter, n *node) []edge {
	return operands(n, func(y, b edge) []edge {
		l := r.layerAt(y)
		if l == nil || (!isConstant(b) && b.Shape().Rank() > 1 && b.Shape().Equal(y.Shape())) {
			return nil // a residual, even if there is only one row
		}
		if !isConstant(b) && (n.Op == "Sub" || l.bias.Node != nil) {
			return nil
		}
		b, ok := r.perChannel(l, y, b)
		if !ok {
			return nil
		}
		if n.Op == "Sub" {
			b = r.op("Neg", b)
		}
		if l.bias.Node != nil {
			b = r.op("AddV2", l.bias, b)
		}
		l.bias = b
		return r.emitLayer(l)
	})
}

// A convolution with this many weights and input channels scales its sums instead, which saves a copy of the weights
// and adds at most one multiplication in 64.
const (
	largeWeights = 16 << 10
	deepFilter   = 64
)

// fuseScale multiplies constant weights by a factor that would be applied to their results, as batch norm's is.
func fuseScale(r *rewriter, n *node) []edge {
	return operands(n, func(y, factor edge) []edge {
		if !isConstant(factor) {
			return nil
		}
		l := r.layerAt(y)
		if l == nil || l.residual.Node != nil {
			return nil
		}
		if !isWeights(l.w) || (l.bias.Node != nil && !isConstant(l.bias)) {
			return r.decline("the weights are not constant")
		}
		factor, ok := r.perChannel(l, y, factor)
		if n.Op == "RealDiv" && ok {
			factor = r.op("Reciprocal", factor)
		}
		if !ok || !isFinite(factor) {
			return nil
		}
		channels := lastDim(factor)
		switch w := l.w.Shape().Dims; {
		case l.n.Op == "_Conv" && w[2] >= deepFilter && channels >= 8 && dense.Count(w) >= largeWeights:
			scale := factor
			if earlier := l.n.Tensor("scale"); earlier.Valid() {
				scale = r.op("Mul", scale, r.constant(earlier))
			}
			if !isConstant(scale) {
				return nil
			}
			l.attrs["scale"] = scale.Fact().Value
		case l.n.Bool("transpose_b"):
			l.w = r.op("Mul", l.w, r.reshape(factor, channels, 1))
		default:
			l.w = r.reshape(r.op("Mul", r.reshape(l.w, -1, channels), factor), l.w.Shape().Dims...)
		}
		if l.bias.Node != nil {
			l.bias = r.op("Mul", l.bias, factor)
		}
		return r.emitLayer(l)
	})
}

func isFinite(e edge) bool {
	t, ok := e.Value()
	return ok && !slices.ContainsFunc(dense.Data[float32](t), func(v float32) bool { return v-v != 0 })
}

func fuseResidual(r *rewriter, n *node) []edge {
	// The later operand takes the sum, so that no layer moves further from its inputs than it must.
	y, other := n.In[0], n.In[1]
	if r.position[y.Node] < r.position[other.Node] {
		y, other = other, y
	}
	for range 2 {
		if edges := r.addResidual(y, other); edges != nil {
			return edges
		}
		y, other = other, y
	}
	return nil
}

func (r *rewriter) addResidual(y, residual edge) []edge {
	l := r.layerAt(y)
	if l == nil || l.isNorm() || l.residual.Node != nil {
		return nil
	}
	own := l.n.Out(0).Shape()
	if !y.Shape().Known() || !own.Known() || !y.Shape().Equal(residual.Shape()) {
		return r.decline("the shapes %s and %s may broadcast", y.Shape(), residual.Shape())
	}
	l.residual = r.reshape(residual, own.Dims...)
	return r.emitLayer(l)
}

// activationOf returns the attributes by which a fused node applies n to its first input, or nil.
func activationOf(n *node) op.Attrs {
	named := func(name string, alpha, beta float32) op.Attrs {
		return op.Attrs{"activation": name, "alpha": alpha, "beta": beta}
	}
	switch n.Op {
	case "Relu":
		return named("clamp", 0, float32(math.Inf(1)))
	case "Relu6":
		return named("clamp", 0, 6)
	case "LeakyRelu":
		return named("leaky_relu", n.Float("alpha"), 0)
	case "Elu":
		return named("elu", 0, 0)
	case "Sigmoid":
		return named("sigmoid", 0, 0)
	case "Tanh":
		return named("tanh", 0, 0)
	case "_Activation":
		return n.Only("activation", "alpha", "beta")
	}
	return nil
}

func fuseActivation(r *rewriter, n *node) []edge {
	if !isFloat32(n) {
		return nil
	}
	l := r.layerAt(n.In[0])
	if l == nil || l.isNorm() {
		return nil
	}
	maps.Copy(l.attrs, activationOf(n))
	return r.emitLayer(l)
}

// gateWeights applies the gate of a squeeze-and-excite block, one number for each channel of a single image, to the
// weights of the next convolution rather than to the image, where those are much the smaller.
func gateWeights(r *rewriter, n *node) []edge {
	product, w := r.sole(n.In[0], "Mul"), n.In[1].Shape()
	if product == nil || !w.Known() || !n.In[0].Shape().Known() {
		return nil
	}
	return operands(product, func(x, gate edge) []edge {
		channels := lastDim(x)
		if !x.Shape().Equal(n.In[0].Shape()) || !spreadsOver(gate.Shape(), x.Shape()) || lastDim(gate) != channels ||
			dense.Count(gate.Shape().Dims) != channels || w.Dims[2] != channels {
			return nil
		}
		if 6*dense.Count(w.Dims) > dense.Count(x.Shape().Dims) {
			return r.decline("the weights are not much smaller than the image")
		}
		weights, attrs := n.In[1], maps.Clone(n.Attrs)
		if scale := n.Tensor("scale"); scale.Valid() {
			weights, attrs["scale"] = r.op("Mul", weights, r.constant(scale)), dense.Tensor{}
		}
		return r.emit(n.Op, attrs, append([]edge{x, r.op("Mul", weights, r.reshape(gate, channels, 1))}, n.In[2:]...)...)
	})
}
