package fuse

import (
	"maps"
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// layer is a fused node taken apart: activation(product(x, w) + bias + residual), perhaps seen through a view.
// _LayerNorm counts as one whose weights are its scales, and which takes neither residual nor activation.
type layer struct {
	n, view              *node
	x, w, bias, residual edge
	epilogue             fused.Epilogue // whose flags emitLayer sets
}

// layerAt returns the layer that computes e and nothing else, if it can still take more.
func layerAt(r *rewriter, e edge) *layer {
	l := &layer{view: r.Sole(e, rewrite.Views...)}
	if l.view != nil {
		e = l.view.In[0]
	}
	if l.n = r.Sole(e, rewrite.Layers...); l.n == nil {
		if r.Producer(e, rewrite.Layers...) != nil && !isActivated(e.Node) {
			r.Decline("the result of %s has other users", e.Node.Name)
		}
		return nil
	}
	if isActivated(l.n) || !e.Shape().Ranked {
		return nil
	}
	l.x, l.w, l.epilogue = l.n.In[0], l.n.In[1], fused.EpilogueOf(l.n.Node)
	if l.epilogue.Bias || l.isNorm() {
		l.bias = l.n.In[2]
	}
	if l.epilogue.Residual {
		l.residual = l.n.In[len(l.n.In)-1]
	}
	return l
}

func isActivated(layer *node) bool {
	return fused.EpilogueOf(layer.Node).Activation.Kind != vec.KindNone
}

func (l *layer) isNorm() bool { return l.n.Op == "_LayerNorm" }

func emitLayer(r *rewriter, l *layer) []edge {
	in := slices.DeleteFunc([]edge{l.x, l.w, l.bias, l.residual}, func(e edge) bool { return e.Node == nil })
	attrs := maps.Clone(l.n.Attrs)
	if !l.isNorm() {
		l.epilogue.Bias, l.epilogue.Residual = l.bias.Node != nil, l.residual.Node != nil
		attrs["N"], attrs["epilogue"] = len(in)-2, l.epilogue
	}
	y := r.Emit(l.n.Op, attrs, in...)
	if l.view != nil {
		return r.Again(l.view, append(y, l.view.In[1:]...)...)
	}
	return y
}

// perChannel returns e as one number for each of the layer's channels, if that is how it broadcasts over y, which is
// the layer's output as its user sees it. A view may split the channels over several last axes, as attention heads do.
func perChannel(r *rewriter, l *layer, y, e edge) (edge, bool) {
	channels, small, dims := rewrite.LastDim(l.n.Out(0)), e.Shape(), y.Shape().Dims
	if channels <= 0 || !y.Shape().Ranked || !rewrite.SpreadsOver(small, y.Shape()) {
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
		if !rewrite.IsConstant(e) {
			return e, false
		}
		full := []int{channels}
		if tail != nil {
			full = dims[first:]
		}
		e = r.Op("BroadcastTo", r.Reshape(e, tail...), r.Ints(full...))
	}
	return r.Reshape(e, channels), true
}

// operands calls try with the inputs of a binary op, and again the other way round if the op commutes.
func operands(n *node, try func(a, b edge) []edge) []edge {
	if !rewrite.IsFloat32(n) {
		return nil
	}
	if edges := try(n.In[0], n.In[1]); edges != nil || n.Is("Sub", "RealDiv") {
		return edges
	}
	return try(n.In[1], n.In[0])
}

func fuseResidual(r *rewriter, n *node) []edge {
	// The later operand takes the sum, so that no layer moves further from its inputs than it must.
	y, other := n.In[0], n.In[1]
	if r.Position(y.Node) < r.Position(other.Node) {
		y, other = other, y
	}
	for range 2 {
		if edges := addResidual(r, y, other); edges != nil {
			return edges
		}
		y, other = other, y
	}
	return nil
}

func addResidual(r *rewriter, y, residual edge) []edge {
	l := layerAt(r, y)
	if l == nil || l.isNorm() || l.residual.Node != nil {
		return nil
	}
	own := l.n.Out(0).Shape()
	if !y.Shape().Known() || !own.Known() || !y.Shape().Equal(residual.Shape()) {
		return r.Decline("the shapes %s and %s may broadcast", y.Shape(), residual.Shape())
	}
	l.residual = r.Reshape(residual, own.Dims...)
	return emitLayer(r, l)
}

// activationOf returns the activation that n applies to its first input, or the zero one.
func activationOf(n *node) vec.Activation {
	switch n.Op {
	case "Relu":
		return vec.Activation{Kind: vec.KindClamp, Beta: float32(math.Inf(1))}
	case "Relu6":
		return vec.Activation{Kind: vec.KindClamp, Beta: 6}
	case "LeakyRelu":
		return vec.Activation{Kind: vec.KindLeakyRelu, Alpha: n.Float("alpha")}
	case "Elu":
		return vec.Activation{Kind: vec.KindElu}
	case "Sigmoid":
		return vec.Activation{Kind: vec.KindSigmoid}
	case "Tanh":
		return vec.Activation{Kind: vec.KindTanh}
	}
	return fused.ActivationOf(n.Node)
}

func emitActivation(r *rewriter, a vec.Activation, x edge) []edge {
	return r.Emit("_Activation", op.Attrs{"activation": a}, x)
}

func fuseActivation(r *rewriter, n *node) []edge {
	if !rewrite.IsFloat32(n) {
		return nil
	}
	l := layerAt(r, n.In[0])
	if l == nil || l.isNorm() {
		return nil
	}
	l.epilogue.Activation = activationOf(n)
	return emitLayer(r, l)
}
