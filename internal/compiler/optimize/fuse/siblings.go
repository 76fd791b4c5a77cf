package fuse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/kernels/weights"
	"github.com/runnel-ml/runnel/internal/op"
)

// GroupSiblings joins dense layers that have the same input and constant weights, as the query, key and value
// projections do, into one op that runs where the first of them stood.
func GroupSiblings(o *rewrite.Engine, g *graph.Graph) { mergeGroups(g, siblings(o, g), denseGroup) }

// mergeGroups puts in place of the first node of each group the node that join makes of them all, which has their
// outputs in order. It brings forward whatever inputs that still lacks.
func mergeGroups(g *graph.Graph, groups map[*node][]*node, join func([]*node) *node) {
	if len(groups) == 0 || g.Conditional() != nil {
		return
	}
	nodes, placed, replaced := g.Nodes, map[*node]bool{}, replacements{}
	var place func(n *node)
	place = func(n *node) {
		if !placed[n] {
			placed[n] = true
			replaced.redirect(n.In)
			for _, e := range n.In {
				place(e.Node)
			}
			g.Nodes = append(g.Nodes, n)
		}
	}
	g.Nodes = make([]*node, 0, len(nodes))
	for _, n := range nodes {
		if layers := groups[n]; layers != nil {
			group := join(layers)
			place(group)
			for i, layer := range layers {
				placed[layer], replaced[layer] = true, group.Out(i*len(layer.OutTypes))
			}
		}
		place(n)
	}
	replaced.redirect(g.Outputs)
}

// siblings returns the groups of two or more layers, each by its first.
func siblings(o *rewrite.Engine, g *graph.Graph) map[*node][]*node {
	groups, first := map[*node][]*node{}, map[edge]*node{}
	for _, n := range g.Nodes {
		if n.Op != "_Dense" || fused.EpilogueOf(n.Node).Residual || n.Bool("transpose_b") || !o.Rewritable(n) ||
			slices.ContainsFunc(n.In[1:], func(e edge) bool { return !e.Node.Is("Const", weights.UnpackOp) }) {
			continue
		}
		switch head := first[n.In[0]]; {
		case head == nil || len(groups[head]) == gemm.MaxGroup:
			first[n.In[0]] = n
		case groups[head] == nil:
			groups[head] = []*node{head, n}
		default:
			groups[head] = append(groups[head], n)
		}
	}
	return groups
}

func denseGroup(layers []*node) *node {
	head := layers[0]
	in, biases := []edge{head.In[0]}, []edge{}
	var activations []vec.Activation
	for _, n := range layers {
		if in = append(in, n.In[1]); fused.EpilogueOf(n.Node).Bias {
			biases = append(biases, n.In[2])
		} else {
			biases = append(biases, graph.NewConst(n.Name, dense.New(dense.Float32, 0)).Out(0))
		}
		activations = append(activations, fused.EpilogueOf(n.Node).Activation)
	}
	attrs := op.Attrs{"N": len(layers), "activations": activations}
	group := rewrite.NewNode(head, "_DenseGroup", attrs, append(in, biases...)...)
	group.Compiled = head.Compiled
	for i, n := range layers {
		group.Facts[i] = n.Facts[0]
	}
	return group
}
