package autodiff

import (
	"cmp"
	"context"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/internal/runtime/trace"
	"github.com/runnel-ml/runnel/internal/runtime/vjp"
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
	Functions graph.Bodies // itself, its bodies, and its custom gradients
}

func passOf(g *graph.Graph) Pass {
	g = g.Clone()
	functions := withGradients(g)
	functions[g.Name] = g
	return Pass{g, functions}
}

// Split differentiates the flowing results of a function with respect to its wanted arguments, as part of the named
// backward pass. Facts describes the arguments.
func Split(f *eager.Function, facts []op.Fact, wanted, flowing []bool, pass string) (*Passes, error) {
	g, err := f.Graph()
	if err != nil {
		return nil, err
	}
	s := eager.NewRuntime(eager.Config{}).Scope(context.Background()).InPass(pass)
	args := func(s *eager.Scope) []*tensor.Handle {
		list := make([]*tensor.Handle, len(facts))
		for i, fact := range facts {
			list[i] = trace.Arg(s, g.Inputs[i].OutTypes[0], fact)
		}
		return list
	}
	inner := trace.Start(s, "inlined")
	results, err := eager.Replayer{Function: f, Each: vjp.Issue, Symbolic: true}.Run(inner, g, args(inner))
	whole := trace.Finish(inner, results)
	if err := cmp.Or(err, whole.Failure()); err != nil {
		return nil, err
	}
	p := splitBody(s, whole.Graph, facts, wanted, flowing, func(int) bool { return true })
	if err := cmp.Or(p.forward.Failure(), p.backward.Failed); err != nil {
		return nil, err
	}
	connected := xslices.Map(xslices.Iota(len(facts)), p.connected)
	inner = trace.Start(s, "backward")
	cotangents, in := trace.ArgsLike(inner, pickWhere(results, flowing)), args(inner)
	saved := xslices.Map(p.saved(), func(h *tensor.Handle) *tensor.Handle {
		return trace.Arg(inner, h.DType(), op.Fact{Shape: h.Shape(), Held: h.Fact().Held})
	})
	backward := trace.Finish(inner, pickWhere(p.runBackward(inner, slices.Clone(cotangents), in, saved), connected))
	if err := backward.Failure(); err != nil {
		return nil, err
	}
	return &Passes{passOf(p.forward.Graph), passOf(backward.Graph), connected}, nil
}
