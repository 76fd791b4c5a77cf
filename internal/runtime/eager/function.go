package eager

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/device"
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

// nodeFunction returns a function of one node, which is how calls and control flow run as single ops.
func nodeFunction(bound *op.Node, lib graph.Library) *Function {
	return NewFunction(graph.OfNode(bound), FunctionOptions{Library: lib})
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

// Call issues a call of f. As with Run, the error is one that is known already, and the results hold it too.
func (s *Scope) Call(f *Function, args ...*tensor.Handle) ([]*tensor.Handle, error) {
	if s = s.OrFailing(); s.direct && len(f.captures) == 0 && tensor.AllPlain(args) {
		if b := f.bind(s.rt); b.simple() && b.takes(args) && s.unwatched(b, args) {
			return s.runDirect(b, nil, args)
		}
	}
	return s.CallWith(f, slices.Concat(args, f.captures))
}

// CallWith is Call for inputs that end with the captures, or with copies of them. It keeps in.
func (s *Scope) CallWith(f *Function, in []*tensor.Handle) ([]*tensor.Handle, error) {
	b, args := f.Under(s).bind(s.rt), in[:max(len(in)-len(f.captures), 0)]
	if err := f.checkArgs(args); err != nil {
		return s.fail(b, locate(err, f.graph.Name, args, callSite()))
	}
	if slices.ContainsFunc(f.captures, (*tensor.Handle).Released) {
		s = s.tolerant()
	}
	return s.dispatch(b, in)
}

func (f *Function) checkArgs(args []*tensor.Handle) error {
	params := f.Params()
	if len(args) != len(params) {
		return status.Invalidf("got %d inputs, want %d", len(args), len(params))
	}
	if err := tensor.FirstFailure(args); err != nil {
		return err
	}
	for i, n := range params {
		if args[i].Released() {
			return tensor.ErrReleased
		}
		if args[i].DType() != n.OutTypes[0] {
			return mismatch(n, args[i])
		}
	}
	return nil
}

func (f *Function) checkShapes(in []*tensor.Handle) error {
	for i, n := range f.graph.Inputs {
		if !optimize.Declared(n).Compatible(in[i].Shape()) {
			return mismatch(n, in[i])
		}
	}
	return nil
}

func mismatch(param *graph.Node, arg *tensor.Handle) error {
	return status.Invalidf("input %q must be %s%s, but is %s",
		param.Name, param.OutTypes[0], optimize.Declared(param), arg.Type())
}

// Plan returns what runs f on the host for rt, or why nothing can.
func (f *Function) Plan(rt *Runtime) (*plan.Function, error) {
	b := f.bind(rt)
	return b.plan, b.noKernel
}

func (f *Function) current(epoch uint64) *binding {
	for i := range f.recent {
		if b := f.recent[i].Load(); b == nil || b.epoch == epoch {
			return b
		}
	}
	return nil
}

func (f *Function) bind(rt *Runtime) *binding {
	epoch := rt.epoch.Load()
	if b := f.current(epoch); b != nil {
		return b
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	b := f.current(epoch)
	if b == nil {
		if b = f.compile(rt, epoch); b.plan == nil { // it calls a function that may yet be added
			return b
		}
		for i, moved := 0, b; i < len(f.recent); i++ {
			moved = f.recent[i].Swap(moved)
		}
	}
	return b
}

func (f *Function) compile(rt *Runtime, epoch uint64) *binding {
	rt.stats.plans.Add(1)
	b := &binding{node: f.asNode(), epoch: epoch, function: f}
	options := plan.Options{Library: f.options.Library, Optimize: rt.OptimizeFor(f, "CPU"), Freeze: f.options.Freeze}
	env := f.Environment(&op.Env{Context: context.Background(), Resources: &rt.resources})
	if f.options.Resources != nil {
		options.Env = &env
	}
	if rt.config.Fallback != nil {
		options.Foreign = func(n *graph.Node) op.Kernel { return rt.fallbackKernel(n, f.options.Library) }
	}
	b.plan, b.noKernel = plan.New(f.withConstants(), options)
	if b.plan != nil {
		b.node.Def.Effect = b.plan.Source().Effect() // with that of the functions that it calls
		b.survey(rt, b.plan.Source())
		b.variables = variablesOf(b.plan.Source(), env)
	}
	if b.noKernel == nil && !b.scatters && !b.distributed {
		b.kernel = b.planKernel(nil)
	}
	return b
}

// asNode describes a call as an op.
func (f *Function) asNode() *op.Node {
	g := f.graph
	n := &op.Node{Op: g.Name, OutTypes: graph.Types(g.Outputs)}
	n.InTypes = xslices.Map(g.Inputs, func(in *graph.Node) dense.DType { return in.OutTypes[0] })
	n.Sig = &op.Signature{Name: g.Name}
	shapes := xslices.Map(g.Outputs, graph.Edge.Shape)
	n.Def = &op.Def{SelfChecking: true, Effect: g.Effect(), Shape: func(s *op.Infer) error {
		for i, shape := range shapes {
			s.SetShape(i, shape)
		}
		return nil
	}}
	return n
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

// survey notes which devices the nodes of a function ask for.
func (b *binding) survey(rt *Runtime, g *graph.Graph) {
	g.Walk(func(g *graph.Graph) {
		for _, n := range g.Nodes {
			d := rt.find(n.Device)
			b.scatters = b.scatters || !d.isCPU() && !d.isRemote()
			b.distributed = b.distributed || d.isRemote() || rt.claims(n.Op)
		}
	})
	outputs := xslices.Map(g.Outputs, func(e graph.Edge) *Device { return rt.find(e.Node.Device) })
	if slices.ContainsFunc(outputs, func(d *Device) bool { return d != nil && d != rt.host }) {
		b.outputs = outputs
	}
}

// find returns the device that a node asks for, or nil if it names none here: graphs come from other machines.
func (rt *Runtime) find(name string) *Device {
	if name == "" {
		return nil
	}
	request, err := device.Parse(name)
	if err != nil {
		return nil
	}
	return rt.match(request)
}

func (b *binding) planKernel(observe plan.Observer) op.Kernel {
	return func(c *op.Call) error { return b.plan.Call(c.Env, c.In, c.Out, c.Cell, observe) }
}

// fallbackKernel returns the kernel that hands a node of a plan to the fallback handler, if that is to run it.
func (rt *Runtime) fallbackKernel(n *graph.Node, own graph.Library) op.Kernel {
	if n.Def != nil && n.Def.Kernel == nil || n.Op == "Const" { // the plan's own ops
		return nil
	}
	if _, err := n.Kernel(); !rt.fallsBack(n.Node, err == nil) {
		return nil
	}
	return func(c *op.Call) error {
		inputs := xslices.Map(c.In, func(t dense.Tensor) Value { return Value{Host: t} })
		values, err := ask(rt.config.Fallback, &Request{
			Env: c.Env, Node: c.Node, Name: n.Name, Library: layered{own, &rt.library}, Device: rt.host, Inputs: inputs,
		})
		for i, v := range values {
			if c.Out[i] = v.Host; v.Buffer != nil && err == nil {
				c.Out[i], err = v.Buffer.Fetch(c.Env.Context)
				v.Buffer.Free()
			}
		}
		return err
	}
}

// variablesOf returns what finds the variables that a function names instead of taking them, or nil if it names none.
func variablesOf(g *graph.Graph, env op.Env) func() []*tensor.Handle {
	var nodes []*graph.Node
	g.Walk(func(g *graph.Graph) {
		for _, n := range g.Nodes {
			if n.Op == "VarHandleOp" && !op.IsAnonymous(n.Str("shared_name")) {
				nodes = append(nodes, n)
			}
		}
	})
	if nodes == nil {
		return nil
	}
	return sync.OnceValue(func() (handles []*tensor.Handle) {
		for _, n := range nodes {
			if values, err := n.Eval(&env, nil); err == nil { // a call reports the error
				handles = append(handles, tensor.Wrap(values[0]))
			}
		}
		return handles
	})
}
