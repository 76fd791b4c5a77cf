package graphdef

import (
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// Describe returns a node of the main graph as the file declares it, with nothing upgraded, and with what can be
// inferred of its outputs. Its data inputs are described too, except that it has none if it merges the iterations of a
// loop or an input's op is unknown. The nodes are shared, and must not be changed.
func (s *Source) Describe(d *NodeDef) (*graph.Node, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.described != nil {
		return d.described, nil
	}
	sel, err := s.nodes.reach([]ref{{port: port{node: d.Name}}}, func(r ref) bool {
		return r.control || s.nodes[r.node] != nil && s.nodes[r.node].described != nil
	})
	var order []*NodeDef
	if err == nil {
		order, err = sel.sorted()
	}
	for _, each := range order {
		if cause := s.describe(each); each == d {
			err = cause
		}
	}
	if err != nil {
		return nil, status.At(err, d.Op, d.Name, "")
	}
	return d.described, nil
}

// DescribeTensor is Describe for a tensor, by its name.
func (s *Source) DescribeTensor(name string) (graph.Edge, error) {
	r, d := parseRef(name), s.Node(name)
	if d == nil || r.control || r.output != "" {
		return graph.Edge{}, status.Errorf(status.NotFound, "there is no tensor named %q", name)
	}
	n, err := s.Describe(d)
	if err == nil && r.index >= len(n.OutTypes) {
		err = status.Errorf(status.OutOfRange, "%q has %d outputs, and so none numbered %d", r.node, len(n.OutTypes), r.index)
	}
	return graph.Edge{Node: n, Index: r.index}, err
}

func (s *Source) describe(d *NodeDef) (err error) {
	var in []graph.Edge
	complete := true
	for _, r := range d.inputs {
		if from := s.nodes[r.node]; !r.control {
			complete = complete && from.described != nil && r.index < len(from.described.OutTypes)
			in = append(in, graph.Edge{Node: from.described, Index: r.index})
		}
	}
	var bound *op.Node
	switch {
	case !complete:
		if bound, err = s.bindAlone(d); err == nil {
			in, bound.Op = nil, d.Op
		}
	case d.bound != nil && d.Op == "Const":
		bound = d.bound
	default:
		if bound, err = s.bind(d, graph.Types(in), nil); d.Op == "Const" {
			d.bound = bound
		}
	}
	if err != nil {
		return err
	}
	d.described = graph.NodeOf(d.Name, bound, in...)
	d.described.Device = d.Device()
	if complete {
		s.inferDeclared(d, d.described)
	}
	for i, fact := range d.described.Facts {
		if shape, ok := s.refined[port{d.Name, i}]; ok && shape.Compatible(fact.Shape) {
			d.described.Facts[i].Shape = fact.Shape.Merge(shape)
		}
	}
	return nil
}

// inferDeclared is Infer, extended to the ops that an import replaces. A node that would fail has unknown shapes.
func (s *Source) inferDeclared(d *NodeDef, n *graph.Node) {
	switch {
	case n.Is("Variable", "VariableV2", "TemporaryVariable"):
		n.Facts[0].Shape = s.heldShape(d, n.Attrs)
	case n.Def != nil:
		_ = n.Infer()
	case len(n.In) > 0 && len(n.OutTypes) > 0 && !strings.HasSuffix(n.Op, "Merge") && n.Op != "RefSelect" &&
		(n.Sig.Outputs[0].Ref || RunsAs(n.Op) == "While"):
		for i := range n.Facts {
			n.Facts[i] = op.Fact{Shape: n.In[0].Shape(), Held: n.In[0].Fact().Held}
		}
	}
}

// Refine adds to what Describe knows of a tensor's shape, and so of the nodes that are described later. Imports do not
// rely on it. It must not be called while another goroutine reads a described node.
func (s *Source) Refine(tensor string, shape op.Shape) error {
	e, err := s.DescribeTensor(tensor)
	if err != nil {
		return err
	}
	if !e.Shape().Compatible(shape) {
		return status.Invalidf("%q has the shape %s, and so cannot have %s", tensor, e.Shape(), shape)
	}
	e.Node.Facts[e.Index].Shape = e.Shape().Merge(shape)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refined[port{e.Node.Name, e.Index}] = e.Shape()
	return nil
}

// Alone returns the function whose one node does what a described node does.
func (s *Source) Alone(n *graph.Node) (*graph.Graph, error) {
	if !s.HasFunction(n.Op) {
		return graph.OfNode(n.Node), nil
	}
	call, err := callOf(n.Node)
	if err != nil {
		return nil, err
	}
	return graph.OfNode(call), nil
}
