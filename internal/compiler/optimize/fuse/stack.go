package fuse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// maxStackWeights stay in the second-level cache while rows pass through them.
const maxStackWeights = 1 << 17

// A stack is dense layers that each take the result of the one before.
type stack struct {
	x               edge
	weights, biases []edge // the zero edge for a layer without a bias
	activations     []vec.Activation
}

// stackOf takes apart a _DenseStack, or a _Dense that can join one.
func stackOf(r *rewriter, n *node) (s stack, ok bool) {
	if n == nil || !n.In[0].Shape().Known() {
		return s, false
	}
	if n.Op == "_DenseStack" {
		layers := n.Int("N")
		return stack{n.In[0], n.In[1 : 1+layers], n.In[1+layers:], op.Get[[]vec.Activation](n.Attrs, "activations")}, true
	}
	e := fused.EpilogueOf(n.Node)
	s = stack{n.In[0], n.In[1:2], make([]edge, 1), []vec.Activation{e.Activation}}
	if e.Bias {
		s.biases[0] = n.In[2]
	}
	fits := !e.Bias || n.In[2].Shape().Equal(op.Dims(rewrite.LastDim(n.Out(0))))
	return s, fits && !e.Residual && !n.Bool("transpose_b") && isWeights(n.In[1]) && r.Infallible(n)
}

// stackLayers joins a small dense layer to those before it.
func stackLayers(r *rewriter, n *node) []edge {
	last, ok := stackOf(r, n)
	if !ok {
		return nil
	}
	first, ok := stackOf(r, r.Sole(last.x, "_Dense", "_DenseStack"))
	weights, size := slices.Concat(first.weights, last.weights), 0
	for _, w := range weights {
		size += dense.Count(w.Shape().Dims)
	}
	if !ok || size > maxStackWeights {
		return nil
	}
	biases := slices.Concat(first.biases, last.biases)
	for i, bias := range biases {
		if bias.Node == nil {
			biases[i] = r.Constant(dense.New(dense.Float32, 0))
		}
	}
	attrs := op.Attrs{"N": len(weights), "activations": slices.Concat(first.activations, last.activations)}
	return r.Emit("_DenseStack", attrs, slices.Concat([]edge{first.x}, weights, biases)...)
}
