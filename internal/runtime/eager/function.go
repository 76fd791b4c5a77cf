package eager

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Function is a graph that is called like an op. It owns its plans, which go when it does.
type Function struct {
	graph    *graph.Graph
	options  FunctionOptions
	captures []*tensor.Handle            // the last inputs of the graph, pinned for good
	whole    atomic.Pointer[graph.Graph] // linked

	switches *Switches // set in a twin; see Under
	twins    sync.Map  // by Switches

	mu     sync.Mutex                 // held while compiling
	recent [4]atomic.Pointer[binding] // for the runtimes that called it last, newest first
}

// FunctionOptions is what a function brings along. Everything is optional.
type FunctionOptions struct {
	Library   graph.Library // the functions that the graph names
	Resources *op.Resources // used instead of the runtime's
	Files     op.Files      // likewise, if Resources is set
	Freeze    bool          // see plan.Options; it needs Resources
}

// NewFunction returns g as a function, which is in no runtime's library.
func NewFunction(g *graph.Graph, options FunctionOptions) *Function {
	return &Function{graph: g, options: options}
}

// NewClosure returns a traced graph as a function. Its last inputs stand for the captures, which are pinned for good.
func NewClosure(g *graph.Graph, captures []*tensor.Handle) *Function {
	return &Function{graph: g, captures: captures}
}

// Name returns the name of the function's graph.
func (f *Function) Name() string { return f.graph.Name }

// String tells functions apart in the keys of attributes.
func (f *Function) String() string { return fmt.Sprintf("%s@%p", f.graph.Name, f) }

// Graph returns the unoptimized graph, with bodies linked. Its last inputs stand for the Captures.
func (f *Function) Graph() (*graph.Graph, error) {
	if g := f.whole.Load(); g != nil {
		return g, nil
	}
	g, err := graph.Link(f.graph, f.options.Library)
	f.whole.Store(g)
	return g, err
}

// Options returns what f was made with.
func (f *Function) Options() FunctionOptions { return f.options }

// Rewritten returns a function with f's captures and options, and another graph.
func (f *Function) Rewritten(g *graph.Graph) *Function {
	return &Function{graph: g, options: f.options, captures: f.captures}
}

// GraphWithBackward returns a new linked graph, which says where the function's trace differentiated.
func (f *Function) GraphWithBackward() (*graph.Graph, error) {
	return graph.LinkBackward(f.graph, f.options.Library)
}

// Unlinked returns the graph that f was made with.
func (f *Function) Unlinked() *graph.Graph { return f.graph }

// Closed returns a new linked graph in which captured tensors are constants, and only captured variables are inputs.
func (f *Function) Closed() (*graph.Graph, error) {
	g, err := graph.Link(f.withConstants(), f.options.Library)
	if err != nil {
		return nil, err
	}
	params := len(f.Params())
	for i, h := range slices.Backward(f.captures) {
		if foldable(h) {
			g.Inputs = slices.Delete(g.Inputs, params+i, params+i+1)
		}
	}
	g.Prune()
	return g, nil
}

// NamesVariables reports whether f reaches variables that are not among its inputs, as a model's function does.
func (f *Function) NamesVariables(rt *Runtime) bool { return f.bind(rt).variables != nil }

// Captures returns the tensors and variable handles that a traced function used from outside.
func (f *Function) Captures() []*tensor.Handle { return f.captures }

// Params returns the placeholders of the arguments.
func (f *Function) Params() []*graph.Node {
	return f.graph.Inputs[:len(f.graph.Inputs)-len(f.captures)]
}

// Results returns the edges that the function returns.
func (f *Function) Results() []graph.Edge { return f.graph.Outputs }

// Attr returns an attribute value that refers to f, whether or not a library has it.
func (f *Function) Attr() op.Func {
	return op.Func{Name: f.graph.Name, Attrs: op.Attrs{functionAttr: f}}
}

const functionAttr = "_function"

// FunctionOf returns the function whose Attr this is, or nil for an attribute that only has a name.
func FunctionOf(attr op.Func) *Function {
	f, _ := attr.Attrs[functionAttr].(*Function)
	return f
}

// Environment returns env with the resources and files that f brings along.
func (f *Function) Environment(env *op.Env) op.Env {
	own := *env
	if f.options.Resources != nil {
		own.Resources, own.Files = f.options.Resources, f.options.Files
	}
	return own
}

// withConstants returns the graph with captured host tensors as constants, for the optimizer to fold and pack.
func (f *Function) withConstants() *graph.Graph {
	if len(f.captures) == 0 {
		return f.graph
	}
	g, constants := f.graph.Clone(), map[int]*graph.Node{}
	for i, h := range f.captures {
		if at := len(f.Params()) + i; foldable(h) {
			constants[at] = graph.NewConst(g.Inputs[at].Name, h.Value())
		}
	}
	g.FixInputs(constants)
	return g
}

// foldable reports whether a ready handle can be a constant. A capture is ready: the trace waited for it.
func foldable(h *tensor.Handle) bool { return h.Value().Valid() && h.DType() != dense.Resource }
