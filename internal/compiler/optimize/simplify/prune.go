package simplify

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
)

// needs marks the inputs of a body that its effects, or the wanted outputs, depend on.
func needs(body *graph.Graph, wanted func(output int) bool, inputs []bool) {
	view := &graph.Graph{Nodes: slices.Clone(body.Nodes), Targets: body.Targets}
	for i, e := range body.Outputs {
		if wanted(i) {
			view.Outputs = append(view.Outputs, e)
		}
	}
	view.Prune()
	live := map[*node]bool{}
	for _, n := range view.Nodes {
		live[n] = true
	}
	for i, in := range body.Inputs {
		inputs[i] = inputs[i] || live[in]
	}
}

func kept[T any](items []T, keep []bool) []T {
	var result []T
	for i, item := range items {
		if keep[i] {
			result = append(result, item)
		}
	}
	return result
}

// pruneBodies removes the results of a node with bodies that nothing reads, and the arguments that nothing needs. What
// a loop leaves unchanged is read from before the loop.
func pruneBodies(r *rewriter, n *node) []edge {
	if n.Bodies == nil {
		return nil
	}
	loop := n.Form() == graph.Loop
	args, results := make([]bool, len(n.Args())), r.ReadOutputs(n)
	replacement := make([]edge, len(results))
	if loop {
		for i := range results {
			if rewrite.Invariant(n, i) && results[i] {
				replacement[i], results[i] = n.In[i], false
			}
		}
		copy(args, results)
		needs(n.Bodies[0], func(int) bool { return true }, args)
		for results = nil; !slices.Equal(results, args); {
			results = slices.Clone(args)
			needs(n.Bodies[1], func(i int) bool { return results[i] }, args)
		}
	} else {
		for _, body := range n.Bodies {
			needs(body, func(i int) bool { return results[i] }, args)
		}
	}
	if !slices.Contains(args, false) && !slices.Contains(results, false) &&
		!slices.ContainsFunc(replacement, func(e edge) bool { return e.Node != nil }) {
		return nil
	}
	for b, body := range n.Bodies {
		if body.Inputs = kept(body.Inputs, args); !loop || b == 1 {
			body.Outputs = kept(body.Outputs, results)
		}
		body.Prune()
	}
	outputs := r.Rebuild(n, kept(n.Args(), args), kept(n.Facts, results))
	for i := range replacement {
		if results[i] {
			if replacement[i].Node == nil {
				replacement[i] = outputs[0]
			}
			outputs = outputs[1:]
		}
	}
	return replacement
}
