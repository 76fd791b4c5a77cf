package graphdef

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// importer makes one graph from NodeDefs.
type importer struct {
	source *Source
	g      *graph.Builder
	attrs  op.Attrs // of the function being instantiated
	made   map[string]made
	fed    map[port]graph.Edge
	values map[port]dense.Tensor
	args   map[string][]graph.Edge
	refs   map[graph.Edge]reference

	stateful map[*NodeDef]*op.Node // see Cut
}

// made is an imported node, with the binding that names its outputs. That is a function's where the op was one.
type made struct {
	node    *graph.Node
	outputs *op.Node
}

// reference is what an edge that was a reference refers to.
type reference struct {
	dtype     dense.DType // of a variable's value; invalid for a table
	resizable bool        // an assignment may give the variable new memory, which copies made earlier do not share
}

func (s *Source) newImporter(name string, attrs op.Attrs) *importer {
	return &importer{
		source: s, g: graph.NewBuilder(name), attrs: attrs,
		fed: map[port]graph.Edge{}, values: map[port]dense.Tensor{}, args: map[string][]graph.Edge{},
		refs: map[graph.Edge]reference{},
	}
}

// appendBound appends a node, which stands for d from now on.
func (b *importer) appendBound(d *NodeDef, bound *op.Node, in []graph.Edge, control []*graph.Node) *graph.Node {
	n := graph.NodeOf(d.Name, bound, in...)
	n.Control, n.Device = control, d.Device()
	b.g.Nodes, b.made[d.Name] = append(b.g.Nodes, n), made{n, bound} // the file says which are targets
	return n
}

// resolve returns the data edges and the control dependencies in a list of inputs.
func (b *importer) resolve(inputs []ref) (edges []graph.Edge, control []*graph.Node, err error) {
	for _, r := range inputs {
		if !r.control {
			found, err := b.edges(r)
			if err != nil {
				return nil, nil, err
			}
			edges = append(edges, found...)
		} else if m, ok := b.made[r.node]; ok { // anything else is an input, which is there from the start
			control = append(control, m.node)
		}
	}
	return edges, control, nil
}

// edges returns the tensors that r names: one, or in a function possibly a whole list.
func (b *importer) edges(r ref) ([]graph.Edge, error) {
	if value, ok := b.values[r.port]; ok && b.fed[r.port].Node == nil {
		b.fed[r.port] = b.g.AddConst(r.node, value)
	}
	if e, ok := b.fed[r.port]; ok && r.output == "" {
		return []graph.Edge{e}, nil
	}
	list, isArg := b.args[r.node]
	if !isArg || r.output != "" {
		m := b.made[r.node]
		start, end := 0, len(m.node.OutTypes)
		if r.output != "" {
			if start, end = m.outputs.OutputRange(r.output); start < 0 {
				return nil, status.Invalidf("node %q has no output named %q", r.node, r.output)
			}
		}
		if (r.indexed || r.output == "") && r.index < end-start {
			return []graph.Edge{m.node.Out(start + r.index)}, nil
		}
		list = m.node.Outs()[start:end]
	}
	if !r.indexed && (isArg || r.output != "") {
		return list, nil
	}
	if r.index >= len(list) {
		return nil, status.Invalidf("%q has %d outputs, and so none numbered %d", r.node, len(list), r.index)
	}
	return list[r.index : r.index+1], nil
}
