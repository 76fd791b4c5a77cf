package graphdef

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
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
	versions := protowire.AppendVarint(protowire.AppendTag(nil, fieldnum.VersionDef_Producer, protowire.VarintType), Producer)
	return encoded.With(fieldnum.GraphDef_Library, library).With(fieldnum.GraphDef_Versions, versions)
}

func (s *Source) hasRank(placeholder *NodeDef) bool {
	n, err := s.bindAlone(placeholder)
	return err == nil && n.Shape("shape").Ranked
}
