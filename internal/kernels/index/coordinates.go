package index

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define := func(name string, shape func(*op.Infer) error, kernel op.Kernel) {
		op.Define(name, op.Def{Shape: shape, Kernel: op.Always(kernel), Saves: op.SavesNothing, Grad: op.NoGradient})
	}
	define("OneHot", oneHotShape, oneHot)
	define("Where", func(s *op.Infer) error { s.Set(0, op.Unknown, s.Input(0).Rank()); return nil }, where)
	define("UnravelIndex", unravelShape, unravel)
}

func oneHotAxis(n *op.Node, indicesRank int) int {
	if axis := n.Int("axis"); axis != -1 {
		return axis
	}
	return indicesRank
}

func oneHotShape(s *op.Infer) error {
	s.Scalars(1, 2, 3)
	dims, depth := s.Dims(0), op.Unknown
	axis := oneHotAxis(s.Node, len(dims))
	if axis < 0 || axis > len(dims) {
		return status.Invalidf("axis is %d, but must be -1 or in [0, %d]", axis, len(dims))
	}
	if s.HasValue(1) {
		depth = s.ShapeValue(1)[0]
	}
	s.Set(0, slices.Concat(dims[:axis], []int{depth}, dims[axis:])...)
	return nil
}

func oneHot(c *op.Call) error {
	out, axis := c.Output(0), oneHotAxis(c.Node, c.In[0].Rank())
	if out.Len() == 0 {
		return nil
	}
	move.Expand(c.Stop(), out, 0, c.In[3], 0, []move.Axis{{N: out.Len(), Dst: 1}})
	depth, inner, indices := out.Dim(axis), dense.Count(out.Shape()[axis+1:]), Int64s(c, c.In[0])
	places, first, column := op.Scratch[int64](c, len(indices))[:0], 0, 0
	for _, hot := range indices {
		if uint64(hot) < uint64(depth) {
			places = append(places, int64(first+int(hot)*inner+column))
		}
		if column++; column == inner {
			first, column = first+depth*inner, 0
		}
	}
	return move.Scatter(move.Assign, out, c.In[2], places, 1)
}

func unravelShape(s *op.Infer) error {
	rank := s.WithRank(1, 1)
	if len(s.Dims(0)) > 1 {
		return status.Invalidf("indices must be a scalar or a vector, but has shape %s", s.Input(0))
	}
	s.Set(0, slices.Concat(rank, s.Dims(0))...)
	return nil
}

func unravel(c *op.Call) error {
	flat, dims := c.In[0].Ints(), c.In[1].Ints()
	if len(flat) == 0 || slices.ContainsFunc(dims, func(d int) bool { return d < 1 }) {
		return status.Invalidf("indices %s cannot be empty, and dims %v must be positive", c.In[0], dims)
	}
	out := make([]int, c.Output(0).Len())
	for i, rest := range flat {
		for axis := len(dims) - 1; axis >= 0; axis-- {
			out[axis*len(flat)+i], rest = rest%dims[axis], rest/dims[axis]
		}
		if rest != 0 || flat[i] < 0 {
			return status.Invalidf("index %d is outside an array of shape %v", flat[i], dims)
		}
	}
	c.Out[0].SetInts(out)
	return nil
}
