package eager

import (
	"context"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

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
		b = f.compile(rt, epoch)
		if b.plan == nil { // it calls a function that may yet be added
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
	b := &binding{node: f.asNode(), epoch: epoch, function: f, transient: true} // a plan puts only results in a cell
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

func (b *binding) planKernel(observe plan.Observer) op.Kernel {
	return func(c *op.Call) error { return b.plan.Call(c.Env, c.In, c.Out, c.Cell, observe) }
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
