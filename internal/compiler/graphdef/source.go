package graphdef

import (
	"maps"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/op"
)

// Source is an encoded GraphDef from which graphs are imported. Most of a model's file serves only Python, training or
// saving, so a node or function is decoded only when something needs it. A Source is the Library of its functions, and
// is safe for concurrent use.
type Source struct {
	naming sync.Mutex // see Reserve

	mu        sync.Mutex
	nodes     nodeSet
	functions map[string]*functionDef
	gradients gradientNames
	refined   map[port]op.Shape   // see Refine
	declared  map[string]tfpb.Raw // OpDefs, as the program that wrote the file knew them
	attrs     map[string]attr     // by encoding: most nodes repeat a few short attributes
	bindings  map[string]*op.Node // by appendBinding: most nodes also repeat the whole of another's
	resizable map[*NodeDef]bool   // see isResizable
}

// attr is a decoded entry of a node's attributes.
type attr struct {
	name  string
	value any
}

// Empty returns a Source with no nodes or functions yet.
func Empty() *Source {
	return &Source{
		nodes: nodeSet{}, functions: map[string]*functionDef{}, refined: map[port]op.Shape{},
		gradients: gradientNames{registered: map[string]string{}, ofFunction: map[string]string{}},
		declared:  map[string]tfpb.Raw{}, attrs: map[string]attr{}, bindings: map[string]*op.Node{},
	}
}

// NewSource indexes an encoded GraphDef, which must not change afterwards. Several may be concatenated. opList is an
// encoded OpList with the signatures that the writer used; it may be nil.
func NewSource(graphDef, opList tfpb.Raw) (*Source, error) {
	s := Empty()
	for def := range opList.All(fieldnum.OpList_Op) {
		s.declared[string(def.Get(fieldnum.OpDef_Name))] = def
	}
	nodes, functions, err := indexGraph(graphDef)
	if err != nil {
		return nil, err
	}
	s.nodes, s.functions = nodes, functions
	s.gradients.add(graphDef)
	return s, nil
}

func indexGraph(graphDef tfpb.Raw) (nodeSet, map[string]*functionDef, error) {
	producer := graphDef.Get(fieldnum.GraphDef_Versions).Int(fieldnum.VersionDef_Producer)
	nodes, err := indexNodes(graphDef, fieldnum.GraphDef_Node)
	if err != nil {
		return nil, nil, err
	}
	const lastWithoutUnknownRank = 21
	for _, d := range nodes {
		d.emptyIsUnknown = d.Op == "Placeholder" && producer <= lastWithoutUnknownRank
	}
	functions := map[string]*functionDef{}
	for library := range graphDef.All(fieldnum.GraphDef_Library) {
		if err := library.Check(); err != nil {
			return nil, nil, malformed("the function library", err)
		}
		for f := range library.All(fieldnum.FunctionDefLibrary_Function) {
			name := string(f.Get(fieldnum.FunctionDef_Signature).Get(fieldnum.OpDef_Name))
			functions[name] = &functionDef{name: name, raw: f}
		}
	}
	return nodes, functions, nil
}

// Node returns the node of the main graph with the given name, or that makes the named tensor, or else nil.
func (s *Source) Node(name string) *NodeDef {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nodes[parseRef(name).node]
}

// Nodes returns the nodes of the main graph, in the file's order.
func (s *Source) Nodes() []*NodeDef {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.nodes.inOrder()
}

// Len returns the number of nodes in the main graph.
func (s *Source) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.nodes)
}

// HasFunction reports whether the source defines a function of that name.
func (s *Source) HasFunction(name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.functions[name] != nil
}

// FunctionDefs returns each function as its file gave it, in order of name. They must not be changed.
func (s *Source) FunctionDefs() (defs []tfpb.Raw) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(s.functions)) {
		defs = append(defs, s.functions[name].raw)
	}
	return defs
}
