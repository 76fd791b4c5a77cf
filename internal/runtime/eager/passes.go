package eager

import (
	"cmp"
	"context"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Passes is a function and its gradient, as two functions that compute nothing twice.
type Passes struct {
	Forward   Pass   // returns the results, and then the values that it saves for Backward
	Backward  Pass   // takes a cotangent for each flowing result, the arguments, and the saved values
	Connected []bool // the arguments that Backward returns a dense gradient for
}

// Pass is a linked graph that can be exported.
type Pass struct {
	*graph.Graph
	Functions Bodies // itself, its bodies, and its custom gradients
}

func passOf(g *graph.Graph) Pass {
	g = g.Clone()
	functions := withGradients(g)
	functions[g.Name] = g
	return Pass{g, functions}
}

// Split differentiates the flowing results of a function with respect to its wanted arguments, as part of the named
// backward pass. Facts describes the arguments.
func Split(f *Function, facts []op.Fact, wanted, flowing []bool, pass string) (*Passes, error) {
	g, err := f.Graph()
	if err != nil {
		return nil, err
	}
	s := NewRuntime(Config{}).Scope(context.Background())
	s.pass = pass
	args := func(s *Scope) []*tensor.Handle {
		list := make([]*tensor.Handle, len(facts))
		for i, fact := range facts {
			list[i] = s.trace.arg(g.Inputs[i].OutTypes[0], fact)
		}
		return list
	}
	inner := s.startTrace("inlined").tolerant()
	results, err := replayer{function: f, symbolic: true}.run(inner, g, args(inner))
	whole := inner.finish(results)
	if err := cmp.Or(err, whole.failure()); err != nil {
		return nil, err
	}
	p := s.splitBody(whole.graph, facts, wanted, flowing, func(int) bool { return true })
	if err := cmp.Or(p.forward.failure(), p.backward.failed); err != nil {
		return nil, err
	}
	connected := make([]bool, len(facts))
	for i := range connected {
		connected[i] = p.connected(i)
	}
	inner = s.startTrace("backward")
	cotangents, in := inner.trace.argsLike(pickWhere(results, flowing)), args(inner)
	saved := xslices.Map(p.saved(), func(h *tensor.Handle) *tensor.Handle {
		return inner.trace.arg(h.DType(), op.Fact{Shape: h.Shape(), Held: h.Fact().Held})
	})
	backward := inner.finish(pickWhere(p.runBackward(inner, slices.Clone(cotangents), in, saved), connected))
	if err := backward.failure(); err != nil {
		return nil, err
	}
	return &Passes{passOf(p.forward.graph), passOf(backward.graph), connected}, nil
}
