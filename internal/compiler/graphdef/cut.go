package graphdef

import (
	"errors"
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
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
	b := s.newImporter(c.Name, nil)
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

// unsupported returns the parts of d that cannot be run, if it is a composite.
func (s *Source) unsupported(d *NodeDef) (parts graph.Unsupported) {
	if graph.Composite(d.Op) == nil {
		return nil
	}
	attrs, _ := s.decodeAttrs(d.raw, fieldnum.NodeDef_Attr, nil) // Import reports the error
	if n, err := s.bind(d, attrs.Types("Tin"), nil); err == nil {
		_, err = graph.Composite(d.Op)(n)
		errors.As(err, &parts)
	}
	return parts
}

// RunsAs returns the op that does the work of the named one in an imported graph.
func RunsAs(name string) string {
	if sig := successor(name); sig != nil {
		name = sig.Name
	}
	switch name {
	case "Enter", "Exit", "NextIteration", "LoopCond":
		return "While"
	case switchN:
		return "Switch"
	}
	return name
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
