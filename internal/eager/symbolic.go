package eager

import (
	"cmp"
	"slices"

	"github.com/runnel-ml/runnel/internal/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/optimize"
	"github.com/runnel-ml/runnel/internal/status"
	"github.com/runnel-ml/runnel/internal/xslices"
)

// Differentiate returns a function that takes f's arguments, and returns f's results and then the gradient of the sum
// of the results ys with respect to each of xs, which are any edges of f.Graph(). With weighted set it also takes a
// cotangent for each of ys. Gradients are dense, and zeros where none flows.
//
// The new graph has its own copy of the forward ops, since a branch or a loop must save values for its gradient.
func (s *Scope) Differentiate(f *Function, ys []int, xs []graph.Edge, weighted bool) (*Function, error) {
	g, err := f.Graph()
	if err != nil {
		return nil, err
	}
	for _, y := range ys {
		if y < 0 || y >= len(g.Outputs) {
			return nil, status.Invalidf("function %q has no result %d", g.Name, y)
		}
	}
	outer := s.derive(func(d *Scope) { d.trace, d.env = nil, f.Environment(&s.env) })
	inner := outer.startTrace(g.Name + "_gradient").tolerant()
	args := xslices.Map(f.Params(), func(n *graph.Node) *Handle {
		return inner.trace.arg(n.OutTypes[0], op.Fact{Shape: optimize.Declared(n), Held: n.Facts[0].Held})
	})
	var cotangents []*Handle
	if weighted {
		cotangents = xslices.Map(ys, func(y int) *Handle { return inner.trace.arg(g.Outputs[y].DType(), op.Fact{}) })
	}
	order := make([]int, len(xs)) // of each x among the sources
	results, recording := inner.Record(nil, func(s *Scope, r *Recording) (results []*Handle) {
		visit := func(s *Scope, e graph.Edge, h *Handle) *Handle {
			if !slices.Contains(xs, e) {
				return h
			}
			h = s.One(identity, h) // a tensor of its own, which not every use of the original goes through
			r.Watch(h)
			for i, x := range xs {
				if x == e {
					order[i] = len(r.sources)
				}
			}
			return h
		}
		results, err = (&replayer{function: f, visit: visit}).run(s, g, slices.Concat(args, f.captures))
		return results
	})
	if missing := slices.Index(order, 0); err == nil && missing >= 0 {
		err = status.Invalidf("the results of %q do not need %s", g.Name, xs[missing])
	}
	if err != nil {
		return nil, err
	}
	chosen := xslices.Map(ys, func(y int) *Handle { return results[y] })
	grads := recording.Backward(inner, chosen, cotangents, Zeros, false)
	t := inner.finish(append(results, xslices.Map(order, func(i int) *Handle { return inner.densify(grads[i-1]) })...))
	if err := cmp.Or(t.failed, firstFailure(t.results)); err != nil {
		return nil, err
	}
	gradient := NewFunction(t.graph, f.options)
	gradient.captures = t.captures
	return gradient, nil
}
