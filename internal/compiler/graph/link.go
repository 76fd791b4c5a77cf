package graph

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// Link returns a pruned copy of g in which the nodes that run functions hold their Bodies. A recursive call is left
// without: a plan finds its function when it first runs it.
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
	calls := func(n *Node) bool { return n.Calls() }
	active := func(f op.Func) bool { return l.active[f.Name] }
	if !l.share || len(l.active) == 0 || slices.ContainsFunc(g.Nodes, calls) || len(g.live()) < len(g.Nodes) {
		g = g.Clone()
		g.Prune()
	}
	if err := l.count(len(g.Nodes)); err != nil {
		return nil, err
	}
	for _, n := range g.Nodes {
		if !calls(n) || n.Bodies != nil || slices.ContainsFunc(n.Callees(), active) {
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
		if err == nil && n.Form() != Plain {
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
