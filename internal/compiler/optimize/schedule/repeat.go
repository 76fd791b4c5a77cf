package schedule

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
)

const (
	// minLayersApart is how many products or convolutions must lie between two ops for a value to have left the cache.
	minLayersApart = 2
	// maxRepeated bounds the ops that are computed again for one cluster.
	maxRepeated = 16
)

// RepeatCheapWork lets a backward pass compute again the large element-wise values of the forward pass that it reads,
// where fewer tensors then have to be kept. So the gradient of a GELU reads its input and not three of its steps, and
// the forward pass is free to fuse those.
func RepeatCheapWork(o *rewrite.Engine, g *graph.Graph) {
	r := repeater{Engine: o, links: map[*node]bool{}, layer: map[*node]int{}}
	layers := 0
	for _, n := range g.Nodes {
		if isLayer(n) {
			layers++
		}
		if r.layer[n] = layers; isLargeLink(o, n) {
			r.links[n] = true
		}
	}
	if len(r.links) == 0 || g.Conditional() != nil {
		return
	}
	r.users, r.results = usersOf(g), g.Outputs
	wanted, seen := map[*node]bool{}, map[*node]bool{}
	for _, n := range g.Nodes {
		if r.links[n] && !seen[n] {
			for _, m := range r.worthRepeating(r.clusterOf(n, seen)) {
				wanted[m] = true
			}
		}
	}
	if len(wanted) == 0 {
		return
	}
	var order []*node
	copies := map[*node]*node{}
	var again func(e edge) edge
	again = func(e edge) edge {
		if wanted[e.Node] && copies[e.Node] == nil {
			m := *e.Node
			m.In, m.Facts = slices.Clone(m.In), slices.Clone(m.Facts)
			for i := range m.In {
				m.In[i] = again(m.In[i])
			}
			order, copies[e.Node] = append(order, &m), &m
		}
		if wanted[e.Node] {
			return copies[e.Node].Out(0)
		}
		return e
	}
	for _, n := range g.Nodes {
		for i, e := range n.In {
			if r.isLate(n, e.Node) {
				n.In[i] = again(e)
			}
		}
		order = append(order, n)
	}
	g.Nodes = order
	g.Prune()
}

func isLayer(n *node) bool {
	return n.Is("MatMul", "_Dense", "_Conv", "_DepthwiseConv", "Conv2DBackpropInput", "Conv2DBackpropFilter") ||
		n.Is(rewrite.Convolutions...) || n.Is(rewrite.BatchedProducts...)
}

type repeater struct {
	*rewrite.Engine
	links   map[*node]bool // the large element-wise ops
	layer   map[*node]int  // how many layers have run by each node
	users   map[*node][]*node
	results []edge
}

func (r *repeater) isLate(user, of *node) bool { return r.layer[user]-r.layer[of] >= minLayersApart }

// clusterOf returns the links that are connected to n, with no layer between them.
func (r *repeater) clusterOf(n *node, seen map[*node]bool) []*node {
	cluster := []*node{n}
	seen[n] = true
	add := func(m *node) {
		if r.links[m] && !seen[m] && r.layer[m] == r.layer[n] {
			cluster, seen[m] = append(cluster, m), true
		}
	}
	for i := 0; i < len(cluster); i++ {
		for _, e := range cluster[i].In {
			add(e.Node)
		}
		for _, user := range r.users[cluster[i]] {
			add(user)
		}
	}
	return cluster
}

// worthRepeating returns the nodes of a cluster that its late users should compute again, which may be none.
func (r *repeater) worthRepeating(cluster []*node) (repeated []*node) {
	// A value is stored in any case if something but a link reads it, or a link of another cluster does so soon.
	stored := func(n *node) bool {
		return !slices.Contains(cluster, n) || slices.Contains(r.results, n.Out(0)) ||
			slices.ContainsFunc(r.users[n], func(user *node) bool {
				return !r.links[user] || !r.isLate(user, n) && r.layer[user] != r.layer[n]
			})
	}
	kept := func(n *node) bool {
		return slices.ContainsFunc(r.users[n], func(user *node) bool { return r.isLate(user, n) })
	}
	if len(cluster) > 4*maxRepeated {
		return nil
	}
	for _, n := range cluster {
		if kept(n) && !stored(n) {
			repeated = append(repeated, n)
		}
	}
	saved, needed := len(repeated), map[edge]bool{}
	for i := 0; i < len(repeated); i++ {
		for _, e := range repeated[i].In {
			switch {
			case e.Node.Op == "ReadVariableOp" && totalBytes([]edge{e}) >= large: // which its next write would copy
				return nil
			case !stored(e.Node):
				if !slices.Contains(repeated, e.Node) {
					repeated = append(repeated, e.Node)
				}
			case totalBytes([]edge{e}) > totalBytes(repeated[i].Outs())/4 && !kept(e.Node):
				needed[e] = true
			}
		}
	}
	if len(needed) >= saved || len(repeated) > maxRepeated {
		return nil
	}
	return repeated
}
