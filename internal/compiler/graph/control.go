package graph

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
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

// Args returns the inputs of n that its bodies receive.
func (n *Node) Args() []Edge {
	if n.Form() == Branch {
		return n.In[1:]
	}
	return n.In
}

// Choose returns the index of the body that a Branch node runs when its first input is selector.
func (n *Node) Choose(selector dense.Tensor) (int, error) {
	return Choose(selector, !n.Is("If", "StatelessIf"), len(n.Funcs("branches")))
}

// Choose picks one of some branches: by the selector's value if indexed is set, as Case does, and else as If does.
func Choose(selector dense.Tensor, indexed bool, branches int) (int, error) {
	switch {
	case !indexed && Truth(selector):
		return 0, nil
	case !indexed:
		return 1, nil
	case selector.Rank() != 0 || selector.DType() != dense.Int32:
		return 0, status.Invalidf("a branch index must be an int32 scalar, but is %s", selector.Type())
	case selector.Int(0) < 0:
		return branches - 1, nil
	}
	return min(selector.Int(0), branches-1), nil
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

func checkCall(n *Node, i int, body *Graph) error {
	takes := xslices.Map(body.Inputs, func(in *Node) dense.DType { return in.OutTypes[0] })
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
