package task

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"google.golang.org/protobuf/proto"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/cluster/internal/dataflow"
	"github.com/runnel-ml/runnel/cluster/internal/remapped"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/op"
)

// library holds a client's functions. Most are never called on this task, so they are only read when they are.
type library struct {
	mu        sync.Mutex
	functions map[string]*definition
}

type definition struct {
	encoded   tfpb.Raw
	nested    [][]byte // functions that came with it, and are its alone
	component bool
	instances *simplelru.LRU[string, *instance] // by operationKey
}

// instance is a function with its attributes fixed.
type instance struct {
	Function
	asComponent func() (*dataflow.Program, error)
}

func functionName(def tfpb.Raw) string {
	return string(def.Get(fieldnum.FunctionDef_Signature).Get(fieldnum.OpDef_Name))
}

func (l *library) add(r *pb.RegisterFunction) error {
	name := functionName(r.FunctionDef)
	if name == "" {
		return status.Invalidf("the function to register has no name")
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.functions == nil {
		l.functions = map[string]*definition{}
	}
	instances, _ := simplelru.NewLRU[string, *instance](cachedOps, nil) // fails only for a size below one
	l.functions[name] = &definition{
		encoded: r.FunctionDef, nested: r.GetLibrary().GetFunction(), component: r.IsComponentFunction,
		instances: instances,
	}
	return nil
}

func (l *library) remove(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.functions, name)
}

func (l *library) has(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.functions[name] != nil
}

// instance returns the function that an operation calls. If it is an op that calls others, then n is that op.
func (l *library) instance(o *pb.Operation, key string, n *op.Node, options optimize.Options) (*instance, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	name := o.Name
	if n != nil {
		name = n.Callees()[0].Name
	}
	def := l.functions[name]
	if def == nil {
		return nil, status.Errorf(status.NotFound, "there is no function named %q", name)
	}
	if f, ok := def.instances.Get(key); ok {
		return f, nil
	}
	source, err := l.source(def, n)
	if err != nil {
		return nil, err
	}
	var g *graph.Graph
	if n != nil {
		g = graph.OfNode(n)
	} else if attrs, err := decodeAttrs(o.Attrs); err != nil {
		return nil, err
	} else if g, err = source.Function(op.Func{Name: name, Attrs: attrs}); err != nil {
		return nil, err
	}
	if g, err = graph.Link(g, source); err != nil {
		return nil, err
	}
	f := &instance{Function: Function{Graph: g, Options: plan.Options{Library: source, Optimize: options}}}
	f.asComponent = sync.OnceValues(func() (*dataflow.Program, error) { return dataflow.Compile(g, f.Options) })
	def.instances.Add(key, f)
	return f, nil
}

// source returns a function, those that n names, and all that they call, in the form that the importer takes.
func (l *library) source(root *definition, n *op.Node) (*graphdef.Source, error) {
	known, pending := map[string][]byte{}, []string{functionName(root.encoded)}
	for _, def := range root.nested {
		known[functionName(def)] = def
	}
	if n != nil {
		for _, f := range n.Callees() {
			pending = append(pending, f.Name)
		}
	}
	lib, seen := new(tfpb.FunctionDefLibrary), map[string]bool{}
	for ; len(pending) > 0; pending = pending[1:] {
		name := pending[0]
		encoded := known[name]
		if def := l.functions[name]; def != nil && (encoded == nil || def == root) {
			encoded = def.encoded
		}
		if encoded == nil || seen[name] {
			continue
		}
		seen[name] = true
		def := new(tfpb.FunctionDef)
		if err := tfpb.Unmarshal(encoded, def); err != nil {
			return nil, status.Invalidf("function %q is malformed: %w", name, err)
		}
		pending = append(pending, adapt(def, root.component && len(lib.Function) == 0)...)
		lib.Function = append(lib.Function, def)
	}
	encoded, err := proto.Marshal(&tfpb.GraphDef{Library: lib})
	if err != nil {
		return nil, err
	}
	return graphdef.NewSource(encoded, nil)
}

// adapt undoes what only TensorFlow's runtime understands in a function, and returns the names that it may be calling.
func adapt(def *tfpb.FunctionDef, component bool) (callees []string) {
	for _, n := range def.NodeDef {
		remapped.Restore(n)
		// A component does not list its effects: every stateful node runs, _Send above all.
		if sig, err := op.SignatureOf(n.Op); err != nil {
			callees = append(callees, n.Op)
		} else if sig.Effect() == op.Writes && component {
			if def.ControlRet == nil {
				def.ControlRet = map[string]string{}
			}
			def.ControlRet["^"+n.Name] = n.Name
		}
		for _, value := range n.Attr {
			for _, f := range append(value.GetList().GetFunc(), value.GetFunc()) {
				if f != nil {
					callees = append(callees, f.Name)
				}
			}
		}
	}
	return callees
}
