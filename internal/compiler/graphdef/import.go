package graphdef

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef/lift"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/op"
)

// Cut picks a part of a Source's main graph. Tensors are named "node:1", or "node" for the first output.
type Cut struct {
	Name    string
	Feeds   []string                // tensors that become the inputs
	Values  map[string]dense.Tensor // tensors that are replaced by constants, unless they are fed
	Fetches []string                // tensors that become the outputs
	Targets []string                // nodes that run for their effects

	// Stateful, if set, keeps the stateful ops of the main graph in the Source's stead, so that only the cuts that share
	// it share the position of a seeded generator. It is used under the Source's lock.
	Stateful map[*NodeDef]*op.Node
}

// Import returns the nodes that a cut needs as a graph, with TensorFlow 1's references and control flow upgraded.
// Their shapes are not inferred, nor their functions imported. Each node's attributes and dtypes are checked, but not
// whether its op has a kernel: see Ops.
func (s *Source) Import(c Cut) (*graph.Graph, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sel, err := s.selectCut(c)
	if err != nil {
		return nil, err
	}
	b := s.newBuilder(c.Name, nil)
	b.stateful = c.Stateful
	for name, value := range c.Values {
		b.values[parseRef(name).port] = value
	}
	for _, name := range c.Feeds {
		p := parseRef(name).port
		dtype, shape, err := s.typeOf(p)
		if _, twice := b.fed[p]; twice {
			err = status.Invalidf("tensor %q is fed twice", name)
		}
		if err != nil {
			return nil, err
		}
		b.fed[p] = b.g.AddInput(p.node, dtype, shape)
	}
	return b.build(sel, refs(c.Fetches, false), refs(c.Targets, true))
}

func refs(names []string, control bool) []ref {
	parsed := make([]ref, len(names))
	for i, name := range names {
		parsed[i] = parseRef(name)
		parsed[i].control = control
	}
	return parsed
}

func (s *Source) selectCut(c Cut) (*selection, error) {
	given := map[port]bool{}
	for _, name := range slices.AppendSeq(slices.Clone(c.Feeds), maps.Keys(c.Values)) {
		given[parseRef(name).port] = true
	}
	return s.nodes.reach(append(refs(c.Fetches, false), refs(c.Targets, true)...), func(r ref) bool {
		if d := s.nodes[r.node]; r.control { // a node still runs for its effects when its output is fed
			return d != nil && d.Op == "Placeholder" && given[port{node: r.node}]
		}
		return given[r.port] && r.output == ""
	})
}

// Needed returns the nodes of the main graph that a cut needs, in the file's order.
func (s *Source) Needed(c Cut) ([]*NodeDef, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sel, err := s.selectCut(c)
	if err != nil {
		return nil, err
	}
	return sel.defs, nil
}

// Ops returns every op that a cut needs, in the functions that it calls too, sorted. Unlike Import, it needs to know
// nothing about the ops, so it can list all that are missing at once. The unsupported parts of a composite op are
// listed as if they were ops.
func (s *Source) Ops(c Cut) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	sel, err := s.selectCut(c)
	ops, seen := map[string]bool{}, map[*functionDef]bool{}
	pending := []*selection{sel}
	use := func(name string) {
		if f := s.functions[name]; f != nil && !seen[f] && err == nil {
			seen[f] = true
			err = s.index(f)
			pending = append(pending, f.selection)
		}
	}
	for i := 0; i < len(pending) && err == nil; i++ {
		for _, d := range pending[i].defs {
			if use(d.Op); s.functions[d.Op] == nil {
				ops[RunsAs(d.Op)] = true
			}
			for _, part := range s.unsupported(d) {
				ops[part] = true
			}
			d.callees(use)
		}
	}
	return slices.Sorted(maps.Keys(ops)), err
}

// TypeOf returns the dtype of a tensor of the main graph, and its shape if it is a placeholder that declares one.
func (s *Source) TypeOf(tensor string) (dense.DType, op.Shape, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.typeOf(parseRef(tensor).port)
}

func (s *Source) typeOf(p port) (dtype dense.DType, shape op.Shape, err error) {
	d := s.nodes[p.node]
	if d == nil {
		return 0, shape, status.Errorf(status.NotFound, "there is no node named %q", p.node)
	}
	n, err := s.bindAlone(d)
	if err == nil && p.index >= len(n.OutTypes) {
		err = status.Invalidf("it has %d outputs, and so none numbered %d", len(n.OutTypes), p.index)
	}
	if err != nil {
		return 0, shape, status.At(err, d.Op, d.Name, "")
	}
	if d.Op == "Placeholder" || d.Op == "PlaceholderV2" || d.Op == "PlaceholderWithDefault" {
		shape = n.Shape("shape")
	}
	return n.OutTypes[p.index], shape, nil
}

// bindAlone binds d without its inputs: a file states every attribute that has no default.
func (s *Source) bindAlone(d *NodeDef) (*op.Node, error) {
	sig, err := s.signature(d.Op)
	if err != nil {
		return nil, err
	}
	attrs, err := s.nodeAttrs(d, sig, nil)
	if err != nil {
		return nil, err
	}
	return op.BindSignature(&op.Signature{Outputs: sig.Outputs, Attrs: sig.Attrs}, attrs, nil)
}

// builder makes one graph from NodeDefs.
type builder struct {
	source *Source
	g      *graph.Graph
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

func (s *Source) newBuilder(name string, attrs op.Attrs) *builder {
	return &builder{
		source: s, g: &graph.Graph{Name: name}, attrs: attrs,
		fed: map[port]graph.Edge{}, values: map[port]dense.Tensor{}, args: map[string][]graph.Edge{},
		refs: map[graph.Edge]reference{},
	}
}

func (b *builder) build(sel *selection, outputs, targets []ref) (*graph.Graph, error) {
	order, err := sel.sorted()
	if err != nil {
		return nil, err
	}
	b.made = make(map[string]made, len(order))
	for _, d := range order {
		if err := b.add(d, sel.forward(d)); err != nil {
			return nil, status.At(err, d.Op, d.Name, "")
		}
	}
	for _, d := range order {
		if err := b.closeLoop(d, sel); err != nil {
			return nil, status.At(err, d.Op, d.Name, "")
		}
	}
	if b.g.Outputs, b.g.Targets, err = b.resolve(slices.Concat(outputs, targets)); err != nil {
		return nil, err
	}
	b.read(b.g.Outputs, nil)
	return lift.ControlFlow(b.g)
}

// closeLoop gives a Merge the inputs that come after it, in place of those that stood in for them.
func (b *builder) closeLoop(d *NodeDef, sel *selection) error {
	for i, r := range d.inputs {
		if !sel.loopsBack(d, r) {
			continue
		}
		edges, err := b.edges(r)
		merge := b.made[d.Name].node
		if err == nil && (len(edges) != 1 || i >= len(merge.In) || edges[0].DType() != merge.InTypes[i]) {
			err = status.Invalidf("it cannot merge a %s with %v", merge.OutTypes[0], graph.Types(edges))
		}
		if err != nil {
			return err
		}
		merge.In[i] = edges[0]
	}
	return nil
}

func (b *builder) add(d *NodeDef, inputs []ref) error {
	in, control, err := b.resolve(inputs)
	if err != nil {
		return err
	}
	if d.Op == switchN {
		return b.expandSwitchN(d, in, control)
	}
	sig := successor(d.Op)
	if b.passesReference(d, in) {
		sig = op.Must(op.SignatureOf(d.Op))
	}
	if sig != nil && b.source.functions[d.Op] == nil {
		return b.upgrade(d, sig, in, control)
	}
	b.read(in, control)
	bound := cmp.Or(b.stateful[d], d.bound)
	if types := graph.Types(in); bound == nil || len(b.attrs) > 0 || !slices.Equal(bound.InTypes, types) {
		if bound, err = b.bind(d, types); err != nil {
			return err
		}
		if b.stateful != nil && bound.IsEffect() {
			b.stateful[d] = bound
		} else {
			d.bound = bound
		}
	}
	n := b.appendBound(d, bound, in, control)
	if b.source.functions[d.Op] != nil {
		if n.Node, err = callOf(bound); err != nil {
			return err
		}
	} else if n.Op == "Const" {
		n.Facts[0] = op.FactOf(n.Tensor("value"))
	}
	expand(n)
	return nil
}

// appendBound appends a node, which stands for d from now on.
func (b *builder) appendBound(d *NodeDef, bound *op.Node, in []graph.Edge, control []*graph.Node) *graph.Node {
	n := graph.NodeOf(d.Name, bound, in...)
	n.Control, n.Device = control, d.Device()
	b.g.Nodes, b.made[d.Name] = append(b.g.Nodes, n), made{n, bound}
	return n
}

func (b *builder) bind(d *NodeDef, inputs []dense.DType) (*op.Node, error) {
	sig, err := b.source.signature(d.Op)
	if err != nil {
		return nil, err
	}
	var room [256]byte
	key, common := d.appendBinding(room[:0], inputs)
	if !common || len(b.attrs) > 0 || sig.Attr("shared_name") != nil { // that defaults to the node's name
		return b.bindAnew(d, sig, inputs)
	}
	if like := b.source.bindings[string(key)]; like != nil {
		return like.Twin(), nil
	}
	bound, err := b.bindAnew(d, sig, inputs)
	if err == nil {
		b.source.bindings[string(key)] = bound.Twin()
	}
	return bound, err
}

func (b *builder) bindAnew(d *NodeDef, sig *op.Signature, inputs []dense.DType) (*op.Node, error) {
	attrs, err := b.source.nodeAttrs(d, sig, b.attrs)
	if err != nil {
		return nil, err
	}
	if value := attrs.Tensor("value"); d.Op == "Const" && value.Valid() {
		if value.DType() != attrs.Type("dtype") {
			return nil, status.Invalidf("its value is %s, but its dtype is %s", value.Type(), attrs.Type("dtype"))
		}
		attrs["value"] = value.Constant()
	}
	return op.BindSignature(sig, attrs, inputs)
}

// callOf returns the call that stands for a node whose op is the name of a function, as TensorFlow 1 wrote calls.
func callOf(f *op.Node) (*op.Node, error) {
	name := "PartitionedCall"
	if f.Sig.Stateful {
		name = "StatefulPartitionedCall"
	}
	return op.Bind(name, op.Attrs{"f": op.Func{Name: f.Op, Attrs: f.Attrs}, "Tout": f.OutTypes}, f.InTypes)
}

// resolve returns the data edges and the control dependencies in a list of inputs.
func (b *builder) resolve(inputs []ref) (edges []graph.Edge, control []*graph.Node, err error) {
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
func (b *builder) edges(r ref) ([]graph.Edge, error) {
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

func inFunction(name string, err error) error { return fmt.Errorf("function %q: %w", name, err) }

// expand turns n into a call, if it is a composite.
func expand(n *graph.Node) {
	if graph.Composite(n.Op) == nil {
		return
	}
	if body, err := graph.Composite(n.Op)(n.Node); err == nil {
		attrs := op.Attrs{"f": op.Func{Name: body.Name}, "Tout": n.OutTypes}
		n.Node, n.Bodies = op.Must(op.Bind("StatefulPartitionedCall", attrs, n.InTypes)), []*graph.Graph{body}
	}
}

// unsupported returns the parts of d that cannot be run, if it is a composite.
func (s *Source) unsupported(d *NodeDef) (parts graph.Unsupported) {
	if graph.Composite(d.Op) == nil {
		return nil
	}
	attrs, _ := s.decodeAttrs(d.raw, fieldnum.NodeDef_Attr, nil) // Import reports the error
	if n, err := s.newBuilder("", nil).bind(d, attrs.Types("Tin")); err == nil {
		_, err = graph.Composite(d.Op)(n)
		errors.As(err, &parts)
	}
	return parts
}
