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
	move.Fill(out, c.In[3])
	depth, inner := out.Dim(axis), dense.Count(out.Shape()[axis+1:])
	for i, hot := range Int64s(c, c.In[0]) {
		if uint64(hot) < uint64(depth) {
			dense.Copy(out, (i/inner*depth+int(hot))*inner+i%inner, c.In[2], 0, 1)
		}
	}
	return nil
}

// nonzero returns a bool for each element of x. Converting a complex number would overlook its imaginary part.
func nonzero(c *op.Call, x dense.Tensor) dense.Tensor {
	if !x.DType().IsComplex() {
		return c.Convert(x, dense.Bool)
	}
	mask := c.Temp(dense.Bool, x.Shape()...)
	for i, v := range dense.Data[complex128](c.Convert(x, dense.Complex128)) {
		dense.Data[bool](mask)[i] = v != 0
	}
	return mask
}

func where(c *op.Call) error {
	shape, chosen, count := c.In[0].Shape(), dense.Data[uint8](nonzero(c, c.In[0])), 0
	for _, v := range chosen {
		count += int(min(v, 1))
	}
	out := dense.Data[int64](c.NewOutput(0, count, len(shape)))
	for i, v := range chosen {
		if v == 0 || len(shape) == 0 {
			continue
		}
		for axis := len(shape) - 1; axis > 0; axis-- {
			out[axis], i = int64(i%shape[axis]), i/shape[axis]
		}
		out[0], out = int64(i), out[len(shape):]
	}
	return nil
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
