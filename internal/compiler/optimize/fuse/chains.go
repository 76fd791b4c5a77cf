package fuse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// maxChain bounds the ops of one fused kernel. Each has at most three operands, so their inputs fit in one too.
const maxChain = fused.MaxProgramInputs / 3

// chain is element-wise ops and reductions, in order, that have been put off so that they can run as one.
type chain struct {
	members []*node
	fold    *fold // set if any of them reduces
}

// chainer collects the chains of one graph. A chain stays open until something outside it needs one of its results.
type chainer struct {
	*rewrite.Engine
	g        *graph.Graph
	uses     map[edge]int
	chainOf  map[*node]*chain // for the members of open chains
	narrow   map[*node]bool   // reductions in chains, and the members that compute on their results
	started  []*chain         // since all were last closed
	replaced map[*node]edge
}

// Chains replaces each chain of element-wise ops and reductions in g by one _Elementwise.
func Chains(o *rewrite.Engine, g *graph.Graph) {
	c := &chainer{
		Engine: o, g: g, uses: rewrite.CountUses(g),
		chainOf: map[*node]*chain{}, narrow: map[*node]bool{}, replaced: map[*node]edge{},
	}
	nodes, conditional := g.Nodes, g.Conditional()
	g.Nodes = nil
	for _, n := range nodes {
		if !conditional[n] && c.fusable(n) {
			c.join(n, c.continued(n))
			continue
		}
		if f := c.foldOf(n); f != nil && !conditional[n] {
			c.joinReduction(n, f)
			continue
		}
		for _, e := range n.In {
			c.close(c.chainOf[e.Node])
		}
		// A chain that still held what it read from a variable would force the next write to copy it.
		if n.MustRun() {
			c.closeAll()
		}
		c.redirect(n.In)
		g.Nodes = append(g.Nodes, n)
	}
	c.closeAll()
	c.redirect(g.Outputs)
}

func (c *chainer) fusable(n *node) bool {
	if len(n.OutTypes) != 1 || len(n.In) > 3 || !fused.Fusable(n.Node) || c.Foreign(n) {
		return false
	}
	if n.Is("Add", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "SquaredDifference") || len(n.In) == 1 {
		return true
	}
	// The other ops may refuse shapes that a fused kernel would broadcast, so their checks must be settled.
	_, final, err := n.InferShapes(n.InFacts())
	return final && err == nil
}

// join starts a chain at n, and takes in the chains that feed it where all their inputs are sure to broadcast together.
// If the chain is to reduce, f says how, and the only feeding chains that still reduce are those that must be taken in.
func (c *chainer) join(n *node, f *fold) {
	joined, shape := &chain{fold: f}, n.Out(0).Shape()
	if f != nil {
		shape = f.shape
	}
	room := maxChain - 1 - c.reducingMembers(n)
	for _, e := range n.In {
		feeding := c.chainOf[e.Node]
		if feeding == nil || feeding == joined {
			continue
		}
		if feeding.fold == nil {
			last := feeding.members[len(feeding.members)-1].Out(0)
			sameShape := last.Shape().Known() && last.Shape().Equal(shape)
			if len(feeding.members) > room || (!sameShape && !slices.Contains(n.In, last)) {
				c.close(feeding)
				continue
			}
			room -= len(feeding.members)
		}
		for _, m := range feeding.members {
			c.chainOf[m], joined.members = joined, append(joined.members, m)
		}
	}
	c.chainOf[n], joined.members = joined, append(joined.members, n)
	c.started = append(c.started, joined)
}

func (c *chainer) closeAll() {
	for _, ch := range c.started {
		if c.chainOf[ch.members[0]] == ch {
			c.close(ch)
		}
	}
	c.started = c.started[:0]
}

func (c *chainer) redirect(edges []edge) {
	for i, e := range edges {
		if with, ok := c.replaced[e.Node]; ok {
			edges[i] = with
		}
	}
}

// close adds the node that computes a chain, which may be nil.
func (c *chainer) close(ch *chain) {
	if ch == nil {
		return
	}
	var inputs []edge
	inner := map[edge]int{}
	for _, m := range ch.members {
		c.redirect(m.In)
		for _, e := range chainInputs(m) {
			if slices.Contains(ch.members, e.Node) {
				inner[e]++
			} else if !slices.Contains(inputs, e) {
				inputs = append(inputs, e)
			}
		}
		delete(c.chainOf, m)
	}
	last := ch.members[len(ch.members)-1]
	if len(ch.members) == 1 {
		c.g.Nodes = append(c.g.Nodes, last)
		return
	}
	program, values := fused.Program{Inputs: len(inputs)}, map[edge]int{}
	if ch.fold != nil {
		program.Axes = ch.fold.axes
	}
	for i, e := range inputs {
		values[e] = i
	}
	var results []*node
	var numbers []int
	for _, m := range ch.members {
		args := xslices.Map(chainInputs(m), func(e edge) int { return values[e] })
		if values[m.Out(0)] = program.Add(m.Node, args...); c.uses[m.Out(0)] > inner[m.Out(0)] {
			results, numbers = append(results, m), append(numbers, values[m.Out(0)])
		}
	}
	joined := op.Must(graph.NewNode(last.Name, "_Elementwise", program.Attrs(numbers...), inputs...))
	joined.Device, joined.Site = last.Device, last.Site
	for i, m := range results {
		joined.Facts[i], c.replaced[m] = m.Facts[0], joined.Out(i)
	}
	c.g.Nodes = append(c.g.Nodes, joined)
}
