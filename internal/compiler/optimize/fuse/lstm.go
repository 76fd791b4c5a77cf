package fuse

import (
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
