package fuse

import (
	"maps"
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// layer is a fused node taken apart: activation(product(x, w) + bias + residual), perhaps seen through a view.
// _LayerNorm counts as one whose weights are its scales, and which takes neither residual nor activation.
type layer struct {
	n, view              *node
	attrs                op.Attrs
	x, w, bias, residual edge
}

// layerAt returns the layer that computes e and nothing else, if it can still take more.
func layerAt(r *rewriter, e edge) *layer {
	l := &layer{view: r.Sole(e, rewrite.Views...)}
	if l.view != nil {
		e = l.view.In[0]
	}
	if l.n = r.Sole(e, rewrite.Layers...); l.n == nil {
		if r.Producer(e, rewrite.Layers...) != nil && e.Node.Str("activation") == "" {
			r.Decline("the result of %s has other users", e.Node.Name)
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

func emitLayer(r *rewriter, l *layer) []edge {
	in := slices.DeleteFunc([]edge{l.x, l.w, l.bias, l.residual}, func(e edge) bool { return e.Node == nil })
	if !l.isNorm() {
		l.attrs["N"], l.attrs["bias"], l.attrs["residual"] = len(in)-2, l.bias.Node != nil, l.residual.Node != nil
	}
	y := r.Emit(l.n.Op, l.attrs, in...)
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
	if !rewrite.IsFloat32(n) {
		return nil
	}
	l := layerAt(r, n.In[0])
	if l == nil || l.isNorm() {
		return nil
	}
	maps.Copy(l.attrs, activationOf(n))
	return emitLayer(r, l)
}
