package graph

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/status"
)

// Form says how a node runs other graphs.
type Form uint8

// The forms of node. Each covers the stateful op and its stateless twin.
const (
	Plain  Form = iota
	Call        // one body, given all inputs
	Branch      // If or Case: the first input picks the body, which is given the rest
	Loop        // While: a condition and a body, each given all inputs
)

// Form returns how n runs other graphs.
func (n *Node) Form() Form {
	switch n.Op {
	case "PartitionedCall", "StatefulPartitionedCall":
		return Call
	case "If", "StatelessIf", "Case", "StatelessCase":
		return Branch
	case "While", "StatelessWhile":
		return Loop
	}
	return Plain
}

// Callees returns the functions that n runs: f; then and else; the branches; or cond and body.
func (n *Node) Callees() []op.Func {
	switch form := n.Form(); {
	case form == Call:
		return []op.Func{n.Func("f")}
	case form == Loop:
		return []op.Func{n.Func("cond"), n.Func("body")}
	case n.Is("If", "StatelessIf"):
		return []op.Func{n.Func("then_branch"), n.Func("else_branch")}
	case form == Branch:
		return n.Funcs("branches")
	}
	return nil
}

// Args returns the inputs of n that its bodies receive.
func (n *Node) Args() []Edge {
	if n.Form() == Branch {
		return n.In[1:]
	}
	return n.In
}

// Choose returns the index of the body that a Branch node runs when its first input is selector.
func (n *Node) Choose(selector dense.Tensor) (int, error) {
	if n.Is("If", "StatelessIf") {
		if Truth(selector) {
			return 0, nil
		}
		return 1, nil
	}
	if selector.Rank() != 0 {
		return 0, status.Invalidf("branch_index must be a scalar, but is %s", selector.Type())
	}
	i, last := selector.Int(0), len(n.Funcs("branches"))-1
	if i < 0 || i > last {
		return last, nil
	}
	return i, nil
}

// Truth is how If and While read a condition: a scalar is true unless zero or empty, any other tensor unless empty.
func Truth(t dense.Tensor) bool {
	switch {
	case t.Rank() > 0:
		return t.Len() > 0
	case t.DType() == dense.String:
		return dense.Data[string](t)[0] != ""
	case t.DType().IsBoxed():
		return true
	}
	return dense.Data[bool](t.As(dense.Bool))[0]
}

// linkBudget bounds the nodes that Link copies, since calls that fan out can multiply them without end.
const linkBudget = 1 << 20

// Link returns a pruned copy of g in which nodes hold their Bodies. A recursive call is left without, and so is any
// past a budget of nodes; a plan links those when it first runs them.
func Link(g *Graph, lib Library) (*Graph, error) {
	l := linker{lib: lib, budget: linkBudget}
	return l.link(g)
}

type linker struct {
	lib    Library
	active []string
	budget int
}

func (l *linker) link(g *Graph) (*Graph, error) {
	g = g.Clone()
	g.Prune()
	l.budget -= len(g.Nodes)
	for _, n := range g.Nodes {
		callees := n.Callees()
		recursive := slices.ContainsFunc(callees, func(f op.Func) bool { return slices.Contains(l.active, f.Name) })
		if n.Bodies != nil || recursive || l.budget < 0 {
			continue
		}
		if err := l.attach(n); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// LinkBodies returns a copy of a node that Link left without bodies, with them.
func LinkBodies(n *Node, lib Library) (*Node, error) {
	l, m := linker{lib: lib, budget: linkBudget}, *n
	return &m, l.attach(&m)
}

func (l *linker) attach(n *Node) error {
	for i, f := range n.Callees() {
		body, err := l.body(f)
		if err == nil {
			err = checkCall(n, i, body)
		}
		if err != nil {
			return status.At(err, n.Op, n.Name, "")
		}
		n.Bodies = append(n.Bodies, body)
	}
	return nil
}

func (l *linker) body(f op.Func) (*Graph, error) {
	body, err := find(l.lib, f)
	if err != nil {
		return nil, err
	}
	l.active = append(l.active, f.Name)
	defer func() { l.active = l.active[:len(l.active)-1] }()
	return l.link(body)
}

func checkCall(n *Node, i int, body *Graph) error {
	takes := make([]dense.DType, len(body.Inputs))
	for j, in := range body.Inputs {
		takes[j] = in.OutTypes[0]
	}
	if given := Types(n.Args()); !slices.Equal(takes, given) {
		return status.Invalidf("function %q takes %v, but is given %v", body.Name, takes, given)
	}
	returns := Types(body.Outputs)
	if n.Form() == Loop && i == 0 {
		if len(returns) != 1 {
			return status.Invalidf("the condition %q must return one tensor, but returns %v", body.Name, returns)
		}
	} else if !slices.Equal(returns, n.OutTypes) {
		return status.Invalidf("function %q returns %v, but %v is expected", body.Name, returns, n.OutTypes)
	}
	return nil
}
