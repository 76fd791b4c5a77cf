package graph

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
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

// Link returns a pruned copy of g in which nodes hold their Bodies. A recursive call is left without: a plan links it
// when it first runs it.
func Link(g *Graph, lib Library) (*Graph, error) { return newLinker(lib, g.Nodes...).link(g) }

// LinkToRead is Link for a caller that changes no body. Those that call nothing may then be the library's own, so the
// signatures of a model share its bulk.
func LinkToRead(g *Graph, lib Library) (*Graph, error) {
	l := newLinker(lib, g.Nodes...)
	l.share = true
	return l.link(g)
}

type linker struct {
	share  bool
	lib    Library
	root   []*Node
	active map[string]bool
	nodes  int // copied so far
}

func newLinker(lib Library, root ...*Node) *linker {
	return &linker{lib: lib, root: root, active: map[string]bool{}}
}

// forecastAfter is the number of nodes that a linker copies before it works out how many there will be, since calls
// that fan out can multiply them without end.
const forecastAfter = 1 << 16

// forecast returns about the number of nodes that linking makes of the given ones, or some number above the limit.
func (l *linker) forecast(nodes []*Node, sizes map[string]int, depth int) int {
	size := len(nodes)
	for _, n := range nodes {
		for _, f := range n.Callees() {
			if _, seen := sizes[f.Name]; !seen && limit.CallDepth.Allows(depth) {
				sizes[f.Name] = 0
				if body, err := Find(l.lib, f); err == nil {
					sizes[f.Name] = l.forecast(body.Nodes, sizes, depth+1)
				}
			}
			if size += sizes[f.Name]; !limit.GraphNodes.Allows(size) {
				return size
			}
		}
	}
	return size
}

// count notes that n more nodes were copied.
func (l *linker) count(n int) error {
	l.nodes += n
	size := l.nodes
	if size >= forecastAfter && size-n < forecastAfter {
		size = l.forecast(l.root, map[string]int{}, 0)
	}
	if !limit.GraphNodes.Allows(size) {
		return limit.GraphNodes.Exceeded("the number of nodes, with those of each function counted for every call,")
	}
	return nil
}

func (l *linker) link(g *Graph) (*Graph, error) {
	calls := func(n *Node) bool { return n.Form() != Plain }
	if !l.share || len(l.active) == 0 || slices.ContainsFunc(g.Nodes, calls) || len(g.live()) < len(g.Nodes) {
		g = g.Clone()
		g.Prune()
	}
	if err := l.count(len(g.Nodes)); err != nil {
		return nil, err
	}
	for _, n := range g.Nodes {
		if n.Bodies != nil || slices.ContainsFunc(n.Callees(), func(f op.Func) bool { return l.active[f.Name] }) {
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
	m := *n
	return &m, newLinker(lib, n).attach(&m)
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
	body, err := Find(l.lib, f)
	if err != nil {
		return nil, err
	}
	if !limit.CallDepth.Allows(len(l.active) + 1) {
		return nil, limit.CallDepth.Exceeded("the depth of calls")
	}
	l.active[f.Name] = true
	defer delete(l.active, f.Name)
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
