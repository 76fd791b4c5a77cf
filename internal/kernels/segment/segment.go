// Package segment defines the ops that reduce the rows of a tensor in groups, named by segment ids.
package segment

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/vec"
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
		def := op.Def{Shape: sortedShape, Kernel: op.Always(r.sorted), Saves: r.saves, Grad: r.grad}
		op.Define("Segment"+name, def)
		if !r.mean {
			def.Shape, def.Kernel = unsortedShape, op.Always(r.unsorted)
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

// sorted starts each segment from its first row. A segment without rows is one for a product, and otherwise zero.
func (r reduction) sorted(c *op.Call) error {
	x, ids := c.In[0], index.Int64s(c, c.In[1])
	for i, id := range ids {
		if id < 0 || (i > 0 && id < ids[i-1]) {
			return status.Invalidf("segment ids must start from 0 or more and never fall, but element %d is %d", i, id)
		}
	}
	out, width := c.Output(0), dense.Count(x.Shape()[1:])
	if out.Len() == 0 {
		return nil
	}
	empty := zero
	if r.how == move.Mul {
		empty = one
	}
	move.Fill(out, c.Convert(empty, out.DType()))
	// Each row is the first of its segment or one of the rest.
	rest, starts := op.Scratch[int64](c, len(ids)), op.Scratch[int64](c, min(len(ids), out.Dim(0))+1)[:0]
	for i, id := range ids {
		if rest[i] = id; i == 0 || id != ids[i-1] {
			c.Check()
			rest[i], starts = -1, append(starts, int64(i))
			dense.Copy(out, int(id)*width, x, i*width, width)
		}
	}
	if len(starts) == len(ids) {
		return nil
	}
	if err := move.Scatter(r.how, out, x, rest, width); err != nil || !r.mean {
		return err
	}
	divideRows(c, out, ids, append(starts, int64(len(ids))))
	return nil
}

// divideRows divides each segment by its length, in a wide dtype because a narrow one may not hold that.
func divideRows(c *op.Call, out dense.Tensor, ids, starts []int64) {
	dtype := out.DType().Storage()
	switch {
	case dtype.IsHalf():
		dtype = dense.Float32
	case dtype.IsInteger() && dtype.Size() < 8:
		dtype = dense.Int64
	}
	wide, width := c.Convert(out, dtype), out.Len()/out.Dim(0)
	for i, start := range starts[:len(starts)-1] {
		count := starts[i+1] - start
		switch row := move.Flat(wide, int(ids[start])*width, width); {
		case count == 1:
		case dtype == dense.Float32:
			vec.DivScalar(dense.Data[float32](row), dense.Data[float32](row), float32(count))
		case dtype == dense.Float64:
			divide(row, float64(count))
		case dtype == dense.Complex64:
			divide(row, complex(float32(count), 0))
		case dtype == dense.Complex128:
			divide(row, complex(float64(count), 0))
		case dtype == dense.Uint64:
			divide(row, uint64(count))
		default:
			divide(row, count)
		}
	}
	if wide.DType() != out.DType() {
		dense.Convert(out, wide)
	}
}

func divide[T dense.Number](row dense.Tensor, by T) {
	x := dense.Data[T](row)
	for i := range x {
		x[i] /= by
	}
}
