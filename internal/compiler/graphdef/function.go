package graphdef

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/op"
)

// Function imports a function, as Import does a cut. Its inputs are of unknown shape.
func (s *Source) Function(fn op.Func) (*graph.Graph, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.functions[fn.Name]
	if f == nil {
		return nil, status.Errorf(status.NotFound, "there is no function named %q", fn.Name)
	}
	if f.graph != nil {
		return f.graph, nil
	}
	if err := s.index(f); err != nil {
		return nil, err
	}
	g, err := s.instantiate(f, fn.Attrs)
	if err != nil {
		return nil, inFunction(f.name, err)
	}
	return g, nil
}

// index finds the nodes that a function's results and effects need.
func (s *Source) index(f *functionDef) (err error) {
	if f.selection == nil {
		if f.selection, err = s.selectBody(f); err != nil {
			f.selection = nil
			return inFunction(f.name, err)
		}
	}
	return nil
}

func (s *Source) selectBody(f *functionDef) (*selection, error) {
	sig, err := f.signature()
	if err != nil {
		return nil, err
	}
	nodes, err := indexNodes(f.raw, fieldnum.FunctionDef_NodeDef)
	if err != nil {
		return nil, err
	}
	returned := map[string]string{}
	for entry := range f.raw.All(fieldnum.FunctionDef_Ret) {
		returned[string(entry.Get(fieldnum.MapEntry_Key))] = string(entry.Get(fieldnum.MapEntry_Value))
	}
	f.results, f.effects = nil, nil
	for _, output := range sig.Outputs {
		if returned[output.Name] == "" {
			return nil, status.Invalidf("its result %s has no value", output.Name)
		}
		f.results = append(f.results, parseRef(returned[output.Name]))
	}
	for entry := range f.raw.All(fieldnum.FunctionDef_ControlRet) {
		f.effects = append(f.effects, ref{port: port{node: string(entry.Get(fieldnum.MapEntry_Value))}, control: true})
	}
	if f.effects == nil { // older functions do not list their effects: every op that writes runs
		for _, d := range nodes.inOrder() {
			if sig, err := s.signature(d.Op); err == nil && sig.Effect() == op.Writes {
				f.effects = append(f.effects, ref{port: port{node: d.Name}, control: true})
			}
		}
	}
	args := make(map[string]bool, len(sig.Inputs))
	for _, arg := range sig.Inputs {
		args[arg.Name] = true
	}
	given := func(r ref) bool { return args[r.node] && r.output == "" && (!r.control || nodes[r.node] == nil) }
	sel, err := nodes.reach(slices.Concat(f.results, f.effects), given)
	if err != nil {
		return nil, err
	}
	effects := len(f.effects)
	for _, name := range f.captured { // one that only a gradient needs becomes a target, which the optimizer drops
		if d := nodes[name]; d != nil {
			if _, needed := slices.BinarySearchFunc(sel.defs, d, byPosition); !needed {
				f.effects = append(f.effects, ref{port: port{node: name}, control: true})
			}
		}
	}
	if len(f.effects) == effects {
		return sel, nil
	}
	return nodes.reach(slices.Concat(f.results, f.effects), given)
}

func (s *Source) instantiate(f *functionDef, given op.Attrs) (*graph.Graph, error) {
	declared := xslices.Map(f.sig.Attrs, func(def op.AttrDef) string { return def.Name })
	// Binding the arguments as if they were results gives their dtypes from the attributes alone.
	args, err := op.BindSignature(&op.Signature{Outputs: f.sig.Inputs, Attrs: f.sig.Attrs}, given.Only(declared...), nil)
	if err != nil {
		return nil, err
	}
	key := string(args.AppendKey(nil))
	if g := f.instances[key]; g != nil {
		return g, nil
	}
	b, types := s.newImporter(f.name, args.Attrs), args.OutTypes
	for _, arg := range f.sig.Inputs {
		edges := make([]graph.Edge, args.Length(arg))
		for i := range edges {
			if n := len(b.g.Inputs); n > 0 && b.g.Inputs[n-1].OutTypes[0] == types[0] { // as a model's many weights have
				edges[i] = b.g.AddPlaceholder(arg.Name, b.g.Inputs[n-1].Node)
			} else {
				edges[i] = b.g.AddInput(arg.Name, types[0], op.Shape{})
			}
			types = types[1:]
		}
		b.args[arg.Name] = edges
	}
	if b.g.Attrs, err = s.decodeAttrs(f.raw, fieldnum.FunctionDef_Attr, args.Attrs); err != nil {
		return nil, err
	}
	g, err := b.build(f.selection, f.results, f.effects)
	if err != nil {
		return nil, err
	}
	if f.instances == nil {
		f.instances = map[string]*graph.Graph{}
	}
	f.instances[key] = g
	return g, nil
}
