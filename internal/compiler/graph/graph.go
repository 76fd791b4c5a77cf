// Package graph is the intermediate form of every function: traced, or imported from a file. It knows no format.
//
// A Graph is acyclic, and its Nodes are listed in an order in which they can run. Loops and branches are nodes (While,
// If, Case) that name other graphs, as calls do. TensorFlow 1's Switch and Merge may also appear, outside loops: a node
// with a dead input, or a dead control input, does not run, and its outputs are dead too.
//
// A node runs if the graph's Outputs or Targets need it, through data or control edges. Nodes that touch state run in
// the order in which they are listed, so a builder that appends them in program order needs no control edges; it only
// has to make each side effect a target.
//
// A graph is immutable once it has been handed to a library or a plan, which work on a Clone.
package graph

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// Graph is a function from Inputs to Outputs.
type Graph struct {
	Name    string
	Nodes   []*Node
	Inputs  []*Node // Placeholder nodes, which are in Nodes too
	Outputs []Edge
	Targets []*Node  // nodes that run for their effects
	Attrs   op.Attrs // annotations of the function, such as _XlaMustCompile

	Backward []Backward // of a trace; a Clone has none
}

// Backward is a backward pass that was traced into a graph. Pruning may have left some of its nodes out of that.
type Backward struct {
	Nodes     []*Node
	Targets   []Edge        // whose sum it differentiates; nil if they were weighted, or are in another graph
	Gradients map[Edge]Edge // the source of each dense one, or the zero Edge for a source from outside the graph
}

// Node is one op in a graph.
type Node struct {
	*op.Node
	Name    string // for messages; need not be unique
	Device  string // as requested; often empty
	Site    string // the source line that made it, if known
	In      []Edge
	Control []*Node   // nodes that must run first
	Facts   []op.Fact // one for each output; see Infer

	// Compiled says that the node is part of a function marked _XlaMustCompile, so no fallback may run it.
	Compiled bool

	// Bodies holds private copies of the functions that the node calls, in the order of Callees, once Link has run.
	Bodies []*Graph
}

// Edge is one output of a node. It implements op.Value.
type Edge struct {
	Node  *Node
	Index int
}

// Out returns output i of n.
func (n *Node) Out(i int) Edge { return Edge{n, i} }

// Outs returns every output of n.
func (n *Node) Outs() []Edge {
	edges := make([]Edge, len(n.OutTypes))
	for i := range edges {
		edges[i] = Edge{n, i}
	}
	return edges
}

// Is reports whether n is one of the given ops.
func (n *Node) Is(ops ...string) bool { return slices.Contains(ops, n.Op) }

// DType returns the edge's dtype.
func (e Edge) DType() dense.DType { return e.Node.OutTypes[e.Index] }

// Fact returns what is known of the edge.
func (e Edge) Fact() op.Fact { return e.Node.Facts[e.Index] }

// Shape returns what is known of the edge's shape.
func (e Edge) Shape() op.Shape { return e.Node.Facts[e.Index].Shape }

// Value returns the edge's contents, if it is a constant.
func (e Edge) Value() (dense.Tensor, bool) {
	t := e.Node.Facts[e.Index].Value
	return t, t.Valid()
}

// SkipIdentities returns the edge that e passes on through any number of Identity nodes.
func (e Edge) SkipIdentities() Edge {
	for e.Node.Op == "Identity" && len(e.Node.In) > 0 {
		e = e.Node.In[0]
	}
	return e
}

func (e Edge) String() string { return fmt.Sprintf("%s:%d", e.Node.Name, e.Index) }

// Types returns the dtype of each edge.
func Types(edges []Edge) []dense.DType {
	types := make([]dense.DType, len(edges))
	for i, e := range edges {
		types[i] = e.DType()
	}
	return types
}

// NewNode binds an op to inputs. The node is in no graph yet, and nothing is known of its outputs until Infer.
func NewNode(name, opName string, attrs op.Attrs, in ...Edge) (*Node, error) {
	bound, err := op.Bind(opName, attrs, Types(in))
	if err != nil {
		return nil, status.At(err, opName, name, "")
	}
	return NodeOf(name, bound, in...), nil
}

// NodeOf is NewNode for an op that is already bound to the dtypes of in.
func NodeOf(name string, bound *op.Node, in ...Edge) *Node {
	return &Node{Node: bound, Name: name, In: slices.Clone(in), Facts: make([]op.Fact, len(bound.OutTypes))}
}

// NewConst returns a Const node that is in no graph yet. It retains t for good.
func NewConst(name string, t dense.Tensor) *Node {
	t = t.Constant()
	n := op.Must(NewNode(name, "Const", op.Attrs{"dtype": t.DType(), "value": t}))
	n.Facts[0] = op.FactOf(t)
	return n
}

// Become turns n, which has one output, into an Identity of e, so that its users read that.
func (n *Node) Become(e Edge) {
	n.In = []Edge{e}
	n.Node = op.Must(op.Bind("Identity", nil, Types(n.In)))
}

// AddConst appends a constant.
func (g *Graph) AddConst(name string, t dense.Tensor) Edge {
	n := NewConst(name, t)
	g.Nodes = append(g.Nodes, n)
	return n.Out(0)
}

// AddInput appends an argument of a valid dtype.
func (g *Graph) AddInput(name string, dtype dense.DType, shape op.Shape) Edge {
	return g.AddPlaceholder(name, op.Must(op.Bind("Placeholder", op.Attrs{"dtype": dtype, "shape": shape}, nil)))
}

// AddPlaceholder is AddInput for a Placeholder that is already bound, which inputs may share.
func (g *Graph) AddPlaceholder(name string, placeholder *op.Node) Edge {
	n := NodeOf(name, placeholder)
	n.Facts[0].Shape = n.Shape("shape")
	g.Nodes, g.Inputs = append(g.Nodes, n), append(g.Inputs, n)
	return n.Out(0)
}

// FixInputs makes the users of inputs read constants instead: new nodes, by the index of the input that each stands
// for. The inputs stay, unused.
func (g *Graph) FixInputs(constants map[int]*Node) {
	var first []*Node
	standIns := map[*Node]*Node{}
	for _, i := range slices.Sorted(maps.Keys(constants)) {
		first, standIns[g.Inputs[i]] = append(first, constants[i]), constants[i]
	}
	redirect := func(edges []Edge) {
		for i, e := range edges {
			edges[i].Node = cmp.Or(standIns[e.Node], e.Node)
		}
	}
	for _, n := range g.Nodes {
		redirect(n.In)
	}
	redirect(g.Outputs)
	g.Nodes = append(first, g.Nodes...)
}

// OfNode returns the function whose one node is the given op.
func OfNode(bound *op.Node) *Graph {
	g := &Graph{Name: bound.Op}
	var in []Edge
	for i, dtype := range bound.InTypes {
		in = append(in, g.AddInput(fmt.Sprint("input_", i), dtype, op.Shape{}))
	}
	n := NodeOf(bound.Op, bound, in...)
	g.Nodes, g.Outputs, g.Targets = append(g.Nodes, n), n.Outs(), []*Node{n}
	return g
}

// Clone returns a deep copy, bodies included. The copies share each op.Node, and so each kernel and its state.
func (g *Graph) Clone() *Graph {
	c := &Graph{Name: g.Name, Attrs: g.Attrs, Nodes: make([]*Node, len(g.Nodes))}
	copies := make(map[*Node]*Node, len(g.Nodes))
	node := func(n *Node) *Node { return copies[n] }
	edge := func(e Edge) Edge { return Edge{copies[e.Node], e.Index} }
	for i, n := range g.Nodes {
		m := *n
		m.In, m.Control, m.Facts = xslices.Map(n.In, edge), xslices.Map(n.Control, node), slices.Clone(n.Facts)
		if n.Bodies != nil { // nil means that they are not linked
			m.Bodies = xslices.Map(n.Bodies, (*Graph).Clone)
		}
		copies[n], c.Nodes[i] = &m, &m
	}
	c.Inputs, c.Targets = xslices.Map(g.Inputs, node), xslices.Map(g.Targets, node)
	c.Outputs = xslices.Map(g.Outputs, edge)
	return c
}

// Prune removes the nodes that neither an output nor a target needs. Inputs stay.
func (g *Graph) Prune() {
	live := g.live()
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *Node) bool { return !live[n] })
}

func (g *Graph) live() map[*Node]bool {
	live := make(map[*Node]bool, len(g.Nodes))
	for _, n := range slices.Concat(g.Inputs, g.Targets) {
		live[n] = true
	}
	for _, e := range g.Outputs {
		live[e.Node] = true
	}
	for _, n := range slices.Backward(g.Nodes) {
		if live[n] {
			for _, e := range n.In {
				live[e.Node] = true
			}
			for _, c := range n.Control {
				live[c] = true
			}
		}
	}
	return live
}

// Walk calls visit for g and then, recursively, for the bodies of its nodes.
func (g *Graph) Walk(visit func(*Graph)) {
	visit(g)
	for _, n := range g.Nodes {
		for _, body := range n.Bodies {
			body.Walk(visit)
		}
	}
}

// Check verifies that every node comes after its inputs and is bound to their dtypes, in g and its bodies.
func (g *Graph) Check() (err error) {
	g.Walk(func(g *Graph) {
		seen := make(map[*Node]bool, len(g.Nodes))
		need := func(user string, n *Node) {
			if !seen[n] && err == nil {
				err = status.Errorf(status.Internal, "graph %q: %s uses a node that is not before it", g.Name, user)
			}
		}
		for _, n := range g.Nodes {
			for _, e := range n.In {
				need(n.Name, e.Node)
			}
			for _, c := range n.Control {
				need(n.Name, c)
			}
			if err == nil && !slices.Equal(Types(n.In), n.InTypes) {
				err = status.Errorf(status.Internal, "graph %q: %s %q is bound to %v but gets %v",
					g.Name, n.Op, n.Name, n.InTypes, Types(n.In))
			}
			seen[n] = true
		}
		for _, n := range slices.Concat(g.Inputs, g.Targets) {
			need("an input or target", n)
		}
		for _, e := range g.Outputs {
			need("an output", e.Node)
		}
	})
	return err
}

// Pruned returns g without its unused nodes. The rest are shared with g.
func (g *Graph) Pruned() *Graph {
	pruned := *g
	pruned.Nodes = slices.Clone(g.Nodes)
	pruned.Prune()
	return &pruned
}
