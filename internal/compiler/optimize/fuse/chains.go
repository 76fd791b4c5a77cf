package fuse

import (
	"bytes"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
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
	replaced replacements
}

// Chains replaces each chain of element-wise ops and reductions in g by one _Elementwise.
func Chains(o *rewrite.Engine, g *graph.Graph) {
	c := &chainer{
		Engine: o, g: g, uses: rewrite.CountUses(g),
		chainOf: map[*node]*chain{}, narrow: map[*node]bool{}, replaced: replacements{},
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
		c.replaced.redirect(n.In)
		g.Nodes = append(g.Nodes, n)
	}
	c.closeAll()
	c.replaced.redirect(g.Outputs)
}

func (c *chainer) fusable(n *node) bool {
	if len(n.OutTypes) != 1 || len(n.In) == 0 || len(n.In) > 3 || c.Foreign(n) {
		return false
	}
	if last, _ := n.In[len(n.In)-1].Value(); !fused.FusableWith(n.Node, last) {
		return false
	}
	switch {
	case n.Is("Add", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "SquaredDifference") || len(n.In) == 1:
		return true
	case n.Is("Equal", "NotEqual") && !n.Bool("incompatible_shape_error"): // shapes that do not broadcast are no error
		x, y := n.In[0].Shape(), n.In[1].Shape()
		return x.Rank() == 0 || y.Rank() == 0 || x.Known() && x.Equal(y)
	case n.Is("Select") && n.In[0].Shape().Rank() == 1 && n.In[1].Shape().Rank() != 1: // it chooses rows
		return false
	}
	// An op with a shape function of its own may refuse shapes that a fused kernel would broadcast.
	_, final, err := n.InferShapes(n.InFacts())
	return (final || n.Def.SelfChecking) && err == nil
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

// replacements holds what stands for the first output of each node that has joined others. Its others follow.
type replacements map[*node]edge

func (r replacements) redirect(edges []edge) {
	for i, e := range edges {
		if with, ok := r[e.Node]; ok {
			edges[i] = with.Node.Out(with.Index + e.Index)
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
		c.replaced.redirect(m.In)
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
	joined := rewrite.NewNode(last, "_Elementwise", program.Attrs(numbers...), inputs...)
	for i, m := range results {
		joined.Facts[i], c.replaced[m] = m.Facts[0], joined.Out(i)
	}
	c.g.Nodes = append(c.g.Nodes, joined)
}

// A fold is what all the reductions of one chain share: the shape of their operands, which is also the shape that the
// chain's inputs broadcast to, and the axes.
type fold struct {
	shape op.Shape
	axes  fused.Axes
}

func (f *fold) equal(g *fold) bool { return f.axes == g.axes && f.shape.Equal(g.shape) }

// chainInputs returns the inputs of a chain's member, without the axes of a reduction.
func chainInputs(n *node) []edge {
	if n.Is(fused.Reductions...) {
		return n.In[:1]
	}
	return n.In
}

// foldOf returns nil unless n is a reduction that a chain can take.
func (c *chainer) foldOf(n *node) *fold {
	if !n.Is(fused.Reductions...) || n.OutTypes[0] != dense.Float32 || !c.Rewritable(n) {
		return nil
	}
	shape := n.In[0].Shape()
	axes, constant := rewrite.IntsOf(n.In[1])
	if !constant || !shape.Known() {
		return c.declineFold(n, "its shape or its axes are not known")
	}
	axes = slices.Clone(axes)
	for i, axis := range axes {
		var err error
		if axes[i], err = op.Axis(axis, shape.Rank()); err != nil {
			return nil
		}
	}
	if slices.Sort(axes); len(axes) == 0 || len(slices.Compact(slices.Clone(axes))) < len(axes) {
		return nil
	}
	f := &fold{shape, fused.Axes{From: axes[0], To: axes[len(axes)-1] + 1}}
	switch {
	case f.axes.To-f.axes.From != len(axes):
		return c.declineFold(n, "its axes are not neighbours")
	case !f.axes.Suit(shape.Dims):
		return c.declineFold(n, "it combines too few elements to gain")
	}
	return f
}

// declineFold reports why n stays outside the chain that feeds it, if there is one.
func (c *chainer) declineFold(n *node, reason string) *fold {
	if slices.ContainsFunc(n.In, func(e edge) bool { return c.chainOf[e.Node] != nil }) {
		c.DeclineAt("chain-reduction", n, "%s", reason)
	}
	return nil
}

// joinReduction is join for a reduction.
func (c *chainer) joinReduction(n *node, f *fold) {
	if feeding := c.chainOf[n.In[0].Node]; feeding != nil && feeding.fold != nil &&
		(!feeding.fold.equal(f) || c.narrow[n.In[0].Node] || len(feeding.members) >= maxChain) {
		c.close(feeding)
	}
	c.narrow[n] = true
	c.join(n, f)
}

// continued returns the fold of the reducing chains that the element-wise op n extends, or nil. It closes those that
// feed n but cannot take it.
func (c *chainer) continued(n *node) *fold {
	var f *fold
	for _, e := range n.In {
		switch feeding := c.chainOf[e.Node]; {
		case feeding == nil || feeding.fold == nil:
		case f == nil:
			f = feeding.fold
		case !f.equal(feeding.fold):
			c.close(feeding)
		}
	}
	if f == nil || (c.reducingMembers(n) < maxChain && c.extends(n, f)) {
		return f
	}
	for _, e := range n.In {
		if feeding := c.chainOf[e.Node]; feeding != nil && feeding.fold != nil {
			c.close(feeding)
		}
	}
	return nil
}

// extends reports whether a fused kernel computes n as the op does, and notes whether its result is narrow.
func (c *chainer) extends(n *node, f *fold) bool {
	shape := n.Out(0).Shape()
	readsNarrow, readsMore, sameShapes, keepDims := false, false, true, true
	for _, e := range n.In {
		if c.narrow[e.Node] && c.chainOf[e.Node] != nil {
			readsNarrow, sameShapes = true, sameShapes && e.Shape().Equal(shape)
			keepDims = keepDims && e.Shape().Rank() == f.shape.Rank()
		} else if e.Shape().Rank() != 0 {
			readsMore = true
		}
	}
	switch {
	case readsNarrow && !f.axes.ByRows(f.shape.Dims):
		if readsMore && shape.Equal(f.shape) {
			c.declineFold(n, "only a reduction of the last axes, and of short rows, can be used in the same pass")
		}
		return false
	case readsNarrow && !readsMore:
		c.narrow[n] = sameShapes
		return sameShapes
	}
	return keepDims && shape.Equal(f.shape)
}

// reducingMembers counts the members of the reducing chains that feed n.
func (c *chainer) reducingMembers(n *node) (count int) {
	for i, e := range n.In {
		feeding := c.chainOf[e.Node]
		if feeding != nil && feeding.fold != nil &&
			!slices.ContainsFunc(n.In[:i], func(e edge) bool { return c.chainOf[e.Node] == feeding }) {
			count += len(feeding.members)
		}
	}
	return count
}

// selectScalars gives a select a scalar for a tensor that holds one value, such as the zeros of a gradient. That saves
// reading it, and lets the select follow a reduction in a chain.
func selectScalars(r *rewriter, n *node) []edge {
	shape, in := n.Out(0).Shape(), slices.Clone(n.In)
	isFull := func(e edge) bool { return e.Shape().Equal(shape) }
	if !shape.Known() || n.OutTypes[0].IsBoxed() || n.Is("Select") && (!isFull(in[0]) || !isFull(in[1]) || !isFull(in[2])) {
		return nil
	}
	for i := 1; i < len(in); i++ {
		if in[i].Shape().Rank() == 0 || !isFull(in[0]) && !isFull(in[3-i]) {
			continue
		}
		if fill := r.Producer(in[i], "Fill"); fill != nil && fill.In[1].Shape().Rank() == 0 && in[i].Shape().Known() {
			in[i] = fill.In[1]
		} else if t, ok := in[i].Value(); ok && repeatsOneElement(t) {
			in[i] = r.Constant((*dense.Pool)(nil).Clone(t.Slice(0, nil)))
		}
	}
	if slices.Equal(in, n.In) {
		return nil
	}
	return []edge{r.Op("SelectV2", in...)}
}

// repeatsOneElement reports whether t has elements, and all have the same bits.
func repeatsOneElement(t dense.Tensor) bool {
	all, size := t.Bytes(), t.DType().Size()
	return len(all) > 0 && bytes.Equal(all[size:], all[:len(all)-size])
}
