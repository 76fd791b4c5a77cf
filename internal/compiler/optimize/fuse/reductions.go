package fuse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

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

// recogniseFiniteOrZero rewrites the choice between a finite x and zero, which has a bool inside, as one op that a
// chain can take.
func recogniseFiniteOrZero(r *rewriter, n *node) []edge {
	x, test := n.In[1], r.Producer(n.In[0], "IsFinite")
	if test == nil || test.In[0] != x || !rewrite.IsFloat32(n) || !x.Shape().Known() || !x.Shape().Equal(n.Out(0).Shape()) {
		return nil
	}
	other := n.In[2]
	if fill := r.Producer(other, "Fill"); fill != nil {
		other = fill.In[1]
	}
	zeros, ok := other.Value()
	if !ok || slices.ContainsFunc(dense.Data[uint32](zeros), func(bits uint32) bool { return bits != 0 }) {
		return nil
	}
	return []edge{r.Op("_FiniteOrZero", x)}
}
