package array

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	// Each of these ops undoes itself.
	involution := func(name string, shape func(*op.Infer) error, kernel func(*op.Node) (op.Kernel, error)) {
		op.Define(name, op.Def{
			Shape: shape, Kernel: kernel, Saves: op.SavesIndices,
			Grad: func(g *op.Backward) {
				g.Set(0, g.OpWith(name, g.Only("seq_dim", "batch_dim"), g.Upstream(0), g.Input(1)))
			},
		})
	}
	involution("Reverse", op.LikeInput(0), op.Always(reverseByMask))
	involution("ReverseV2", op.LikeInput(0), op.Always(reverse))
	involution("ReverseSequence", reverseSequenceShape, reverseSequence)
	op.Define("Roll", op.Def{
		Shape: rollShape, Kernel: op.Always(roll), Saves: op.SavesIndices,
		Grad: func(g *op.Backward) { g.Set(0, g.Op("Roll", g.Upstream(0), g.Neg(g.Input(1)), g.Input(2))) },
	})
}

// flip makes an axis read backwards, and returns how far that moves the first element.
func flip(a *move.Axis) int {
	a.Src = -a.Src
	return (1 - a.N) * a.Src
}

func reverseByMask(c *op.Call) error {
	x, mask, offset := c.In[0], c.In[1], 0
	if x.Rank() == 0 {
		c.SetOutput(0, x)
		return nil
	}
	if mask.Rank() != 1 || mask.Len() != x.Rank() {
		return status.Invalidf("dims must be a vector of %d bools, but is %s", x.Rank(), mask.Type())
	}
	axes := move.Axes(nil, x.Shape())
	for i, chosen := range dense.Data[bool](mask) {
		if chosen {
			offset += flip(&axes[i])
		}
	}
	setStrided(c, 0, x.Shape(), x, offset, axes)
	return nil
}

func reverse(c *op.Call) error {
	x, offset := c.In[0], 0
	if x.Rank() == 0 || x.Len() == 0 {
		c.SetOutput(0, x)
		return nil
	}
	if c.In[1].Rank() != 1 {
		return status.Invalidf("axis must be a vector, but is %s", c.In[1].Type())
	}
	var room axesRoom
	axes := move.Axes(room[:0], x.Shape())
	for i := range c.In[1].Len() {
		a := &axes[op.Must(op.Axis(c.In[1].Int(i), x.Rank()))]
		if a.Src < 0 {
			return status.Invalidf("axis %s names an axis twice", c.In[1])
		}
		offset += flip(a)
	}
	setStrided(c, 0, x.Shape(), x, offset, axes)
	return nil
}

func reverseSequenceShape(s *op.Infer) error {
	s.SetShape(0, s.Input(0))
	dims, batch, seq := s.Dims(0), s.Int("batch_dim"), s.Int("seq_dim")
	if batch == seq || min(batch, seq) < 0 || max(batch, seq) >= len(dims) {
		return status.Invalidf("batch_dim %d and seq_dim %d must be different axes of %s", batch, seq, s.Input(0))
	}
	s.Same("the batch size and the length of seq_lengths", dims[batch], s.WithRank(1, 1)[0])
	return nil
}

func reverseSequence(n *op.Node) (op.Kernel, error) {
	batch, seq := n.Int("batch_dim"), n.Int("seq_dim")
	return func(c *op.Call) error {
		var room axesRoom
		x, out := c.In[0], c.Output(0)
		axes := move.Axes(room[:0], x.Shape())
		axes[batch].N = 1
		for b := range x.Dim(batch) {
			length, start, step := c.In[1].Int(b), b*axes[batch].Dst, axes[seq].Dst
			if length < 0 || length > x.Dim(seq) {
				return status.Invalidf("seq_lengths[%d] is %d, which is not in [0, %d]", b, length, x.Dim(seq))
			}
			axes[seq] = move.Axis{N: length, Dst: step, Src: -step}
			move.Copy(out, start, x, start+(length-1)*step, axes)
			axes[seq] = move.Axis{N: x.Dim(seq) - length, Dst: step, Src: step}
			move.Copy(out, start+length*step, x, start+length*step, axes)
		}
		return nil
	}, nil
}

func rollShape(s *op.Infer) error {
	s.SetShape(0, s.Input(0))
	atMostVector("shift", s.SameShape(1, 2))
	s.AtLeastRank(0, 1)
	return nil
}

func roll(c *op.Call) error {
	x := c.In[0]
	shifts := make([]int, x.Rank())
	for i, shift := range c.In[1].Ints() {
		axis := op.Must(op.Axis(c.In[2].Int(i), x.Rank()))
		size := max(x.Dim(axis), 1)
		shifts[axis] = (shifts[axis] + shift%size + size) % size
	}
	if out := c.Output(0); out.Len() > 0 {
		rollBlocks(out, 0, x, 0, move.Axes(nil, x.Shape()), shifts)
	}
	return nil
}

// rollBlocks cuts the last of the axes that shifts covers in two, and copies each part to its new place.
func rollBlocks(dst dense.Tensor, to int, src dense.Tensor, from int, axes []move.Axis, shifts []int) {
	i := len(shifts) - 1
	if i < 0 {
		move.Copy(dst, to, src, from, axes)
		return
	}
	a, shift := axes[i], shifts[i]
	axes[i].N = a.N - shift
	rollBlocks(dst, to+shift*a.Dst, src, from, axes, shifts[:i])
	if axes[i].N = shift; shift > 0 {
		rollBlocks(dst, to, src, from+(a.N-shift)*a.Src, axes, shifts[:i])
	}
	axes[i] = a
}
