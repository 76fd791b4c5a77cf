package optimize

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// A loop may run no times, so only ops that cannot fail once their shapes are known are hoisted out of it.
var infallible = slices.Concat(linearOps, nonlinearOps, views, []string{
	"MatMul", "_Dense", "Transpose", "Split", "Unpack", "Pack", "ConcatV2", "Tile", "Cast", "Exp", "Sqrt", "Rsqrt",
	"LogicalNot", "Fill", "StridedSlice",
})

// hoister moves work from a loop's body to before the loop, and passes the results in as more state.
type hoister struct {
	*rewriter
	loop    *node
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
		rewriter: r, loop: n, body: n.Bodies[1], outside: map[edge]edge{}, inside: map[edge]edge{},
		args: slices.Clone(n.In), facts: slices.Clone(n.Facts),
	}
	for i, in := range h.body.Inputs {
		if invariant(n, i) {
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
	return r.rebuild(n, h.args, h.facts)[:len(n.In)]
}

// before returns e as it is before the loop, if it is the same in every iteration.
func (h *hoister) before(e edge) (edge, bool) {
	if t, ok := e.Value(); ok {
		return h.constant(t), true
	}
	outer, ok := h.outside[e]
	return outer, ok
}

// hoist computes m before the loop, if it is invariant.
func (h *hoister) hoist(m *node) bool {
	varies := func(e edge) bool { return h.outside[e].Node == nil && !isConstant(e) }
	if len(m.OutTypes) == 0 || h.producer(m.Out(0), infallible...) == nil || slices.ContainsFunc(m.In, varies) ||
		(m.Op == "RealDiv" && !m.OutTypes[0].IsFloat()) {
		return false
	}
	if _, final, err := m.InferShapes(m.InFacts()); !final || err != nil {
		return false
	}
	in := make([]edge, len(m.In))
	for i, e := range m.In {
		in[i], _ = h.before(e)
	}
	for i, e := range h.again(m, in...) {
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
	h.args, h.facts = append(h.args, outer), append(h.facts, shapeFact(outer))
	for _, g := range h.loop.Bodies {
		in = g.AddInput(outer.Node.Name, outer.DType(), op.Shape{})
		in.Node.Facts[0] = shapeFact(outer)
		g.Nodes = slices.Insert(g.Nodes[:len(g.Nodes)-1], 0, in.Node)
	}
	h.body.Outputs = append(h.body.Outputs, in)
	return in
}

// batchOverSteps turns a layer that is applied to one item of an input sequence in each iteration, as the input half of
// a recurrent cell is, into one matrix product over the whole sequence. The body then picks items of that.
func (h *hoister) batchOverSteps(m *node) {
	if m.Op != "_Dense" || m.Bool("residual") {
		return
	}
	item := h.producer(m.In[0], "TensorListGetItem")
	if item == nil || h.outside[item.In[0]].Node == nil {
		return
	}
	list := h.producer(h.outside[item.In[0]], "TensorListFromTensor")
	if list == nil || list.In[0].Shape().Rank() < 2 || lastDim(list.In[0]) != lastDim(m.In[0]) || lastDim(m.In[0]) < 0 ||
		list.In[0].DType() != dense.Float32 {
		return
	}
	in := one(list.In[0])
	for _, e := range m.In[1:] {
		outer, ok := h.before(e)
		if !ok || !e.Shape().Known() {
			h.decline("the weights of %s change from step to step", m.Name)
			return
		}
		in = append(in, outer)
	}
	anyShape := dense.Scalar(int32(-1))
	products := h.addState(h.op("TensorListFromTensor", h.again(m, in...)[0], h.constant(anyShape)))
	unknown := graph.NewConst(m.Name, anyShape)
	h.body.Nodes = slices.Insert(h.body.Nodes, 0, unknown)
	pick := op.Must(graph.NewNode(m.Name, item.Op, item.Only("element_dtype"), products, item.In[1], unknown.Out(0)))
	m.Node, m.In = pick.Node, pick.In
}
