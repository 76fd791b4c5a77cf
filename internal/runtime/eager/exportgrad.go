package eager

import (
	"context"
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Portable returns a copy of the function's graph in which each custom gradient is a function, and a library with
// those and the functions that it calls.
func (f *Function) Portable() (*graph.Graph, graph.Library, error) {
	g, err := graph.Link(f.graph, f.options.Library)
	if err != nil {
		return nil, nil, err
	}
	return g, withGradients(g), nil
}

// withGradients makes each custom gradient in a private, linked graph a function that its node names. It returns those
// functions, and the graph's bodies.
func withGradients(g *graph.Graph) Bodies {
	bodies := BodiesOf(g)
	var s *Scope
	var export func(g *graph.Graph)
	export = func(g *graph.Graph) {
		nodes := make([]*graph.Node, 0, len(g.Nodes))
		for _, n := range g.Nodes {
			if _, custom := n.Attrs[graph.CapturesAttr]; custom && n.Str(graph.OverrideAttr) == "" {
				if s == nil {
					s = NewRuntime(Config{}).Scope(context.Background())
				}
				if gradient := s.nameGradient(n); gradient != nil {
					maps.Copy(bodies, BodiesOf(gradient))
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

// nameGradient traces the gradient of a node that withGradient made, and names it in the node's attributes. If that
// fails it returns nil: the name then leads nowhere, so that differentiating the saved node fails too.
func (s *Scope) nameGradient(n *graph.Node) *graph.Graph {
	s = s.startTrace("custom_gradient").tolerant()
	s.pass = deferredPass
	upstream, in := make([]*tensor.Handle, len(n.In)), make([]*tensor.Handle, len(n.In))
	for i, e := range n.In {
		dtype := e.DType()
		if dtype == dense.Resource { // nothing reads this one, but Python must be able to make zeros for it
			dtype = dense.Float32
		}
		upstream[i] = s.trace.arg(dtype, op.Fact{Shape: e.Shape()})
		in[i] = tensor.New(e.DType(), e.Shape(), nil, nil) // of all but the captures, it reads only that much
	}
	for i := len(in) - n.Int(graph.CapturesAttr); i < len(in); i++ {
		in[i] = s.trace.arg(in[i].DType(), n.In[i].Fact())
	}
	results, flows := slices.Clone(upstream), []int{}
	newStep(n.Node, in, in).Backward(pass{s}, slices.Clone(upstream), differentiables(in), func(i int, h *tensor.Handle) {
		results[i], flows = s.densify(h), append(flows, i)
	})
	t := s.finish(results)

	n.Node = n.Twin()
	n.Attrs = maps.Clone(n.Attrs)
	n.Attrs[graph.OverrideAttr] = t.graph.Name
	if t.failed != nil || tensor.FirstFailure(t.results) != nil || len(t.captures) > 0 {
		return nil
	}
	n.Attrs[graph.FlowsAttr] = flows
	return t.graph.Clone()
}

// forPython puts nodes before the inputs of n, and returns them. Python would send an input that has no gradient what
// the function returns in its place, so that gets a StopGradient. It finds a capture by name, so that gets an Identity.
func forPython(n *graph.Node) (added []*graph.Node) {
	insert := func(name string, e graph.Edge) graph.Edge {
		m := op.Must(graph.NewNode(n.Name+"/"+name, name, nil, e))
		m.Facts[0], added = e.Fact(), append(added, m)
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
	return added
}
