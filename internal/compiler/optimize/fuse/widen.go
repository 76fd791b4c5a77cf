package fuse

import (
	"maps"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// minWidened is the size of a constant that costs more to convert in every run than the Casts cost as steps.
const minWidened = 512

var (
	// products are the ops that make a layer of constant weights.
	products = slices.Concat(rewrite.Convolutions, rewrite.BatchedProducts,
		[]string{"MatMul", "Conv3D", "Conv2DBackpropInput"})

	// betweenLayers are the other ops that models are made of.
	betweenLayers = slices.Concat(rewrite.Views, rewrite.Linear, rewrite.Nonlinear, rewrite.BatchNorms, []string{
		"BiasAdd", "AddN", "LeakyRelu", "Elu", "Selu", "Softplus", "Softmax", "Exp", "Pow", "Sqrt", "Rsqrt",
		"SquaredDifference", "Mean", "Sum", "Max", "MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D",
		"Pad", "ConcatV2", "Split", "SplitV", "Tile", "Transpose", "DepthToSpace", "ResizeNearestNeighbor",
		"SpaceToBatchND", "BatchToSpaceND", "ResizeBilinear", "SelectV2",
	})
)

// Widen computes in float32 the half-precision layers that have constant weights, and the ops between them. Each gets
// Casts for its operands and its results. Those of constants fold, and one of ours that narrows cancels against any that
// widens again. A narrowing Cast that the graph itself has rounds, unless it leads from one such layer to another.
func Widen(o *rewrite.Engine) {
	if !o.Has(func(n *node) bool { return hasHalfWeights(n, minWidened) }) {
		return
	}
	w := widener{map[conversion]dense.Tensor{}, map[edge]edge{}, map[*node]bool{}, map[*node]bool{}, map[*node]dense.DType{}}
	o.Graph.Walk(w.findLayerInputs)
	o.Apply(&rewrite.Stage{Name: "widening", Rules: []rewrite.Rule{rewrite.On("widen-halves", w.widen)}})
	o.Apply(&rewrite.Stage{Name: "half activations", Rules: []rewrite.Rule{
		rewrite.On("recognise-half-activation", w.recogniseActivation, "Mul", "RealDiv"),
	}})
}

// hasHalfWeights reports whether n is a product with a half-precision constant of at least so many elements.
func hasHalfWeights(n *node, least int) bool {
	return slices.ContainsFunc(n.In, func(e edge) bool {
		return e.DType().IsHalf() && rewrite.IsConstant(e) && e.Fact().Value.Len() >= least
	}) && n.Is(products...)
}

type widener struct {
	constants  map[conversion]dense.Tensor // the wide form of each, so that all its readers share one
	narrowed   map[edge]edge               // what each narrowing Cast that need not round reads
	afterLayer map[*node]bool              // the nodes that depend on a widened layer
	layerInput map[*node]bool              // the graph's own Casts that narrow a value for a layer
	written    map[*node]dense.DType       // the dtype in which the graph has each widened node
}

type conversion struct {
	data  unsafe.Pointer
	n     int
	dtype dense.DType
}

func isWidenable(n *node) bool { return n.Is(products...) || n.Is(betweenLayers...) }

// findLayerInputs fills layerInput, with such Casts as end a float32 norm or softmax under a mixed-precision policy. It
// leaves out one whose value the graph casts again, since rounding is then the point.
func (w widener) findLayerInputs(g *graph.Graph) {
	feedsLayer, castAgain := map[*node]bool{}, map[*node]bool{}
	for _, n := range slices.Backward(g.Nodes) {
		if n.Op == "Cast" && n.InTypes[0] == dense.Float32 && feedsLayer[n] && !castAgain[n] {
			w.layerInput[n] = true
		}
		feeds := hasHalfWeights(n, 1) || feedsLayer[n] && isWidenable(n)
		casts := n.Op == "Cast" || castAgain[n] && n.Is(rewrite.Views...)
		for _, e := range n.In {
			if e.DType().IsHalf() {
				feedsLayer[e.Node], castAgain[e.Node] = feedsLayer[e.Node] || feeds, castAgain[e.Node] || casts
			}
		}
	}
}

// recogniseActivation matches an activation whose constants are right to the precision in which the graph has it.
func (w widener) recogniseActivation(r *rewriter, n *node) []edge {
	const under = 0.75 // of the step from 1 to the number below it
	switch w.written[n] {
	case dense.Float16:
		return activationWithin(r, n, under*0x1p-11)
	case dense.BFloat16:
		return activationWithin(r, n, under*0x1p-8)
	}
	return nil
}

func (w widener) widen(r *rewriter, n *node) []edge {
	if !hasHalfWeights(n, 1) && !slices.ContainsFunc(n.In, func(e edge) bool { return w.afterLayer[e.Node] }) {
		return nil
	}
	w.afterLayer[n] = true
	if w.layerInput[n] {
		w.narrowed[n.Out(0)] = n.In[0]
		return nil
	}
	if n.Op == "Cast" && n.OutTypes[0] == dense.Float32 && w.narrowed[n.In[0]].Node != nil {
		return []edge{w.narrowed[n.In[0]]}
	}
	if out := w.rectifyFirst(r, n); out != nil {
		return out
	}
	if !slices.ContainsFunc(n.InTypes, dense.DType.IsHalf) || !isWidenable(n) {
		return nil
	}
	attrs, in := maps.Clone(n.Attrs), slices.Clone(n.In)
	for name, value := range attrs {
		if dtype, ok := value.(dense.DType); ok && dtype.IsHalf() {
			attrs[name] = dense.Float32
		}
	}
	for i, e := range in {
		if e.DType().IsHalf() {
			in[i] = w.wide(r, e)
		}
	}
	out := slices.Clone(r.Emit(n.Op, attrs, in...))
	for i, e := range out {
		if n.OutTypes[i].IsHalf() {
			out[i] = r.Emit("Cast", op.Attrs{"DstT": n.OutTypes[i]}, e)[0]
			w.narrowed[out[i]], w.written[e.Node] = e, n.OutTypes[i]
		}
		w.afterLayer[e.Node], w.afterLayer[out[i].Node] = true, true
	}
	return out
}

// rectifyFirst moves a ReLU before a narrowing Cast of the graph's own, where a layer can take it in.
func (w widener) rectifyFirst(r *rewriter, n *node) []edge {
	if !n.Is("Relu", "Relu6") || !n.OutTypes[0].IsHalf() || w.narrowed[n.In[0]].Node != nil {
		return nil
	}
	cast := r.Sole(n.In[0], "Cast")
	if cast == nil || cast.InTypes[0] != dense.Float32 {
		return nil
	}
	out := r.Again(cast, r.Op(n.Op, cast.In[0]))
	w.afterLayer[out[0].Node] = true
	return out
}

// wide returns the half-precision e as float32.
func (w widener) wide(r *rewriter, e edge) edge {
	if wide, ok := w.narrowed[e]; ok {
		return wide
	}
	value, constant := e.Value()
	key := conversion{value.Pointer(), value.Len(), value.DType()}
	if known := w.constants[key]; known.Valid() {
		return r.Constant(known.Reshape(value.Shape()))
	}
	e = r.Emit("Cast", op.Attrs{"DstT": dense.Float32}, e)[0]
	if constant {
		w.constants[key] = e.Fact().Value
	}
	return e
}
