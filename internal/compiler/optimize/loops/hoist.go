package loops

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// hoistable lists the ops that are hoisted. Each is linear in the size of its tensors, or a product of matrices.
var hoistable = slices.Concat(rewrite.Linear, rewrite.Nonlinear, rewrite.Views, []string{
	"MatMul", "_Dense", "Transpose", "Split", "Unpack", "Pack", "ConcatV2", "Tile", "Cast", "Exp", "Sqrt", "Rsqrt",
	"LogicalNot", "Fill", "StridedSlice",
})

// maxWidening bounds how much wider than a sequence of unknown size the products on all of its steps may be.
const maxWidening = 32

// hoister moves work from a loop's body to before the loop, and passes the results in as more state.
type hoister struct {
	*rewriter
	loop    *node
	trips   int
	body    *graph.Graph
	outside map[edge]edge // what each invariant edge of the body is before the loop
	inside  map[edge]edge // the new input for each hoisted value that the body reads
	args    []edge
	facts   []op.Fact
}

func hoistFromLoop(r *rewriter, n *node) []edge {
	if n.Bodies == nil || n.Bodies[1].Conditional() != nil {
		return nil
	}
	h := &hoister{
		rewriter: r, loop: n, trips: Trips(n), body: n.Bodies[1], outside: map[edge]edge{}, inside: map[edge]edge{},
		args: slices.Clone(n.In), facts: slices.Clone(n.Facts),
	}
	for i, in := range h.body.Inputs {
		if rewrite.Invariant(n, i) {
			h.outside[in.Out(0)] = n.In[i]
		}
	}
	for _, m := range slices.Clone(h.body.Nodes) {
		if !h.hoist(m) {
			h.batchOverSteps(m)
			h.pass(m.In)
		}
	}
	results := slices.Clone(h.body.Outputs[:len(n.In)]) // passing them may grow the list
	h.pass(results)
	copy(h.body.Outputs, results)
	if len(h.args) == len(n.In) {
		return nil
	}
	h.body.Prune()
	return r.Rebuild(n, h.args, h.facts)[:len(n.In)]
}

// before returns e as it is before the loop, if it is the same in every iteration.
func (h *hoister) before(e edge) (edge, bool) {
	if t, ok := e.Value(); ok {
		return h.Constant(t), true
	}
	outer, ok := h.outside[e]
	return outer, ok
}

// hoist computes m before the loop, if it is invariant. The loop may run no times, so m must be sure to succeed.
func (h *hoister) hoist(m *node) bool {
	varies := func(e edge) bool { return h.outside[e].Node == nil && !rewrite.IsConstant(e) }
	if len(m.In) == 0 || len(m.OutTypes) == 0 || slices.ContainsFunc(m.In, varies) || !m.Is(hoistable...) ||
		!h.Infallible(m) {
		return false
	}
	products := 1
	if m.Is("MatMul", "_Dense") {
		products = slices.Max(m.In[1].Shape().Dims) // at least the length of the sums
	}
	for _, e := range m.Outs() {
		if !e.Shape().Known() || !affordable(dense.Count(e.Shape().Dims), e.DType().Size(), products, h.trips > 0) {
			h.Decline("%s is too large to compute before a loop that may not need it", m.Name)
			return false
		}
	}
	in := make([]edge, len(m.In))
	for i, e := range m.In {
		in[i], _ = h.before(e)
	}
	for i, e := range h.Again(m, in...) {
		h.outside[m.Out(i)] = e
	}
	return true
}

// pass makes the edges that read hoisted nodes read new inputs of the body.
func (h *hoister) pass(edges []edge) {
	for i, e := range edges {
		if outer, ok := h.outside[e]; ok && e.Node.Op != "Placeholder" {
			if h.inside[e].Node == nil {
				h.inside[e] = h.addState(outer)
			}
			edges[i] = h.inside[e]
		}
	}
}

// addState adds an invariant to the loop, and returns it as the body sees it.
func (h *hoister) addState(outer edge) (in edge) {
	h.args, h.facts = append(h.args, outer), append(h.facts, rewrite.ShapeFact(outer))
	for _, g := range h.loop.Bodies {
		in = g.AddInput(outer.Node.Name, outer.DType(), op.Shape{})
		in.Node.Facts[0] = rewrite.ShapeFact(outer)
		g.Nodes = slices.Insert(g.Nodes[:len(g.Nodes)-1], 0, in.Node)
	}
	h.body.Outputs = append(h.body.Outputs, in)
	return in
}

// batchOverSteps turns a layer that is applied to one item of an input sequence in each iteration, as the input half of
// a recurrent cell is, into one matrix product over the whole sequence. The body then picks items of that.
func (h *hoister) batchOverSteps(m *node) {
	if m.Op != "_Dense" || fused.EpilogueOf(m.Node).Residual {
		return
	}
	item := h.Producer(m.In[0], "TensorListGetItem")
	if item == nil || h.outside[item.In[0]].Node == nil {
		return
	}
	list := h.Producer(h.outside[item.In[0]], "TensorListFromTensor")
	if list == nil || list.In[0].Shape().Rank() < 2 || rewrite.LastDim(list.In[0]) != rewrite.LastDim(m.In[0]) ||
		rewrite.LastDim(m.In[0]) < 0 || list.In[0].DType() != dense.Float32 {
		return
	}
	if !h.canBatch(list.In[0].Shape(), rewrite.LastDim(m.Out(0))) {
		h.Decline("the products of %s on all steps are too many to compute before a loop that may not need them", m.Name)
		return
	}
	in := []edge{list.In[0]}
	for _, e := range m.In[1:] {
		outer, ok := h.before(e)
		if !ok || !e.Shape().Known() {
			h.Decline("the weights of %s change from step to step", m.Name)
			return
		}
		in = append(in, outer)
	}
	anyShape := dense.Scalar(int32(-1))
	products := h.addState(h.Op("TensorListFromTensor", h.Again(m, in...)[0], h.Constant(anyShape)))
	unknown := graph.NewConst(m.Name, anyShape)
	h.body.Nodes = slices.Insert(h.body.Nodes, 0, unknown)
	rewrite.Become(m, item.Op, item.Only("element_dtype"), products, item.In[1], unknown.Out(0))
}

// canBatch reports whether a layer of a given width may be applied to a whole sequence before the loop.
func (h *hoister) canBatch(sequence op.Shape, width int) bool {
	steps, rows, depth := sequence.Dims[0], sequence.Dims[:sequence.Rank()-1], sequence.Dims[sequence.Rank()-1]
	switch {
	case width < 0:
		return false
	case !sequence.Known():
		return h.Specialising && width <= maxWidening*depth
	}
	return affordable(dense.Count(append(slices.Clone(rows), width)), dense.Float32.Size(), depth, 2*h.trips >= steps)
}
