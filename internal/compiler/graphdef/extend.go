package graphdef

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/op"
)

// Extend adds the nodes and functions of another encoded GraphDef, which must not change afterwards, and returns the
// nodes. They may use those that are there already. It adds all or nothing, and what was imported before stays valid.
func (s *Source) Extend(graphDef tfpb.Raw) ([]*NodeDef, error) {
	nodes, functions, err := indexGraph(graphDef)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	added := nodes.inOrder()
	for _, d := range added {
		if s.nodes[d.Name] != nil {
			return nil, status.Invalidf("the graph already has a node named %q", d.Name)
		}
		if err := d.parse(); err != nil {
			return nil, err
		}
		for _, r := range d.inputs {
			if nodes[r.node] == nil && s.nodes[r.node] == nil {
				return nil, status.Invalidf("node %q uses %q, but there is no node of that name", d.Name, r.node)
			}
		}
	}
	for name, f := range functions {
		if old := s.functions[name]; old != nil && !sameFunction(old.raw, f.raw) {
			return nil, status.Invalidf("the graph already has a different function named %q", name)
		} else if old != nil {
			delete(functions, name)
		}
	}
	for _, d := range added {
		d.position, s.nodes[d.Name] = len(s.nodes), d
	}
	maps.Copy(s.functions, functions)
	s.gradients.add(graphDef)
	s.resizable = nil
	return added, nil
}

// Widen replaces nodes of the main graph, each by the encoded NodeDef given for its name. That must have the same name
// and inputs, and give the same outputs and effects, followed by any further outputs. So what was imported before stays
// valid.
func (s *Source) Widen(nodes map[string]tfpb.Raw) {
	if len(nodes) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, raw := range nodes {
		old := s.nodes[name]
		s.nodes[name] = &NodeDef{
			Name: name, Op: string(raw.Get(fieldnum.NodeDef_Op)), raw: raw, position: old.position, inputs: old.inputs,
		}
		if old.described != nil {
			for i, fact := range old.described.Facts {
				s.refine(port{name, i}, fact.Shape)
			}
		}
	}
	for _, d := range s.nodes {
		d.described = nil // it may lead to an old node
	}
}

func (s *Source) refine(p port, shape op.Shape) {
	if s.refined == nil {
		s.refined = map[port]op.Shape{}
	}
	s.refined[p] = shape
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

// sameFunction compares two FunctionDefs, whose maps may be encoded in any order.
func sameFunction(a, b tfpb.Raw) bool {
	var p, q tfpb.FunctionDef
	return bytes.Equal(a, b) || tfpb.Unmarshal(a, &p) == nil && tfpb.Unmarshal(b, &q) == nil && proto.Equal(&p, &q)
}

// GraphDef encodes every node and function as the files gave them.
func (s *Source) GraphDef() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	var encoded, library tfpb.Raw
	for _, d := range s.nodes.inOrder() {
		raw := d.raw
		if d.emptyIsUnknown && !s.hasRank(d) {
			raw = raw.Without(fieldnum.NodeDef_Attr) // under today's version its shape would be that of a scalar
			for entry := range d.raw.All(fieldnum.NodeDef_Attr) {
				if string(entry.Get(fieldnum.MapEntry_Key)) != "shape" {
					raw = raw.With(fieldnum.NodeDef_Attr, entry)
				}
			}
		}
		encoded = encoded.With(fieldnum.GraphDef_Node, raw)
	}
	for _, name := range slices.Sorted(maps.Keys(s.functions)) {
		library = library.With(fieldnum.FunctionDefLibrary_Function, s.functions[name].raw)
	}
	library = s.gradients.appendTo(library)
	versions := op.Must(proto.Marshal(&tfpb.VersionDef{Producer: Producer}))
	return encoded.With(fieldnum.GraphDef_Library, library).With(fieldnum.GraphDef_Versions, versions)
}

func (s *Source) hasRank(placeholder *NodeDef) bool {
	n, err := s.bindAlone(placeholder)
	return err == nil && n.Shape("shape").Ranked
}

// Signature returns the signature of an op, or of a function of the source.
func (s *Source) Signature(name string) (*op.Signature, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.signature(name)
}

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
		if bound, err = s.newBuilder("", nil).bind(d, graph.Types(in)); d.Op == "Const" {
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
