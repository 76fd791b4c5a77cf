package simplify

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
)

// broadcastSource returns what e only repeats along axes of size one, or else e itself.
func broadcastSource(r *rewriter, e edge) edge {
	n := r.Producer(e, "Tile", "BroadcastTo")
	if n == nil || !n.In[0].Shape().Known() || !rewrite.IsConstant(n.In[1]) || !rewrite.SpreadsOver(n.In[0].Shape(), e.Shape()) {
		return e
	}
	return n.In[0]
}

// sinkBroadcast does arithmetic on what a Tile or a BroadcastTo repeats, as the gradient of a reduction has them. If the
// other operands have the whole shape, nothing is left to repeat.
func sinkBroadcast(r *rewriter, n *node) []edge {
	full := n.Out(0).Shape()
	if !n.OutTypes[0].IsFloat() || !slices.ContainsFunc(n.In, func(e edge) bool { return broadcastSource(r, e) != e }) ||
		!full.Known() || slices.Contains(full.Dims, 0) || !r.Infallible(n) || n.Op == "AddN" && n.OutTypes[0].IsHalf() {
		return nil
	}
	in := slices.Clone(n.In)
	for i, e := range in {
		in[i] = broadcastSource(r, e)
	}
	result := in[0]
	if n.Op != "AddN" {
		result = r.Again(n, in...)[0]
	} else {
		for _, e := range in[1:] {
			result = r.Op("AddV2", result, e)
		}
	}
	if !result.Shape().Equal(full) {
		result = r.Op("BroadcastTo", result, r.Ints(full.Dims...))
	}
	return []edge{result}
}
