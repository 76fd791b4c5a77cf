package trace

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// BeginBackward returns the function that notes a backward pass in the scope's graph, once its nodes have been added.
func BeginBackward(s *eager.Scope, targets, cotangents []*tensor.Handle) (end func(sources, grads []*tensor.Handle)) {
	t := tracerOf(s)
	t.mu.Lock()
	defer t.mu.Unlock()
	first := len(t.builder.Nodes)
	own := func(h *tensor.Handle) (e graph.Edge) {
		if h != nil && h.Symbolic() && symbolOf(h).owner == t {
			e = symbolOf(h).edge
		}
		return e
	}
	return func(sources, grads []*tensor.Handle) {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.finished {
			return
		}
		b := graph.Backward{Nodes: slices.Clone(t.builder.Nodes[first:]), Gradients: map[graph.Edge]graph.Edge{}}
		if edges := xslices.Map(targets, own); cotangents == nil && !slices.Contains(edges, graph.Edge{}) {
			b.Targets = edges
		}
		for i, grad := range grads {
			if e := own(grad); e.Node != nil {
				b.Gradients[e] = own(sources[i])
			}
		}
		t.builder.Backward = append(t.builder.Backward, b)
	}
}
