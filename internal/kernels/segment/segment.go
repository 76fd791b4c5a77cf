// Package segment defines the ops that reduce the rows of a tensor in groups, named by segment ids.
package segment

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/kernels/index"
	"github.com/runnel-ml/runnel/internal/op"
)

// reduction is one way of combining the rows of a segment.
type reduction struct {
	how   move.Update
	mean  bool
	saves op.Saved
	grad  func(*op.Backward)
}

func init() {
	for name, r := range map[string]reduction{
		"Sum":  {move.Add, false, op.SavesIndices, sumGrad},
		"Mean": {move.Add, true, op.SavesIndices, meanGrad},
		"Prod": {move.Mul, false, op.SavesInputs, prodGrad},
		"Min":  {move.MinOrNew, false, op.SavesAll, extremeGrad},
		"Max":  {move.MaxOrNew, false, op.SavesAll, extremeGrad},
	} {
		def := op.Def{Shape: sortedShape, Widen: op.Halves, Kernel: r.sorted, Saves: r.saves, Grad: r.grad}
		op.Define("Segment"+name, def)
		if !r.mean {
			def.Shape, def.Widen, def.Kernel = unsortedShape, 0, op.Always(r.unsorted)
			op.Define("UnsortedSegment"+name, def)
			op.Define("Segment"+name+"V2", def) // the same, with a promise that the ids are sorted
		}
	}
}

func sortedShape(s *op.Infer) error {
	s.WithRank(1, 1)
	dims := slices.Clone(s.AtLeastRank(0, 1))
	dims[0] = op.Unknown
	s.Set(0, dims...)
	index.Trailing(s, 0, 1)
	if ids := s.Value(1); ids.Len() == 0 {
		dims[0] = 0
	} else if dims[0] = ids.Int(ids.Len()-1) + 1; dims[0] <= 0 {
		return status.Invalidf("the last segment id, %d, is out of range", dims[0]-1)
	}
	return nil
}

func unsortedShape(s *op.Infer) error {
	s.Scalars(2)
	segments := op.Unknown
	if s.HasValue(2) {
		segments = s.ShapeValue(2)[0]
	}
	s.Set(0, append([]int{segments}, index.Trailing(s, 0, 1)...)...)
	return nil
}

// identity returns the scalar that the reduction of no rows gives.
func (r reduction) identity(c *op.Call, dtype dense.DType) dense.Tensor {
	switch {
	case r.how == move.Add:
		return c.Convert(zero, dtype)
	case r.how == move.Mul:
		return c.Convert(one, dtype)
	case dtype.IsFloat():
		if r.how == move.MaxOrNew {
			return dense.Scalar(-largestFloat[dtype]).As(dtype)
		}
		return dense.Scalar(largestFloat[dtype]).As(dtype)
	}
	largest := uint64(math.MaxUint64) >> (64 - 8*dtype.Size())
	if !dtype.IsUnsigned() {
		largest >>= 1
	}
	if r.how == move.MaxOrNew {
		return dense.Scalar(^largest).As(dtype)
	}
	return dense.Scalar(largest).As(dtype)
}

var (
	zero, one    = dense.Scalar[float32](0), dense.Scalar[float32](1)
	largestFloat = map[dense.DType]float64{
		dense.Float16: 0x1.ffcp15, dense.BFloat16: 0x1.fep127, dense.Float32: math.MaxFloat32, dense.Float64: math.MaxFloat64,
	}
)

// unsorted drops the rows whose id is negative.
func (r reduction) unsorted(c *op.Call) error {
	out, ids := c.Output(0), index.Int64s(c, c.In[1])
	if limit := int64(out.Dim(0)); fold.All(fold.Max, ids) >= limit {
		i := slices.IndexFunc(ids, func(id int64) bool { return id >= limit })
		return status.Invalidf("segment id %d, at element %d, is not in [0, %d)", ids[i], i, limit)
	}
	move.Fill(out, r.identity(c, out.DType()))
	return move.Scatter(r.how, out, c.In[0], ids, dense.Count(out.Shape()[1:]))
}
