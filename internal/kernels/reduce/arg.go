package reduce

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for name, how := range map[string]fold.Op{"ArgMax": fold.Max, "ArgMin": fold.Min} {
		op.Define(name, op.Def{
			Shape: argShape, Widen: op.Halves, Saves: op.SavesNothing, Grad: op.NoGradient,
			Kernel: op.ByType("T", op.Kernels{
				dense.Float32: arg[float32](how), dense.Float64: arg[float64](how), dense.Bool: arg[uint8](how),
				dense.Int8: arg[int8](how), dense.Int16: arg[int16](how),
				dense.Int32: arg[int32](how), dense.Int64: arg[int64](how),
				dense.Uint8: arg[uint8](how), dense.Uint16: arg[uint16](how),
				dense.Uint32: arg[uint32](how), dense.Uint64: arg[uint64](how),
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

// arg gives the first index of the extreme. As in TensorFlow, a NaN counts as the infinity that loses.
//
//go:noinline
func arg[T dense.Real](how fold.Op) op.Kernel {
	return func(c *op.Call) error {
		in, out := c.In[0], c.Output(0)
		indices := out
		if out.DType() != dense.Int64 {
			indices = c.Temp(dense.Int64, out.Shape()...)
		}
		_, n, inner := split(in.Shape(), op.Must(op.Axis(c.In[1].Int(0), in.Rank())))
		x, dst := dense.Data[T](in), dense.Data[int64](indices)
		if inner == 1 {
			c.For(len(dst), team.Grain(n/2), func(lo, hi int) { ArgRows(how, dst[lo:hi], x[lo*n:], n) })
		} else {
			c.For(len(dst), max(team.Grain(n/2)&^63, 256), func(lo, hi int) {
				for lo < hi {
					width := min(inner-lo%inner, hi-lo)
					fold.ArgColumns(how, dst[lo:][:width], x[lo/inner*n*inner+lo%inner:], n, inner)
					lo += width
				}
			})
		}
		if out.DType() != dense.Int64 {
			dense.Convert(out, indices)
		}
		return nil
	}
}

// ArgRows sets dst[i] to the [fold.ArgRow] of the n > 0 elements from x[i*n].
func ArgRows[T dense.Real](how fold.Op, dst []int64, x []T, n int) {
	const short = 128
	if n <= short && len(dst) >= manyRows {
		move.AsColumns(x, len(dst), n, func(lo, hi int, columns []T, stride int) {
			fold.ArgColumns(how, dst[lo:hi], columns, n, stride)
		})
		return
	}
	for i := range dst {
		dst[i] = int64(fold.ArgRow(how, x[i*n:][:n]))
	}
}
