package graphdef

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// Producer is the GraphDef version of TensorFlow 2.19, whose op signatures we write.
const Producer = 2129

// Export returns g as a GraphDef, with the functions of lib that it calls, and the cut of it that is equal to g.
// Names are changed where TensorFlow would not accept them, and control edges keep the order of stateful nodes.
func Export(g *graph.Graph, lib graph.Library) (*tfpb.GraphDef, Cut, error) {
	e := newExporter(g, false)
	nodes, err := e.nodes()
	if err != nil {
		return nil, Cut{}, err
	}
	library, err := ExportLibrary(lib, functionsOf(g, lib)...)
	if err != nil {
		return nil, Cut{}, err
	}
	c := Cut{
		Name:    g.Name,
		Feeds:   xslices.Map(g.Inputs, func(n *graph.Node) string { return e.tensor(n.Out(0)) }),
		Fetches: xslices.Map(g.Outputs, e.tensor),
		Targets: xslices.Map(g.Targets, func(n *graph.Node) string { return e.names[n] }),
	}
	return &tfpb.GraphDef{Node: nodes, Library: library, Versions: &tfpb.VersionDef{Producer: Producer}}, c, nil
}

// ExportLibrary returns the given functions of lib, and all that they call.
func ExportLibrary(lib graph.Library, functions ...op.Func) (*tfpb.FunctionDefLibrary, error) {
	library, done := new(tfpb.FunctionDefLibrary), map[string]*graph.Graph{}
	for pending := slices.Clone(functions); len(pending) > 0; pending = pending[1:] {
		f := pending[0]
		g, err := graph.Find(lib, f)
		if err != nil {
			return nil, err
		}
		if earlier := done[f.Name]; earlier == g {
			continue
		} else if earlier != nil {
			return nil, status.Errorf(status.Unimplemented, "function %q is used with several sets of attributes", f.Name)
		}
		def, err := ExportFunction(f.Name, g)
		if err != nil {
			return nil, err
		}
		done[f.Name], library.Function = g, append(library.Function, def)
		pending = append(pending, functionsOf(g, lib)...)
	}
	return library, nil
}

// functionsOf returns the callees of g's nodes, and then the gradient functions of ours that they name and lib has.
func functionsOf(g *graph.Graph, lib graph.Library) []op.Func {
	var callees, gradients []op.Func
	for _, n := range g.Nodes {
		callees = append(callees, n.Callees()...)
		if _, ours := n.Attrs[graph.FlowsAttr]; ours {
			f := op.Func{Name: n.Str(graph.OverrideAttr)}
			if _, err := graph.Find(lib, f); err == nil {
				gradients = append(gradients, f)
			}
		}
	}
	return append(callees, gradients...)
}

// ExportFunction returns g as a function of the given name.
func ExportFunction(name string, g *graph.Graph) (*tfpb.FunctionDef, error) {
	e := newExporter(g, true)
	f := newFunction(name)
	var err error
	if f.NodeDef, err = e.nodes(); err == nil {
		f.Attr, err = wire.AttrsProto(g.Attrs)
	}
	if err != nil {
		return nil, inFunction(name, err)
	}
	for i, n := range g.Inputs {
		f.Signature.InputArg = append(f.Signature.InputArg, argDef(e.names[n], n.Out(0)))
		shapes, err := wire.AttrsProto(op.Attrs{"_output_shapes": []op.Shape{n.Shape("shape")}})
		if err != nil {
			return nil, inFunction(name, err)
		}
		f.ArgAttr[uint32(i)] = &tfpb.FunctionDef_ArgAttrs{Attr: shapes}
	}
	for _, output := range g.Outputs {
		result := e.unique("output")
		f.Signature.OutputArg, f.Ret[result] = append(f.Signature.OutputArg, argDef(result, output)), e.tensor(output)
	}
	for _, n := range g.Targets {
		if target := e.names[n]; !e.args[n] && f.ControlRet[target] == "" {
			f.Signature.ControlOutput, f.ControlRet[target] = append(f.Signature.ControlOutput, target), target
		}
	}
	f.Signature.IsStateful = g.Effect() != op.NoEffect
	return f, nil
}

func newFunction(name string) *tfpb.FunctionDef {
	return &tfpb.FunctionDef{
		Signature: &tfpb.OpDef{Name: name}, Ret: map[string]string{}, ControlRet: map[string]string{},
		ArgAttr: map[uint32]*tfpb.FunctionDef_ArgAttrs{},
	}
}

func argDef(name string, e graph.Edge) *tfpb.OpDef_ArgDef {
	return &tfpb.OpDef_ArgDef{Name: name, Type: wire.DTypeProto(e.DType())}
}

// exporter names and writes the nodes of one graph.
type exporter struct {
	g        *graph.Graph
	function bool
	args     map[*graph.Node]bool // inputs of a function, which are not written as nodes
	names    map[*graph.Node]string
	uses     map[string]int
}

func newExporter(g *graph.Graph, function bool) *exporter {
	g = g.Pruned() // the control edges between stateful nodes would revive the unused ones
	e := &exporter{g, function, map[*graph.Node]bool{}, map[*graph.Node]string{}, map[string]int{}}
	for _, n := range g.Inputs {
		e.args[n] = function
	}
	for _, n := range g.Nodes {
		if e.args[n] {
			e.names[n] = e.unique(argumentName(n.Name))
		} else {
			e.names[n] = e.unique(nodeName(n.Name))
		}
	}
	return e
}

// byName returns n with its callees stripped of private attributes, such as those that carry a function's graph.
func byName(n *op.Node) *op.Node {
	callees := n.Callees()
	if callees == nil {
		return n
	}
	return n.WithCallees(xslices.Map(callees, func(f op.Func) op.Func {
		f.Attrs = maps.Clone(f.Attrs)
		maps.DeleteFunc(f.Attrs, func(name string, _ any) bool { return strings.HasPrefix(name, "_") })
		return f
	}))
}

// nodeName returns name as TensorFlow allows that of a node to be.
func nodeName(name string) string {
	isLetter := func(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }
	if name == "" || !isLetter(rune(name[0])) {
		name = "n" + name
	}
	return strings.Map(func(r rune) rune {
		if isLetter(r) || '0' <= r && r <= '9' || strings.ContainsRune("/.-", r) {
			return r
		}
		return '_'
	}, name)
}

// argumentName is nodeName for the arguments of functions, which are held to a stricter rule.
func argumentName(name string) string { return nodeName(strings.ToLower(graph.Identifier(name))) }

func nodeProto(n *graph.Node, name string, inputs []string) (*tfpb.NodeDef, error) {
	attrs, err := wire.AttrsProto(byName(n.Node).Attrs)
	if err != nil {
		return nil, status.At(err, n.Op, n.Name, "")
	}
	return &tfpb.NodeDef{Name: name, Op: n.Op, Input: inputs, Device: n.Device, Attr: attrs}, nil
}

func (e *exporter) unique(base string) string {
	name := base
	for e.uses[name] > 0 {
		name = base + "_" + strconv.Itoa(e.uses[base])
		e.uses[base]++
	}
	e.uses[name]++
	return name
}

func (e *exporter) tensor(edge graph.Edge) string {
	n, index := edge.Node, edge.Index
	if e.args[n] {
		return e.names[n]
	}
	for _, arg := range n.Sig.Outputs {
		if e.function && index < n.Length(arg) {
			return fmt.Sprintf("%s:%s:%d", e.names[n], arg.Name, index)
		}
		index -= n.Length(arg)
	}
	return fmt.Sprintf("%s:%d", e.names[n], edge.Index)
}

func (e *exporter) nodes() ([]*tfpb.NodeDef, error) {
	var defs []*tfpb.NodeDef
	var lastStateful *graph.Node
	conditional := e.g.Conditional() // an edge from one of these would pass on its deadness
	for _, n := range e.g.Nodes {
		if e.args[n] {
			continue
		}
		def, err := nodeProto(n, e.names[n], xslices.Map(n.In, e.tensor))
		if err != nil {
			return nil, err
		}
		control := n.Control
		// Those without inputs only make handles, and a _Send must not wait for what may be waiting for it.
		if n.IsEffect() && len(n.In) > 0 && !conditional[n] && !n.Transfers() {
			if lastStateful != nil && !slices.Contains(control, lastStateful) {
				control = append(slices.Clip(control), lastStateful)
			}
			lastStateful = n
		}
		for _, c := range control {
			def.Input = append(def.Input, "^"+e.names[c])
		}
		defs = append(defs, def)
	}
	return defs, nil
}
