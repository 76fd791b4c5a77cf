package eager

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
)

// Switches is the part of the optimizer's options that a scope can override.
type Switches struct {
	Disable   optimize.Pass
	MinNodes  int
	Recompute bool
}

// Apply sets the switches in o.
func (w Switches) Apply(o *optimize.Options) {
	o.Disable, o.MinNodes, o.Recompute = w.Disable, w.MinNodes, w.Recompute
}

// SwitchesOf returns the switches of o.
func SwitchesOf(o optimize.Options) Switches { return Switches{o.Disable, o.MinNodes, o.Recompute} }

// WithSwitches returns a scope whose calls are optimized as w says.
func (s *Scope) WithSwitches(w Switches) *Scope {
	return s.derive(func(d *Scope) {
		d.switches = &w
		if w == SwitchesOf(s.rt.config.Optimize) {
			d.switches = nil
		}
	})
}

// Switches returns how the scope's calls are optimized.
func (s *Scope) Switches() Switches {
	if s.switches != nil {
		return *s.switches
	}
	return SwitchesOf(s.rt.config.Optimize)
}

// Under returns f as the scope calls it: itself, or a twin that keeps the plans for the scope's switches.
func (f *Function) Under(s *Scope) *Function {
	if s.switches == nil || (f.switches != nil && *f.switches == *s.switches) {
		return f
	}
	twin, ok := f.twins.Load(*s.switches)
	if !ok {
		twin, _ = f.twins.LoadOrStore(*s.switches,
			&Function{graph: f.graph, options: f.options, captures: f.captures, switches: s.switches})
	}
	return twin.(*Function)
}

// GraphPass rewrites a serialized GraphDef. The nodes named in keep must stay, with their dtypes and meaning.
type GraphPass func(graphDef []byte, keep []string) ([]byte, error)

// OptimizeFor returns the optimizer's options for f on a device of the given type, with the user's passes for that.
func (rt *Runtime) OptimizeFor(f *Function, deviceType string) optimize.Options {
	options := rt.config.Optimize
	if f.switches != nil {
		f.switches.Apply(&options)
	}
	for _, pass := range rt.config.Passes[deviceType] {
		options.Custom = append(slices.Clip(options.Custom), pass.apply)
	}
	return options
}

func (pass GraphPass) apply(g *graph.Graph) (*graph.Graph, error) {
	def, cut, err := graphdef.Export(g, graph.BodiesOf(g))
	if err != nil {
		return nil, err
	}
	encoded, err := proto.Marshal(def)
	if err != nil {
		return nil, err
	}
	keep := slices.Clone(cut.Targets)
	for _, tensor := range slices.Concat(cut.Feeds, cut.Fetches) {
		name, _, _ := strings.Cut(tensor, ":")
		keep = append(keep, name)
	}
	slices.Sort(keep)
	if encoded, err = pass(encoded, slices.Compact(keep)); err != nil {
		return nil, status.Errorf(status.CodeOf(err), "a graph pass failed: %w", err)
	}
	rewritten, err := reimport(encoded, cut)
	if err != nil {
		return nil, status.Invalidf("a graph pass returned a bad graph: %w", err)
	}
	dtype := func(in *graph.Node) dense.DType { return in.OutTypes[0] }
	if !slices.Equal(xslices.Map(rewritten.Inputs, dtype), xslices.Map(g.Inputs, dtype)) ||
		!slices.Equal(graph.Types(rewritten.Outputs), graph.Types(g.Outputs)) {
		return nil, status.Invalidf("a graph pass changed the dtype of an input or an output")
	}
	return rewritten, nil
}

func reimport(graphDef []byte, cut graphdef.Cut) (*graph.Graph, error) {
	source, err := graphdef.NewSource(graphDef, nil)
	if err != nil {
		return nil, err
	}
	g, err := source.Import(cut)
	if err != nil {
		return nil, err
	}
	return graph.Link(g, source)
}
