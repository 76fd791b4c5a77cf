package loops

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
)

// What is made before a loop takes its memory at once and for the whole loop, and may be for iterations that never come.
const (
	maxNeededBytes      = 256 << 20
	maxSpeculativeBytes = 16 << 20
	maxSpeculativeWork  = 1 << 28 // multiplications: a few milliseconds
)

// affordable reports whether elements of a given size, each the sum of some products, may be computed before a loop.
// Needed says that the loop is sure to use them.
func affordable(elements, size, products int, needed bool) bool {
	bytes := float64(elements) * float64(size)
	if bytes > float64(limit.TensorBytes.Get()) {
		return false
	}
	return (needed && bytes <= maxNeededBytes) ||
		(bytes <= maxSpeculativeBytes && float64(elements)*float64(products) <= maxSpeculativeWork)
}

// IsCounter reports whether e is a loop's state that starts at zero and grows by one in each iteration, as the body or the
// condition sees it.
func IsCounter(loop *node, g *graph.Graph, e edge) bool {
	i := slices.Index(g.Inputs, e.Node)
	if i < 0 || !e.DType().IsInteger() || e.Shape().Rank() != 0 {
		return false
	}
	next := loop.Bodies[1].Outputs[i].Node
	return rewrite.IsAll(loop.In[i], 0, e) && next.Is("Add", "AddV2") && next.In[0].Node == loop.Bodies[1].Inputs[i] &&
		rewrite.IsAll(next.In[1], 1, e)
}

// Trips returns how often a loop runs if its condition only compares counters with constants, and otherwise -1.
func Trips(loop *node) int { return tripsWhile(loop, loop.Bodies[0].Outputs[0]) }

func tripsWhile(loop *node, e edge) int {
	switch n := e.Node; {
	case n.Op == "LogicalAnd":
		return min(tripsWhile(loop, n.In[0]), tripsWhile(loop, n.In[1]))
	case n.Op == "Less" && IsCounter(loop, loop.Bodies[0], n.In[0]) && e.Shape().Rank() == 0:
		if bound, ok := rewrite.NumberOf(n.In[1]); ok {
			return int(max(0, min(bound, math.MaxInt32)))
		}
	}
	return -1
}
