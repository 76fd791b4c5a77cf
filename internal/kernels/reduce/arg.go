package reduce

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for name, greatest := range map[string]bool{"ArgMax": true, "ArgMin": false} {
		op.Define(name, op.Def{
			Shape: argShape, Widen: op.Halves | op.NarrowInts, Saves: op.SavesNothing, Grad: op.NoGradient,
			Kernel: op.ByType("T", op.Kernels{
				dense.Float32: arg[float32](greatest), dense.Float64: arg[float64](greatest),
				dense.Int32: arg[int32](greatest), dense.Int64: arg[int64](greatest),
				dense.Uint32: arg[uint32](greatest), dense.Uint64: arg[uint64](greatest),
				dense.Bool: arg[uint8](greatest),
			}),
		})
	}
}

func argShape(s *op.Infer) error {
	s.Scalars(1)
	dims := s.AtLeastRank(0, 1)
	if !s.HasValue(1) {
		s.Set(0, op.UnknownDims(len(dims)-1)...)
		return nil
	}
	axis := s.Axis(s.IntValue(1), len(dims))
	if dims[axis] == 0 {
		return status.Invalidf("axis %d of shape %s is empty", axis, s.Input(0))
	}
	s.Set(0, slices.Concat(dims[:axis], dims[axis+1:])...)
	return nil
}

//go:noinline
func arg[T dense.Real](greatest bool) op.Kernel {
	return func(c *op.Call) error {
		in, out := c.In[0], c.Output(0)
		indices := out
		if out.DType() != dense.Int64 {
			indices = c.Temp(dense.Int64, out.Shape()...)
		}
		_, n, inner := split(in.Shape(), op.Must(op.Axis(c.In[1].Int(0), in.Rank())))
		x, dst := dense.Data[T](in), dense.Data[int64](indices)
		c.For(len(dst), team.Grain(n), func(lo, hi int) {
			for i := lo; i < hi; i++ {
				dst[i] = int64(find(x[i/inner*n*inner+i%inner:], n, inner, greatest))
			}
		})
		if out.DType() != dense.Int64 {
			dense.Convert(out, indices)
		}
		return nil
	}
}

// find returns the first index of the greatest or least of n elements, stride apart. As in TensorFlow, a NaN counts as
// the infinity that loses.
func find[T dense.Real](x []T, n, stride int, greatest bool) int {
	best, record := 0, x[0]
	if math.IsNaN(float64(record)) {
		if record = T(math.Inf(1)); greatest {
			record = -record
		}
	}
	for i := 1; i < n; i++ {
		if v := x[i*stride]; (greatest && v > record) || (!greatest && v < record) {
			best, record = i, v
		}
	}
	return best
}
