package schedule

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
)

// large is the size in bytes from which a pass over a tensor costs more than a few ops on it in the first cache do.
const large = 128 << 10

// isLargeLink reports whether n is an element-wise op with a large result, that a chain takes and that may be moved.
func isLargeLink(o *rewrite.Engine, n *node) bool {
	return len(n.In) > 0 && len(n.OutTypes) == 1 && totalBytes(n.Outs()) >= large && fused.Fusable(n.Node) && o.Infallible(n)
}

func usersOf(g *graph.Graph) map[*node][]*node {
	users := map[*node][]*node{}
	for _, n := range g.Nodes {
		for _, e := range n.In {
			users[e.Node] = append(users[e.Node], n)
		}
	}
	return users
}

// Cluster orders the nodes of g so that chains of large element-wise ops come out long. A chain ends when something else
// needs one of its results, as the small ops on the statistics of a normalization do. So a large op waits for its first
// user, and brings along the reductions of its result.
func Cluster(o *rewrite.Engine, g *graph.Graph) {
	if !slices.ContainsFunc(g.Nodes, func(n *node) bool { return isLargeLink(o, n) }) || g.Conditional() != nil {
		return
	}
	users, placed := usersOf(g), map[*node]bool{}
	var order, waiting []*node
	isReduction := func(n *node) bool { return n.Is(fused.Reductions...) && o.Infallible(n) }
	// ready reports whether all that n reads, other than the result of but, is there.
	ready := func(n, but *node) bool {
		return !placed[n] && !slices.ContainsFunc(n.In, func(e edge) bool {
			return !placed[e.Node] && e.Node != but && e.Node.Op != "Const"
		})
	}
	var place func(n *node)
	place = func(n *node) {
		if placed[n] {
			return
		}
		placed[n] = true
		for _, e := range n.In {
			place(e.Node)
		}
		if order = append(order, n); !isReduction(n) || !isLargeLink(o, n.In[0].Node) {
			return
		}
		for _, user := range users[n.In[0].Node] {
			if next := users[user]; len(next) == 1 && isLargeLink(o, user) && ready(user, nil) && isReduction(next[0]) &&
				ready(next[0], user) && sameAxes(n, next[0]) {
				place(next[0])
			}
		}
	}
	for _, n := range g.Nodes {
		if len(users[n]) == 1 && isLargeLink(o, n) && isLargeLink(o, users[n][0]) {
			waiting = append(waiting, n)
			continue
		}
		if n.MustRun() { // which may write what they read
			for _, m := range waiting {
				place(m)
			}
			waiting = nil
		}
		place(n)
	}
	g.Nodes = order
}

func sameAxes(a, b *node) bool {
	first, _ := rewrite.IntsOf(a.In[1])
	second, _ := rewrite.IntsOf(b.In[1])
	return slices.Equal(first, second)
}
