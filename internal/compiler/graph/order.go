package graph

import "slices"

// Predecessors returns the nodes of n's data inputs, and then its control inputs.
func (n *Node) Predecessors() []*Node {
	nodes := make([]*Node, 0, len(n.In)+len(n.Control))
	for _, e := range n.In {
		nodes = append(nodes, e.Node)
	}
	return append(nodes, n.Control...)
}

// Ancestors returns the nodes that edges depend on through data, each after its inputs.
func Ancestors(edges []Edge) []*Node {
	var found []*Node
	seen := map[*Node]bool{}
	for pending := slices.Clone(edges); len(pending) > 0; pending = pending[1:] {
		if n := pending[0].Node; !seen[n] {
			seen[n], found, pending = true, append(found, n), append(pending, n.In...)
		}
	}
	order, _ := Postorder(found, (*Node).Predecessors) // a graph has no cycle
	return order
}

// Postorder returns items with each after those among them that it needs, or else one that is part of a cycle.
func Postorder[T any](items []*T, needs func(*T) []*T) (order []*T, cycle *T) {
	type visit struct {
		item    *T
		pending []*T
	}
	const waiting, open, done = 1, 2, 3
	state := make(map[*T]uint8, len(items))
	for _, item := range items {
		state[item] = waiting
	}
	order = make([]*T, 0, len(items))
	for stack := []visit{{pending: items}}; len(stack) > 1 || len(stack[0].pending) > 0; {
		top := &stack[len(stack)-1]
		if len(top.pending) == 0 {
			order, state[top.item], stack = append(order, top.item), done, stack[:len(stack)-1]
			continue
		}
		next := top.pending[0]
		switch top.pending = top.pending[1:]; state[next] {
		case open:
			return nil, next
		case waiting:
			stack, state[next] = append(stack, visit{next, needs(next)}), open
		}
	}
	return order, nil
}
