package autodiff

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/internal/runtime/trace"
	"github.com/runnel-ml/runnel/internal/runtime/vjp"
)

// Portable returns a copy of the function's graph in which each custom gradient is a function, and a library with
// those and the functions that it calls.
func Portable(f *eager.Function) (*graph.Graph, graph.Library, error) {
	g, err := graph.Link(f.Unlinked(), f.Options().Library)
	if err != nil {
		return nil, nil, err
	}
	return g, withGradients(g), nil
}

// Definitions returns serialized FunctionDefs: those of the functions that f calls, and last f's own under the given
// name. Captured tensors become constants, and captured variables the last arguments.
func Definitions(f *eager.Function, name string) ([][]byte, error) {
	g, err := f.Closed()
	if err != nil {
		return nil, err
	}
	bodies := withGradients(g)
	delete(bodies, name)
	names := append(slices.Sorted(maps.Keys(bodies)), name)
	bodies[name] = g
	return xslices.TryMap(names, func(name string) ([]byte, error) {
		def, err := graphdef.ExportFunction(name, bodies[name])
		if err != nil {
			return nil, err
		}
		return proto.MarshalOptions{Deterministic: true}.Marshal(def)
	})
}

// withGradients makes each custom gradient in a private, linked graph a function that its node names. It returns those
// functions, and the graph's bodies.
func withGradients(g *graph.Graph) graph.Bodies {
	bodies := graph.BodiesOf(g)
	var s *eager.Scope
	var export func(g *graph.Graph)
	export = func(g *graph.Graph) {
		nodes := make([]*graph.Node, 0, len(g.Nodes))
		for _, n := range g.Nodes {
			if _, custom := n.Attrs[graph.CapturesAttr]; custom && n.Str(graph.OverrideAttr) == "" {
				if s == nil {
					s = eager.NewRuntime(eager.Config{}).Scope(context.Background())
				}
				if gradient := nameGradient(s, n); gradient != nil {
					maps.Copy(bodies, graph.BodiesOf(gradient))
					bodies[gradient.Name] = gradient
					gradient.Walk(export)
					nodes = append(nodes, forPython(n)...)
				}
			}
			nodes = append(nodes, n)
		}
		g.Nodes = nodes
	}
	g.Walk(export)
	return bodies
}

// nameGradient traces the gradient of a node that vjp.Attach made, and names it in the node's attributes. If that
// fails it returns nil: the name then leads nowhere, so that differentiating the saved node fails too.
func nameGradient(s *eager.Scope, n *graph.Node) *graph.Graph {
	s = trace.Start(s, "custom_gradient").InPass(vjp.DeferredPass)
	upstream, in := make([]*tensor.Handle, len(n.In)), make([]*tensor.Handle, len(n.In))
	for i, e := range n.In {
		dtype := e.DType()
		if dtype == dense.Resource { // nothing reads this one, but Python must be able to make zeros for it
			dtype = dense.Float32
		}
		upstream[i] = trace.Arg(s, dtype, op.Fact{Shape: e.Shape()})
		in[i] = tensor.New(e.DType(), e.Shape(), nil, nil) // of all but the captures, it reads only that much
	}
	for i := len(in) - n.Int(graph.CapturesAttr); i < len(in); i++ {
		in[i] = trace.Arg(s, in[i].DType(), n.In[i].Fact())
	}
	results, flows := slices.Clone(upstream), []int{}
	step := vjp.NewStep(n.Node, in, in)
	step.Backward(s, slices.Clone(upstream), vjp.Differentiable(in), func(i int, h *tensor.Handle) {
		results[i], flows = s.Densify(h), append(flows, i)
	})
	t := trace.Finish(s, results)

	n.Node = n.With(op.Attrs{graph.OverrideAttr: t.Graph.Name})
	if t.Failure() != nil || len(t.Captures) > 0 {
		return nil
	}
	n.Attrs[graph.FlowsAttr] = flows
	return t.Graph.Clone()
}

// forPython puts nodes before the inputs of n, and returns them. Python would send an input that has no gradient what
// the function returns in its place, so that gets a StopGradient. It finds a capture by name, so that gets an Identity.
func forPython(n *graph.Node) []*graph.Node {
	b := graph.NewBuilder("") // which cannot fail: both ops take any one tensor
	insert := func(name string, e graph.Edge) graph.Edge {
		b.Label = n.Name + "/" + name
		m := b.Node(name, nil, e)
		m.Facts[0] = e.Fact()
		return m.Out(0)
	}
	for i, e := range n.In {
		switch captured := i >= len(n.In)-n.Int(graph.CapturesAttr); {
		case captured && e.Node.Op != "Placeholder":
			n.In[i] = insert("Identity", e)
		case !captured && !slices.Contains(n.Ints(graph.FlowsAttr), i) && tensor.Differentiable(e.DType()):
			n.In[i] = insert("StopGradient", e)
		}
	}
	return b.Nodes
}
