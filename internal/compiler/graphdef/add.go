package graphdef

import (
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
)

// Addition is what is to join the main graph of a Source together, or not at all.
type Addition struct {
	// Nodes have names that are not taken. Each input is an output of a described node, or of one before it here.
	Nodes []*graph.Node

	// Functions become the Source's own. They run as they are, and are encoded only for those who read the GraphDef.
	Functions map[string]*graph.Graph

	// Widened nodes replace those of their names, whose inputs they take over. Each must give the same outputs and
	// effects, followed by any further outputs, so that what was imported before stays valid.
	Widened []*graph.Node
}

// Add adds all of a, or nothing.
func (s *Source) Add(a Addition) error {
	encoded, err := a.encode()
	if err != nil {
		return err
	}
	widened, err := xslices.TryMap(a.Widened, func(n *graph.Node) (tfpb.Raw, error) {
		def, err := nodeProto(n, n.Name, s.Node(n.Name).Inputs())
		if err != nil {
			return nil, err
		}
		return deterministic.Marshal(def)
	})
	if err == nil {
		_, err = s.Extend(encoded)
	}
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, g := range a.Functions {
		g.Forget()
		s.functions[name].graph = g
	}
	s.widen(widened)
	return nil
}

// Reserve waits for the turn to pick new names, and returns the function to call once they have been added.
func (s *Source) Reserve() (release func()) {
	s.naming.Lock()
	return s.naming.Unlock
}

var deterministic = proto.MarshalOptions{Deterministic: true}

func (a *Addition) encode() (tfpb.Raw, error) {
	library := new(tfpb.FunctionDefLibrary)
	for _, name := range slices.Sorted(maps.Keys(a.Functions)) {
		def, err := ExportFunction(name, a.Functions[name])
		if err != nil {
			return nil, err
		}
		library.Function = append(library.Function, def)
	}
	nodes, err := xslices.TryMap(a.Nodes, func(n *graph.Node) (*tfpb.NodeDef, error) {
		inputs := xslices.Map(n.In, func(e graph.Edge) string { return strings.TrimSuffix(e.String(), ":0") })
		for _, before := range n.Control {
			inputs = append(inputs, "^"+before.Name)
		}
		return nodeProto(n, n.Name, inputs)
	})
	if err != nil {
		return nil, err
	}
	return deterministic.Marshal(&tfpb.GraphDef{Node: nodes, Library: library, Versions: &tfpb.VersionDef{Producer: Producer}})
}

func (s *Source) widen(nodes []tfpb.Raw) {
	if len(nodes) == 0 {
		return
	}
	for _, raw := range nodes {
		old := s.nodes[string(raw.Get(fieldnum.NodeDef_Name))]
		s.nodes[old.Name] = &NodeDef{
			Name: old.Name, Op: string(raw.Get(fieldnum.NodeDef_Op)), raw: raw, position: old.position, inputs: old.inputs,
		}
		if old.described != nil {
			for i, fact := range old.described.Facts {
				s.refined[port{old.Name, i}] = fact.Shape
			}
		}
	}
	for _, d := range s.nodes {
		d.described = nil // it may lead to an old node
	}
}
