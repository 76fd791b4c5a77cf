package fuse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
)

// third returns the matrix that e is one of three equal parts of, by columns, and which part.
func third(r *rewriter, e edge) (whole edge, part int, ok bool) {
	whole, first, count := columnsOf(r, e)
	if count == 0 || e.Shape().Rank() != 2 || rewrite.LastDim(whole) != 3*count {
		return whole, 0, false
	}
	return whole, first / count, first%count == 0
}

// commuted reports whether e comes from one of some commutative ops, with operands that match in either order.
func commuted(r *rewriter, e edge, match func(a, b edge) bool, ops ...string) bool {
	n := r.Producer(e, ops...)
	return n != nil && (match(n.In[0], n.In[1]) || match(n.In[1], n.In[0]))
}

// matchGRU matches the new state of a GRU that applies its reset gate after the product, as [vec.GRUCell] does.
func matchGRU(r *rewriter, next edge) (c cell, ok bool) {
	var hidden, update, reset, input, recurrent edge
	c.Gates = make([]int, 3)
	added := func(e edge, match func(a, b edge) bool) bool { return commuted(r, e, match, "Add", "AddV2") }
	activated := func(e edge, activation string, match func(a, b edge) bool) bool {
		return r.Producer(e, activation) != nil && added(e.Node.In[0], match)
	}
	// shares matches the two shares of a gate. The candidate's come first, and settle which matrix is which.
	shares := func(gate int) func(x, h edge) bool {
		return func(x, h edge) bool {
			ofX, part, isX := third(r, x)
			ofH, same, isH := third(r, h)
			if c.Gates[gate] = part; gate == 2 {
				input, recurrent = ofX, ofH
			}
			return isX && isH && part == same && ofX == input && ofH == recurrent
		}
	}
	candidate := func(x, gated edge) bool {
		return commuted(r, gated, func(gate, h edge) bool { reset = gate; return shares(2)(x, h) }, "Mul")
	}
	renewed := func(rest, value edge) bool {
		n := r.Producer(rest, "Sub")
		if n == nil || !rewrite.IsAll(n.In[0], 1, n.In[1]) {
			return false
		}
		update = n.In[1]
		return activated(value, "Tanh", candidate)
	}
	kept := func(gate, state edge) bool { hidden = state; return gate == update }
	ok = added(next, func(a, b edge) bool { return commuted(r, b, renewed, "Mul") && commuted(r, a, kept, "Mul") }) &&
		activated(update, "Sigmoid", shares(0)) && activated(reset, "Sigmoid", shares(1)) &&
		slices.Equal(slices.Sorted(slices.Values(c.Gates)), []int{0, 1, 2})
	if !ok {
		return c, false
	}
	c.layer, c.input, c.before, c.after = r.Producer(recurrent, "_Dense"), input, []edge{hidden}, []edge{next}
	return c, c.layer != nil && !isActivated(c.layer) && residualOf(c.layer).Node == nil
}
