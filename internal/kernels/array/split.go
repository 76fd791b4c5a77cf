package array

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("Unpack", op.Def{
		Shape: unpackShape, Kernel: unpack, SelfChecking: true, Saves: op.SavesNothing,
		Grad: func(g *op.Backward) { g.Set(0, g.OpWith("Pack", g.Only("axis"), upstreams(g)...)) },
	})
	op.Define("Split", op.Def{
		Shape: splitShape, Kernel: op.Always(split), SelfChecking: true, Saves: op.SavesIndices, Grad: splitGrad(1, 0),
	})
	op.Define("SplitV", op.Def{
		Shape: splitVShape, Kernel: op.Always(splitV), SelfChecking: true, Saves: op.SavesIndices, Grad: splitGrad(0, 2),
	})
}

func upstreams(g *op.Backward) []op.Value {
	return xslices.Map(xslices.Iota(len(g.Outputs)), g.Upstream)
}

func splitGrad(value, axis int) func(*op.Backward) {
	return func(g *op.Backward) {
		if parts := upstreams(g); len(parts) == 1 {
			g.Set(value, parts[0])
		} else {
			g.Set(value, g.Op("ConcatV2", append(parts, g.Input(axis))...))
		}
	}
}

// A splitter cuts a tensor along an axis into the outputs, which are views of it if it has one row before that axis.
type splitter struct {
	x          dense.Tensor
	rows, next int
}

func newSplitter(x dense.Tensor, axis int) splitter {
	return splitter{x: x, rows: dense.Count(x.Shape()[:axis])}
}

// cut makes output i the next part, of shape dims. All the parts are filled with the last.
func (s *splitter) cut(c *op.Call, i int, dims []int) {
	if s.x.Len() > 0 && (s.rows == 1 || len(c.Out) == 1) && !slices.Contains(dims, 0) {
		c.SetOutput(i, s.x.Slice(s.next, c.KeepDims(i, dims)))
		s.next += c.Out[i].Len()
	} else if c.NewOutput(i, dims...); i == len(c.Out)-1 && s.rows > 1 {
		move.Split(c.Stop(), c.Out, s.x, s.rows)
	}
}

// unpacked appends dims without an axis, which must have the size num.
func unpacked(dst, dims []int, axis, num int) []int {
	if !op.CompatibleDims(dims[axis], num) {
		op.Failf("cannot unpack axis %d of %s into %d tensors", axis, dense.FormatShape(dims), num)
	}
	return append(append(dst, dims[:axis]...), dims[axis+1:]...)
}

func unpackShape(s *op.Infer) error {
	dims := s.Dims(0)
	s.SetAll(unpacked(nil, dims, s.Axis(s.Int("axis"), len(dims)), s.NumOutputs())...)
	return nil
}

func unpack(n *op.Node) (op.Kernel, error) {
	given := n.Int("axis")
	return func(c *op.Call) error {
		var room dimsRoom
		x := c.In[0]
		axis := op.Must(op.Axis(given, x.Rank()))
		dims := unpacked(room[:0], x.Shape(), axis, len(c.Out))
		parts := newSplitter(x, axis)
		for i := range c.Out {
			parts.cut(c, i, dims)
		}
		return nil
	}, nil
}

func splitShape(s *op.Infer) error {
	s.Scalars(0)
	dims := slices.Clone(s.Dims(1))
	s.SetAll(op.UnknownDims(len(dims))...)
	axis := s.Axis(s.IntValue(0), len(dims))
	dims[axis] = divide("the size to split", dims[axis], s.NumOutputs())
	s.SetAll(dims...)
	return nil
}

func split(c *op.Call) error {
	if c.In[0].Rank() != 0 {
		return status.Invalidf("split_dim must be a scalar, but is %s", c.In[0].Type())
	}
	var room dimsRoom
	dims := append(room[:0], c.In[1].Shape()...)
	axis := op.Must(op.Axis(c.In[0].Int(0), len(dims)))
	dims[axis] = divide("the size to split", dims[axis], len(c.Out))
	parts := newSplitter(c.In[1], axis)
	for i := range c.Out {
		parts.cut(c, i, dims)
	}
	return nil
}

// resolveSizes replaces the -1 among sizes, if there is one, so that they add up to total.
func resolveSizes(sizes []int, total int) {
	open, sum := -1, 0
	for i, size := range sizes {
		switch {
		case size >= 0:
			sum = plus(sum, size)
		case size == -1 && open < 0:
			open = i
		default:
			op.Failf("size_splits %s may have one -1, and no other negative size", spell(sizes))
		}
	}
	switch {
	case total == op.Unknown:
	case open >= 0 && sum <= total:
		sizes[open] = total - sum
	case sum != total:
		op.Failf("size_splits %s does not add up to %d", spell(sizes), total)
	}
}

func splitVShape(s *op.Infer) error {
	s.Same("the length of size_splits and num_split", s.WithRank(1, 1)[0], s.NumOutputs())
	whole := s.Dims(0)
	s.SetAll(op.UnknownDims(len(whole))...)
	axis, sizes := s.Axis(s.IntValue(2), len(whole)), op.UnknownDims(s.NumOutputs())
	if s.HasValue(1) {
		sizes = s.IntValues(1)
		resolveSizes(sizes, whole[axis])
	} else if s.Input(1).Known() {
		sizes = s.PartialInts(1)
	}
	for i, size := range sizes {
		dims := slices.Clone(whole)
		dims[axis] = max(size, op.Unknown)
		s.Set(i, dims...)
	}
	return nil
}

func splitV(c *op.Call) error {
	if c.In[1].Rank() != 1 || c.In[1].Len() != len(c.Out) {
		return status.Invalidf("size_splits must be a vector of %d sizes, but is %s", len(c.Out), c.In[1].Type())
	}
	var rooms [2]dimsRoom
	dims, sizes := append(rooms[0][:0], c.In[0].Shape()...), c.In[1].AppendInts(rooms[1][:0])
	axis := op.Must(op.Axis(oneInt(c, 2), len(dims)))
	resolveSizes(sizes, dims[axis])
	parts := newSplitter(c.In[0], axis)
	for i, size := range sizes {
		dims[axis] = size
		parts.cut(c, i, dims)
	}
	return nil
}
