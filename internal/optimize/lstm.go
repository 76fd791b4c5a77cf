package optimize

import (
	"slices"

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
