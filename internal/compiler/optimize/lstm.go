package optimize

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// gate returns what e applies an activation to, if that is one of the four equal parts of a matrix's rows.
func (r *rewriter) gate(e edge, activation string) (part edge, ok bool) {
	n := r.sole(e, activation)
	if n == nil || r.producer(n.In[0], "Split") == nil {
		return part, false
	}
	split := n.In[0].Node
	axis, _ := numberOf(split.In[0])
	return n.In[0], len(split.OutTypes) == 4 && split.In[1].Shape().Rank() == 2 && (axis == 1 || axis == -1)
}

// gated takes apart sigmoid(part) * other.
func (r *rewriter) gated(e edge) (part, other edge, ok bool) {
	if n := r.sole(e, "Mul"); n != nil {
		for i := range n.In {
			if part, ok = r.gate(n.In[i], "Sigmoid"); ok {
				return part, n.In[1-i], true
			}
		}
	}
	return part, other, false
}

// recogniseCell matches the new state of an LSTM: sigmoid(forget)*cell + sigmoid(input)*tanh(update).
func recogniseCell(r *rewriter, n *node) []edge {
	return operands(n, func(kept, added edge) []edge {
		forget, cell, hasForget := r.gated(kept)
		input, candidate, hasInput := r.gated(added)
		if !hasForget || !hasInput {
			return nil
		}
		update, ok := r.gate(candidate, "Tanh")
		order := []int{input.Index, forget.Index, update.Index, 0 + 1 + 2 + 3 - input.Index - forget.Index - update.Index}
		if !ok || input.Node != forget.Node || update.Node != forget.Node ||
			!slices.Equal(slices.Sorted(slices.Values(order)), []int{0, 1, 2, 3}) {
			return nil
		}
		if !cell.Shape().Known() || !cell.Shape().Equal(forget.Shape()) {
			return r.decline("the state of shape %s may broadcast", cell.Shape())
		}
		return r.emit("_LSTMCell", op.Attrs{"order": order}, forget.Node.In[1], cell)[:1]
	})
}

// recogniseHidden matches sigmoid(output)*tanh(cell), which the cell's kernel has computed already.
func recogniseHidden(r *rewriter, n *node) []edge {
	return operands(n, func(gate, squashed edge) []edge {
		output, ok := r.gate(gate, "Sigmoid")
		if !ok || r.producer(squashed, "Tanh") == nil {
			return nil
		}
		state := squashed.Node.In[0]
		cell := r.producer(state, "_LSTMCell")
		if cell == nil || state.Index != 0 || cell.In[0] != output.Node.In[1] || cell.Ints("order")[3] != output.Index {
			return nil
		}
		return one(cell.Out(1))
	})
}

// recogniseLSTM replaces a counted loop that does nothing but step an LSTM over a sequence.
func recogniseLSTM(r *rewriter, loop *node) []edge {
	if loop.Bodies == nil || hasEffects(loop) {
		return nil
	}
	body := loop.Bodies[1]
	at := slices.IndexFunc(body.Nodes, func(n *node) bool { return n.Op == "_LSTMCell" })
	if at < 0 {
		return nil
	}
	cell, steps := body.Nodes[at], trips(loop)
	in := r.lstmInputs(loop, cell, steps)
	if in == nil {
		return r.decline("the loop does not run a fixed number of plain steps")
	}
	const hidden, state, counter, input, all, last = 1, 2, 3, 4, 5, 6
	roles := make([]int, len(loop.In))
	for i, e := range body.Outputs {
		switch own, n := body.Inputs[i].Out(0), e.Node; {
		case e == cell.Out(1):
			roles[i] = hidden
		case e == cell.Out(0):
			roles[i] = state
		case isCounter(loop, body, own):
			roles[i] = counter
		case e == own:
			roles[i] = input
		case n.Op != "TensorScatterUpdate" || n.In[0] != own || viewed(n.In[2]) != cell.Out(1) ||
			!own.Shape().Known() || !slices.Equal(own.Shape().Dims[1:], cell.Out(1).Shape().Dims):
			return r.decline("the loop computes more than the cell")
		case own.Shape().Dims[0] == steps && isCounter(loop, body, viewed(n.In[1])):
			roles[i] = all
		case own.Shape().Dims[0] == 1 && isAll(viewed(n.In[1]), 0, n.In[1]):
			roles[i] = last
		default:
			return r.decline("the loop does not collect every step, or only the last")
		}
	}
	lstm := r.emit("_LSTM", cell.Only("order"), in...)
	dims := cell.Out(1).Shape().Dims
	final := r.op("Slice", lstm[0], r.ints(steps-1, 0, 0), r.ints(1, dims[0], dims[1]))
	results := slices.Clone(loop.In)
	for i, role := range roles {
		switch role {
		case hidden:
			results[i] = r.reshape(final, dims...)
		case state:
			results[i] = lstm[1]
		case counter:
			results[i] = r.constant(dense.Scalar(int64(steps)).As(loop.OutTypes[i]))
		case all:
			results[i] = lstm[0]
		case last:
			results[i] = final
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

// lstmInputs returns the inputs of the _LSTM that does what a cell in a loop does, or nil. By now the product of the
// inputs has been hoisted, and the body adds a row of it to the recurrent one.
func (r *rewriter) lstmInputs(loop, cell *node, steps int) []edge {
	body := loop.Bodies[1]
	initial := func(e, next edge) edge { // the first value of a state that is next in the next iteration
		if i := slices.Index(body.Inputs, e.Node); i >= 0 && body.Outputs[i] == next && loop.In[i].Shape().Equal(e.Shape()) {
			return loop.In[i]
		}
		return edge{}
	}
	plain := func(n *node) bool {
		return n != nil && !n.Bool("transpose_b") && n.Str("activation") == "" && isWeights(n.In[1])
	}
	recurrent := r.producer(cell.In[0], "_Dense")
	if steps < 1 || !plain(recurrent) || !recurrent.Bool("residual") {
		return nil
	}
	row := r.producer(recurrent.In[len(recurrent.In)-1], "GatherV2")
	if row == nil || !isCounter(loop, body, row.In[1]) || !isAll(row.In[2], 0, row.In[2]) {
		return nil
	}
	products, hidden, state := initial(row.In[0], row.In[0]), initial(recurrent.In[0], cell.Out(1)), initial(cell.In[1], cell.Out(0))
	if products.Node == nil || hidden.Node == nil || state.Node == nil {
		return nil
	}
	hoisted := r.producer(products, "_Dense")
	if !plain(hoisted) || len(hoisted.In) > 2 || products.Shape().Rank() != 3 || products.Shape().Dims[0] != steps {
		return nil
	}
	bias := dense.New(dense.Float32, lastDim(products))
	if recurrent.Bool("bias") {
		if bias = recurrent.In[2].Fact().Value; !bias.Valid() {
			return nil
		}
	}
	return []edge{hoisted.In[0], hoisted.In[1], r.constant(recurrent.In[1].Fact().Value), r.constant(bias), hidden, state}
}
