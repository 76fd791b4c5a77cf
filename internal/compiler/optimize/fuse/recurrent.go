package fuse

import (
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/loops"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// A cell is one step of a recurrent layer, in the body of a loop. By now the product of the inputs has been hoisted.
type cell struct {
	fused.Recurrence
	layer         *node  // the product of the hidden state
	input         edge   // the step's row of the hoisted product
	before, after []edge // the states
}

// residualOf returns the residual of a layer, or the zero edge.
func residualOf(layer *node) edge {
	if !fused.EpilogueOf(layer.Node).Residual {
		return edge{}
	}
	return layer.In[len(layer.In)-1]
}

// cellOf returns the cell whose new hidden state is e.
func cellOf(r *rewriter, e edge) (c cell, ok bool) {
	if n := r.Producer(e, "_LSTMCell"); n != nil {
		order := op.Get[fused.GateOrder](n.Attrs, "order")
		c.Gates = []int{order.Input, order.Forget, order.Update, order.Output}
		if c.layer = r.Producer(n.In[0], "_Dense"); c.layer == nil || isActivated(c.layer) || e.Index != 1 {
			return c, false
		}
		c.before, c.after = []edge{c.layer.In[0], n.In[1]}, []edge{e, n.Out(0)}
	} else if c.layer = r.Producer(e, "_Dense"); c.layer != nil {
		c.Gates, c.Activation = []int{0}, fused.EpilogueOf(c.layer.Node).Activation
		c.before, c.after = []edge{c.layer.In[0]}, []edge{e}
	} else {
		return matchGRU(r, e)
	}
	c.input = residualOf(c.layer)
	return c, c.input.Node != nil
}

// recurrence is the state of one attempt to read a loop as a _Recurrent.
type recurrence struct {
	*rewriter
	cell
	loop  *node
	body  *graph.Graph
	steps int
	live  edge // the step's row of the mask, if there is one
}

// recogniseRecurrence replaces a counted loop that does nothing but step a cell over a sequence.
func recogniseRecurrence(r *rewriter, loop *node) []edge {
	if loop.Bodies == nil || loop.MustRun() {
		return nil
	}
	m := &recurrence{rewriter: r, loop: loop, body: loop.Bodies[1], steps: loops.Trips(loop)}
	found := slices.ContainsFunc(m.body.Outputs, func(e edge) (ok bool) {
		if m.live = (edge{}); r.Producer(e, "SelectV2") != nil {
			m.live, e = e.Node.In[0], e.Node.In[1]
		}
		m.cell, ok = cellOf(r, e)
		return ok
	})
	if !found {
		return nil
	}
	late := m.peelBias()
	products, mask := m.sequenceOf(m.input), m.sequenceOf(m.live)
	states := m.firstStates()
	plain := func(n *node) bool { return n != nil && !n.Bool("transpose_b") && isWeights(n.In[1]) }
	if m.steps < 1 || products.Node == nil || states == nil || m.layer.In[0] != m.before[0] || !plain(m.layer) ||
		m.live.Node != nil && (mask.Node == nil || !slices.Equal(m.live.Shape().Dims, []int{states[0].Shape().Dims[0], 1})) {
		return r.Decline("the loop does not run a fixed number of plain steps")
	}
	hoisted := r.Producer(products, "_Dense")
	if !plain(hoisted) || isActivated(hoisted) || residualOf(hoisted).Node != nil || products.Shape().Rank() != 3 ||
		late.Node != nil && len(hoisted.In) > 2 || !m.constantBias(hoisted) || !m.constantBias(m.layer) || !rewrite.IsConstant(m.layer.In[1]) {
		return r.Decline("the inputs of the steps do not come from one plain layer")
	}
	roles := m.roles()
	if roles == nil {
		return r.Decline("the loop computes more than the cell, or collects other steps than all or the last")
	}
	m.Last = !slices.Contains(roles, allOutputs)
	x, masks := m.walkBack(hoisted.In[0]), []edge{}
	if mask.Node != nil {
		masks = append(masks, r.Reshape(mask, mask.Shape().Dims[:2]...))
	}
	weights := []edge{x, hoisted.In[1], m.bias(hoisted), r.Constant(m.layer.In[1].Fact().Value), m.bias(m.layer)}
	if late.Node != nil {
		weights[2] = r.Constant(late.Fact().Value)
	}
	attrs := op.Attrs{"N": len(states), "M": len(masks), "recurrence": m.Recurrence}
	return m.results(roles, r.Emit("_Recurrent", attrs, slices.Concat(weights, states, masks)...))
}

// peelBias takes from the cell's input a bias that stayed in the loop when its layer left, and returns it if there is one.
func (m *recurrence) peelBias() (bias edge) {
	commuted(m.rewriter, m.input, func(row, e edge) bool {
		if rewrite.IsConstant(e) && e.Shape().Equal(op.Dims(rewrite.LastDim(row))) && magnitude(e) <= maxShift {
			m.input, bias = row, e
		}
		return bias.Node != nil
	}, "Add", "AddV2")
	return bias
}

func (m *recurrence) constantBias(layer *node) bool {
	return !fused.EpilogueOf(layer.Node).Bias || rewrite.IsConstant(layer.In[2])
}

func (m *recurrence) bias(layer *node) edge {
	if fused.EpilogueOf(layer.Node).Bias {
		return m.Constant(layer.In[2].Fact().Value)
	}
	return m.Constant(dense.New(dense.Float32, rewrite.LastDim(layer.Out(0))))
}

// sequenceOf returns the tensor before the loop of which e is each step's row in turn, or the zero edge.
func (m *recurrence) sequenceOf(e edge) edge {
	if e.Node == nil || m.Producer(e, "GatherV2") == nil {
		return edge{}
	}
	row := e.Node
	i := slices.Index(m.body.Inputs, row.In[0].Node)
	if i < 0 || m.body.Outputs[i] != row.In[0] || !loops.IsCounter(m.loop, m.body, row.In[1]) ||
		!rewrite.IsAll(row.In[2], 0, row.In[2]) || !m.loop.In[i].Shape().Known() || m.loop.In[i].Shape().Dims[0] != m.steps {
		return edge{}
	}
	return m.loop.In[i]
}

// chosen returns what e is in a masked step, if it is value in the others. Without a mask it must be value itself.
func (m *recurrence) chosen(e, value edge) (otherwise edge, ok bool) {
	if m.live.Node == nil {
		return edge{}, e == value
	}
	if n := m.Producer(e, "SelectV2"); n != nil && n.In[0] == m.live && n.In[1] == value && e.Shape().Equal(value.Shape()) {
		return n.In[2], true
	}
	return edge{}, false
}

// firstStates returns the cell's states before the loop, or nil unless the loop hands them from step to step.
func (m *recurrence) firstStates() (first []edge) {
	for s, e := range m.before {
		i := slices.Index(m.body.Inputs, e.Node)
		if i < 0 || !e.Shape().Known() || e.Shape().Rank() != 2 || !e.Shape().Equal(m.after[s].Shape()) ||
			m.input.Shape().Rank() != 2 || m.input.Shape().Dims[0] != e.Shape().Dims[0] {
			return nil
		}
		if otherwise, ok := m.chosen(m.body.Outputs[i], m.after[s]); !ok || m.live.Node != nil && otherwise != e {
			return nil
		}
		first = append(first, m.loop.In[i])
	}
	return first
}

// The roles of a loop's state, beside those of the cell's states, which are their indices.
const (
	counts = -1 - iota
	stays
	allOutputs
	lastOutputs // a sequence of one step
	lastOutput
)

// roles returns the role of each of the loop's states, or nil if one has none. It sets Holds.
func (m *recurrence) roles() []int {
	roles := make([]int, len(m.loop.In))
	var output edge // there may be only one way to fill masked steps
	isOutput := func(e edge) bool {
		otherwise, ok := m.chosen(e, m.after[0])
		if ok && m.live.Node != nil {
			if i := slices.Index(m.body.Inputs, otherwise.Node); i >= 0 && m.body.Outputs[i] == e {
				m.Holds, otherwise = true, m.loop.In[i]
			}
			ok = rewrite.IsAll(otherwise, 0, e) && (output.Node == nil || output == e)
		}
		output = e
		return ok
	}
	for i, e := range m.body.Outputs {
		switch own, n := m.body.Inputs[i].Out(0), e.Node; {
		case slices.Contains(m.before, own):
			roles[i] = slices.Index(m.before, own)
		case loops.IsCounter(m.loop, m.body, own):
			roles[i] = counts
		case e == own:
			roles[i] = stays
		case n.Op != "TensorScatterUpdate" && isOutput(e):
			roles[i] = lastOutput
		case n.Op != "TensorScatterUpdate" || n.In[0] != own || !isOutput(viewed(n.In[2])) ||
			!own.Shape().Known() || !slices.Equal(own.Shape().Dims[1:], m.after[0].Shape().Dims):
			return nil
		case own.Shape().Dims[0] == m.steps && loops.IsCounter(m.loop, m.body, viewed(n.In[1])):
			roles[i] = allOutputs
		case own.Shape().Dims[0] == 1 && rewrite.IsAll(viewed(n.In[1]), 0, n.In[1]):
			roles[i] = lastOutputs
		default:
			return nil
		}
	}
	return roles
}

// results returns the loop's results, given the outputs of the _Recurrent.
func (m *recurrence) results(roles []int, outputs []edge) []edge {
	dims := m.after[0].Shape().Dims
	last := func() edge {
		return m.Op("Slice", outputs[0], m.Ints(outputs[0].Shape().Dims[0]-1, 0, 0), m.Ints(1, dims[0], dims[1]))
	}
	results := slices.Clone(m.loop.In)
	for i, read := range m.ReadOutputs(m.loop) {
		switch role := roles[i]; {
		case !read || role == stays:
		case role == counts:
			results[i] = m.Constant(dense.Scalar(int64(m.steps)).As(m.loop.OutTypes[i]))
		case role == allOutputs:
			results[i] = outputs[0]
		case role == lastOutputs:
			results[i] = last()
		case role == lastOutput:
			results[i] = m.Reshape(last(), dims...)
		default:
			results[i] = outputs[1+role]
		}
	}
	return results
}

// viewed returns what e is a reshaped view of, or e.
func viewed(e edge) edge {
	if e.Node.Op == "Reshape" {
		return e.Node.In[0]
	}
	return e
}

// rewalk returns how the steps lie on one side of a Transpose or a ReverseV2 of a sequence, given the other side.
func rewalk(n *node, w fused.Walk) (fused.Walk, bool) {
	axes, _ := rewrite.IntsOf(n.In[1])
	if n.Op == "Transpose" {
		w.BatchMajor = !w.BatchMajor
		return w, slices.Equal(axes, []int{1, 0, 2})
	}
	w.Reversed = !w.Reversed
	return w, len(axes) == 1 && (axes[0] == w.StepAxis() || axes[0] == w.StepAxis()-3)
}

// walkBack returns the input as it was before it was transposed or reversed, and sets In to match.
func (m *recurrence) walkBack(x edge) edge {
	if n := m.Producer(x, "Transpose", "ReverseV2"); n != nil {
		if w, ok := rewalk(n, m.In); ok {
			m.In = w
			return m.walkBack(n.In[0])
		}
	}
	return x
}

// walkIntoRecurrence has a _Recurrent write its steps where a Transpose or a ReverseV2 would move them.
func walkIntoRecurrence(r *rewriter, n *node) []edge {
	layer := r.Sole(n.In[0], "_Recurrent")
	if layer == nil || n.In[0].Index != 0 || !r.OnlyFirstOutput(layer) {
		return nil
	}
	description, attrs, ok := fused.RecurrenceOf(layer.Node), maps.Clone(layer.Attrs), false
	if description.Out, ok = rewalk(n, description.Out); !ok {
		return nil
	}
	attrs["recurrence"] = description
	return r.Emit("_Recurrent", attrs, layer.In...)[:1]
}
