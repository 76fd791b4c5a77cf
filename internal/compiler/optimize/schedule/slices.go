package schedule

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
)

// CopySlices gives a small slice of a variable that g writes memory of its own. As a view it would hold on to the
// variable's, and a write in its lifetime would have to copy all of that.
func CopySlices(o *rewrite.Engine, g *graph.Graph) {
	isSlice := func(n *node) bool {
		if !n.Is("Slice", "StridedSlice") || n.In[0].Node.Op != "ReadVariableOp" || !o.Rewritable(n) || !n.Out(0).Shape().Known() {
			return false
		}
		return totalBytes(n.In[:1]) >= worthMoving+2*totalBytes(n.Outs()) && slices.ContainsFunc(g.Nodes, func(m *node) bool {
			return m.MustRun() && rewrite.MayTouch(m, n.In[0].Node.In[0])
		})
	}
	for i := 0; i < len(g.Nodes); i++ {
		if n := g.Nodes[i]; isSlice(n) {
			view := *n
			view.Facts = slices.Clone(n.Facts)
			rewrite.Become(n, "_Copy", nil, view.Out(0))
			g.Nodes = slices.Insert(g.Nodes, i, &view)
			i++
		}
	}
}
