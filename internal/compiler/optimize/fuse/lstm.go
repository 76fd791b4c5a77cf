package fuse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/loops"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// gatePart returns what e applies an activation to, if that is one of the four equal parts of a matrix's rows.
func gatePart(r *rewriter, e edge, activation string) (part edge, ok bool) {
	n := r.Sole(e, activation)
	if n == nil || r.Producer(n.In[0], "Split") == nil {
		return part, false
	}
	split := n.In[0].Node
	axis, _ := rewrite.NumberOf(split.In[0])
	return n.In[0], len(split.OutTypes) == 4 && split.In[1].Shape().Rank() == 2 && (axis == 1 || axis == -1)
}

// gated takes apart sigmoid(part) * other.
func gated(r *rewriter, e edge) (part, other edge, ok bool) {
	if n := r.Sole(e, "Mul"); n != nil {
		for i := range n.In {
			if part, ok = gatePart(r, n.In[i], "Sigmoid"); ok {
				return part, n.In[1-i], true
			}
		}
	}
	return part, other, false
}

// recogniseCell matches the new state of an LSTM: sigmoid(forget)*cell + sigmoid(input)*tanh(update).
func recogniseCell(r *rewriter, n *node) []edge {
	return operands(n, func(kept, added edge) []edge {
		forget, cell, hasForget := gated(r, kept)
		input, candidate, hasInput := gated(r, added)
		if !hasForget || !hasInput {
			return nil
		}
		update, ok := gatePart(r, candidate, "Tanh")
		if !ok || input.Node != forget.Node || update.Node != forget.Node ||
			input == forget || update == forget || update == input {
			return nil
		}
		if !cell.Shape().Known() || !cell.Shape().Equal(forget.Shape()) {
			return r.Decline("the state of shape %s may broadcast", cell.Shape())
		}
		order := fused.GateOrder{Input: input.Index, Forget: forget.Index, Update: update.Index}
		order.Output = 0 + 1 + 2 + 3 - order.Input - order.Forget - order.Update
		return r.Emit("_LSTMCell", op.Attrs{"order": order}, forget.Node.In[1], cell)[:1]
	})
}

// recogniseHidden matches sigmoid(output)*tanh(cell), which the cell's kernel has computed already.
func recogniseHidden(r *rewriter, n *node) []edge {
	return operands(n, func(gate, squashed edge) []edge {
		output, ok := gatePart(r, gate, "Sigmoid")
		if !ok || r.Producer(squashed, "Tanh") == nil {
			return nil
		}
		state := squashed.Node.In[0]
		cell := r.Producer(state, "_LSTMCell")
		if cell == nil || state.Index != 0 || cell.In[0] != output.Node.In[1] ||
			op.Get[fused.GateOrder](cell.Attrs, "order").Output != output.Index {
			return nil
		}
		return []edge{cell.Out(1)}
	})
}

// recogniseLSTM replaces a counted loop that does nothing but step an LSTM over a sequence.
func recogniseLSTM(r *rewriter, loop *node) []edge {
	if loop.Bodies == nil || loop.MustRun() {
		return nil
	}
	body := loop.Bodies[1]
	at := slices.IndexFunc(body.Nodes, func(n *node) bool { return n.Op == "_LSTMCell" })
	if at < 0 {
		return nil
	}
	cell, steps := body.Nodes[at], loops.Trips(loop)
	in := lstmInputs(r, loop, cell, steps)
	if in == nil {
		return r.Decline("the loop does not run a fixed number of plain steps")
	}
	const hidden, state, counter, input, all, last = 1, 2, 3, 4, 5, 6
	roles := make([]int, len(loop.In))
	for i, e := range body.Outputs {
		switch own, n := body.Inputs[i].Out(0), e.Node; {
		case e == cell.Out(1):
			roles[i] = hidden
		case e == cell.Out(0):
			roles[i] = state
		case loops.IsCounter(loop, body, own):
			roles[i] = counter
		case e == own:
			roles[i] = input
		case n.Op != "TensorScatterUpdate" || n.In[0] != own || viewed(n.In[2]) != cell.Out(1) ||
			!own.Shape().Known() || !slices.Equal(own.Shape().Dims[1:], cell.Out(1).Shape().Dims):
			return r.Decline("the loop computes more than the cell")
		case own.Shape().Dims[0] == steps && loops.IsCounter(loop, body, viewed(n.In[1])):
			roles[i] = all
		case own.Shape().Dims[0] == 1 && rewrite.IsAll(viewed(n.In[1]), 0, n.In[1]):
			roles[i] = last
		default:
			return r.Decline("the loop does not collect every step, or only the last")
		}
	}
	lstm := r.Emit("_LSTM", cell.Only("order"), in...)
	dims := cell.Out(1).Shape().Dims
	final := r.Op("Slice", lstm[0], r.Ints(steps-1, 0, 0), r.Ints(1, dims[0], dims[1]))
	results := slices.Clone(loop.In)
	for i, role := range roles {
		switch role {
		case hidden:
			results[i] = r.Reshape(final, dims...)
		case state:
			results[i] = lstm[1]
		case counter:
			results[i] = r.Constant(dense.Scalar(int64(steps)).As(loop.OutTypes[i]))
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
func lstmInputs(r *rewriter, loop, cell *node, steps int) []edge {
	body := loop.Bodies[1]
	initial := func(e, next edge) edge { // the first value of a state that is next in the next iteration
		if i := slices.Index(body.Inputs, e.Node); i >= 0 && body.Outputs[i] == next && loop.In[i].Shape().Equal(e.Shape()) {
			return loop.In[i]
		}
		return edge{}
	}
	plain := func(n *node) bool {
		return n != nil && !n.Bool("transpose_b") && !isActivated(n) && isWeights(n.In[1])
	}
	recurrent := r.Producer(cell.In[0], "_Dense")
	if steps < 1 || !plain(recurrent) || !fused.EpilogueOf(recurrent.Node).Residual {
		return nil
	}
	row := r.Producer(recurrent.In[len(recurrent.In)-1], "GatherV2")
	if row == nil || !loops.IsCounter(loop, body, row.In[1]) || !rewrite.IsAll(row.In[2], 0, row.In[2]) {
		return nil
	}
	products := initial(row.In[0], row.In[0])
	hidden, state := initial(recurrent.In[0], cell.Out(1)), initial(cell.In[1], cell.Out(0))
	if products.Node == nil || hidden.Node == nil || state.Node == nil {
		return nil
	}
	hoisted := r.Producer(products, "_Dense")
	if !plain(hoisted) || len(hoisted.In) > 2 || products.Shape().Rank() != 3 || products.Shape().Dims[0] != steps {
		return nil
	}
	bias := dense.New(dense.Float32, rewrite.LastDim(products))
	if fused.EpilogueOf(recurrent.Node).Bias {
		if bias = recurrent.In[2].Fact().Value; !bias.Valid() {
			return nil
		}
	}
	return []edge{hoisted.In[0], hoisted.In[1], r.Constant(recurrent.In[1].Fact().Value), r.Constant(bias), hidden, state}
}
