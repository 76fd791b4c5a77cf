package graphdef

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// SourceOf is set by package session. It returns the Source behind one of that package's graphs.
var SourceOf func(sessionGraph any) *Source

// Len returns the number of nodes in the main graph.
func (s *Source) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.nodes)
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
	s.refine(port{e.Node.Name, e.Index}, e.Shape())
	return nil
}

// Excerpt is a part of a main graph that is to become a function, with the Cut's name, feeds, fetches and targets.
type Excerpt struct {
	Cut
	Body                    []string // if nil, every node that is not fed
	FetchNames, TargetNames []string // if nil, they follow from the nodes
}

// excerpter writes one Excerpt.
type excerpter struct {
	exporter // names the nodes
	source   *Source
	def      *tfpb.FunctionDef
	feeds    map[graph.Edge]string
	targets  map[string]bool
}

// Excerpt returns a part of the main graph as a function. Unlike Import and ExportFunction, it leaves the nodes as they
// are. Its stateful nodes run whether or not a result needs them.
func (s *Source) Excerpt(part Excerpt) (def *tfpb.FunctionDef, err error) {
	defer func() {
		if p := recover(); p != nil {
			def, err = nil, inFunction(part.Name, status.Recovered(p))
		}
	}()
	e := &excerpter{
		exporter: exporter{function: true, names: map[*graph.Node]string{}, uses: map[string]int{}},
		source:   s,
		feeds:    map[graph.Edge]string{},
		targets:  map[string]bool{},
		def: &tfpb.FunctionDef{
			Signature: &tfpb.OpDef{Name: part.Name}, Ret: map[string]string{}, ControlRet: map[string]string{},
		},
	}
	for _, name := range part.FetchNames {
		if e.unique(name) != name {
			return nil, status.Invalidf("two outputs are named %q", name)
		}
	}
	fed := map[string]bool{}
	for _, feed := range part.Feeds {
		fed[e.addInput(feed, part.Body == nil).Name] = true
	}
	if part.Body == nil {
		for _, d := range s.Nodes() {
			if !fed[d.Name] {
				part.Body = append(part.Body, d.Name)
			}
		}
	}
	for _, name := range part.Body {
		e.names[e.node(name)] = e.unique(name)
	}
	for i, name := range part.Targets {
		if part.TargetNames != nil {
			name = part.TargetNames[i]
		}
		e.addTarget(name, strings.TrimPrefix(e.input("^"+part.Targets[i]), "^"))
	}
	for _, name := range part.Body {
		e.addNode(name)
	}
	for i, fetch := range part.Fetches {
		edge, name := op.Must(s.DescribeTensor(fetch)), ""
		if part.FetchNames != nil {
			name = part.FetchNames[i]
		} else {
			name = e.unique(argumentName(edge.Node.Name))
		}
		e.def.Signature.OutputArg = append(e.def.Signature.OutputArg, argDef(name, edge))
		e.def.Ret[name] = e.input(fetch)
	}
	return e.def, nil
}

func refuse(format string, args ...any) { op.Must(0, status.Invalidf(format, args...)) }

func argDef(name string, e graph.Edge) *tfpb.OpDef_ArgDef {
	return &tfpb.OpDef_ArgDef{Name: name, Type: wire.DTypeProto(e.DType())}
}

// argumentName returns a node's name as the stricter rule for arguments allows it.
func argumentName(node string) string {
	name := strings.ToLower(graph.Identifier(node))
	if !isLetter(rune(name[0])) {
		return "n" + name
	}
	return name
}

func (e *excerpter) node(name string) *graph.Node {
	d := e.source.Node(name)
	if d == nil {
		refuse("there is no node named %q", name)
	}
	return op.Must(e.source.Describe(d))
}

func (e *excerpter) addInput(tensor string, whole bool) *graph.Node {
	edge := op.Must(e.source.DescribeTensor(tensor))
	if e.feeds[edge] != "" {
		refuse("%q is an input twice", tensor)
	}
	if whole && len(edge.Node.OutTypes) > 1 {
		refuse("input %q is one of several outputs of its node, so the nodes of the body must be listed", tensor)
	}
	e.feeds[edge] = e.unique(argumentName(edge.Node.Name))
	e.def.Signature.InputArg = append(e.def.Signature.InputArg, argDef(e.feeds[edge], edge))
	return edge.Node
}

// input returns how the function spells an input of a node of the graph.
func (e *excerpter) input(name string) string {
	before, control := strings.CutPrefix(name, "^")
	edge, mark := graph.Edge{Node: e.node(before)}, "^"
	if !control {
		edge, mark = op.Must(e.source.DescribeTensor(name)), ""
	}
	switch {
	case e.feeds[edge] != "":
		return mark + e.feeds[edge]
	case e.names[edge.Node] == "":
		refuse("%q is used, but is neither an input nor in the body", name)
	case control:
		return mark + e.names[edge.Node]
	}
	return e.tensor(edge)
}

func (e *excerpter) addNode(name string) {
	n, def := e.node(name), new(tfpb.NodeDef)
	if err := tfpb.Unmarshal(e.source.Node(name).raw, def); err != nil {
		op.Must(0, fmt.Errorf("node %q: %w", name, err))
	}
	if slices.ContainsFunc(n.Sig.Outputs, func(arg op.Arg) bool { return arg.Ref }) {
		refuse("%q makes a reference, which a function cannot hold", name)
	}
	def.Name = e.names[n]
	for i, in := range def.GetInput() {
		def.Input[i] = e.input(in)
	}
	e.def.NodeDef = append(e.def.NodeDef, def)
	if n.Sig.Effect() != op.NoEffect {
		e.def.Signature.IsStateful = true
		e.addTarget(def.GetName(), def.GetName())
	}
}

func (e *excerpter) addTarget(name, node string) {
	if !e.targets[node] {
		e.targets[node] = true
		e.def.Signature.ControlOutput, e.def.ControlRet[name] = append(e.def.Signature.ControlOutput, name), node
	}
}
