package eager

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/op"
)

// library holds a runtime's named functions. A call keeps its Function, so removing one never disturbs a call.
type library struct {
	mu        sync.RWMutex
	functions map[string]*Function
}

func (l *library) find(name string) *Function {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.functions[name]
}

// Function implements graph.Library.
func (l *library) Function(attr op.Func) (*graph.Graph, error) {
	f := FunctionOf(attr)
	if f == nil {
		f = l.find(attr.Name)
	}
	switch {
	case f == nil:
		return nil, noFunction(attr.Name)
	case len(f.captures) > 0:
		return nil, status.Invalidf("function %q captures tensors, so it can be called but not named in an attribute",
			attr.Name)
	case f.options.Library == graph.Library(l): // may call itself, which only the outer Link can notice
		return f.graph, nil
	}
	return f.Graph()
}

// layered is a function's own library, which may be nil, over a runtime's.
type layered struct {
	own    graph.Library
	shared *library
}

func (l layered) Function(attr op.Func) (*graph.Graph, error) {
	if l.own == nil || FunctionOf(attr) != nil {
		return l.shared.Function(attr)
	}
	return l.own.Function(attr)
}

func noFunction(name string) error {
	return status.Errorf(status.NotFound, "there is no function named %q", name)
}

// AddFunction makes f callable by name, like an op.
func (rt *Runtime) AddFunction(name string, f *Function) error {
	if _, err := op.SignatureOf(name); err == nil || name == "" {
		return status.Invalidf("a function cannot be named %q, which is empty or the name of an op", name)
	}
	if rt.config.Err != nil {
		return rt.config.Err
	}
	l := &rt.library
	l.mu.Lock()
	defer l.mu.Unlock()
	if old := l.functions[name]; old != nil && old != f {
		return status.Errorf(status.AlreadyExists, "there is already a function named %q", name)
	}
	l.functions[name] = f
	return nil
}

// RemoveFunction takes a name out of the library, and clears the caches. Calls that were issued already still finish.
func (rt *Runtime) RemoveFunction(name string) error {
	l := &rt.library
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.functions[name] == nil {
		return noFunction(name)
	}
	delete(l.functions, name)
	rt.ClearCaches() // of whatever was linked to it
	return nil
}

// FindFunction returns the named function, or nil.
func (rt *Runtime) FindFunction(name string) *Function { return rt.library.find(name) }

// FunctionNames returns the names in the library, sorted.
func (rt *Runtime) FunctionNames() []string {
	rt.library.mu.RLock()
	defer rt.library.mu.RUnlock()
	return slices.Sorted(maps.Keys(rt.library.functions))
}

// AddFunctionDef adds a serialized FunctionDef under its own name. Sites gives, by node name, the source line to report
// when that node fails. The functions that it calls are looked up in the library when it first runs.
func (rt *Runtime) AddFunctionDef(def []byte, sites map[string]string) (*Function, error) {
	var parsed tfpb.FunctionDef
	if err := tfpb.Unmarshal(def, &parsed); err != nil || parsed.GetSignature().GetName() == "" {
		return nil, status.Invalidf("the %d bytes are not a FunctionDef with a name", len(def))
	}
	library := tfpb.Raw{}.With(fieldnum.FunctionDefLibrary_Function, def)
	source, err := graphdef.NewSource(tfpb.Raw{}.With(fieldnum.GraphDef_Library, library), nil)
	if err != nil {
		return nil, err
	}
	name := parsed.GetSignature().GetName()
	g, err := source.Function(op.Func{Name: name})
	if err != nil {
		return nil, err
	}
	for _, n := range g.Nodes {
		n.Site = cmp.Or(sites[n.Name], n.Site)
	}
	f := NewFunction(g, FunctionOptions{Library: &rt.library})
	return f, rt.AddFunction(name, f)
}
