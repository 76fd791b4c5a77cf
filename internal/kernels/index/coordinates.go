package index

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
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
	flat, dims := Int64s(c, c.In[0]), c.In[1].Ints()
	if len(flat) == 0 || slices.ContainsFunc(dims, func(d int) bool { return d < 1 }) {
		return status.Invalidf("indices %s cannot be empty, and dims %v must be positive", c.In[0], dims)
	}
	size := 1 // of the array, unless no index is beyond it
	for _, d := range dims {
		if size > math.MaxInt/d {
			size = -1
			break
		}
		size *= d
	}
	for _, at := range flat {
		if uint64(at) >= min(uint64(size), 1<<63) {
			return status.Invalidf("index %d is outside an array of shape %v", at, dims)
		}
	}
	if out := c.Output(0); out.DType() == dense.Int32 {
		split(dense.Data[uint32](out), dense.Data[uint32](c.In[0]), dims, vmath.DivUint.Narrow)
	} else {
		split(dense.Data[uint64](out), dense.Data[uint64](c.In[0]), dims, vmath.DivUint.Wide)
	}
	return nil
}

// split sets each row of dst to one coordinate of the flat indices in an array.
func split[T uint32 | uint64](dst, flat []T, dims []int, divide func(dst, x, y []T)) {
	const block = 1024
	sizes, buffer := scratch.Get[T](min(block, len(flat)))
	defer buffer.Release()
	if len(dims) > 0 {
		dense.CopySlice(dst[len(dst)-len(flat):], flat)
	}
	for axis := len(dims) - 1; axis > 0; axis-- {
		size := T(dims[axis])
		for i := range sizes {
			sizes[i] = size
		}
		for lo := 0; lo < len(flat); lo += block {
			rest := dst[axis*len(flat)+lo:][:min(block, len(flat)-lo)]
			quotients := dst[(axis-1)*len(flat)+lo:][:len(rest)]
			divide(quotients, rest, sizes)
			for i, q := range quotients {
				rest[i] -= q * size
			}
		}
	}
}
