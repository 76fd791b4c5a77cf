package sparse

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// divisor gives what the sum of a segment of n rows is divided by.
type divisor func(n float64) float64

func init() {
	for name, by := range map[string]divisor{
		"SparseSegmentSum": nil, "SparseSegmentMean": same[float64], "SparseSegmentSqrtN": math.Sqrt,
	} {
		forward := op.Def{
			Shape: segmentShape,
			Widen: op.Halves | op.NarrowInts,
			Kernel: op.ByType("T", op.Kernels{
				dense.Float32: segment(axpy32, by), dense.Float64: segment(axpy[float64], by),
				dense.Int32: segment(axpy[int32], by), dense.Uint32: segment(axpy[int32], by),
				dense.Int64: segment(axpy[int64], by), dense.Uint64: segment(axpy[int64], by),
			}),
			Grad:  func(g *op.Backward) { segmentGrad(g, name) },
			Saves: op.SavesIndices,
		}
		op.Define(name, forward)
		op.Define(name+"WithNumSegments", forward)
		backward := op.Def{
			Shape: spreadShape,
			Widen: op.Halves,
			Kernel: op.ByType("T", op.Kernels{
				dense.Float32: spread(axpy32, by), dense.Float64: spread(axpy[float64], by),
			}),
		}
		op.Define(name+"Grad", backward)
		op.Define(name+"GradV2", backward)
	}
}

// rowsOfData checks the first three inputs, and gives output 0 the rows of the first.
func rowsOfData(s *op.Infer) (setRows func(n int)) {
	s.Same("the numbers of indices and segment ids", s.WithRank(1, 1)[0], s.WithRank(2, 1)[0])
	row := s.AtLeastRank(0, 1)[1:]
	setRows = func(n int) { s.Set(0, append([]int{n}, row...)...) }
	setRows(op.Unknown)
	return setRows
}

func segmentShape(s *op.Infer) error {
	setRows := rowsOfData(s)
	if s.NumInputs() > 3 {
		s.Scalars(3)
		setRows(s.ShapeValue(3)[0])
	} else if ids := s.Value(2); ids.Len() == 0 {
		setRows(0)
	} else {
		setRows(max(ids.Int(ids.Len()-1)+1, 0))
	}
	return nil
}

// checked returns input i as int64s, and ends the kernel unless all are in [0, limit).
func checked(c *op.Call, i, limit int) []int64 {
	values := dense.Data[int64](c.Convert(c.In[i], dense.Int64))
	for at, v := range values {
		if uint64(v) >= uint64(limit) {
			op.Failf("%s[%d] is %d, out of the range [0, %d)", c.Node.InputName(i), at, v, limit)
		}
	}
	return values
}

func segment[T dense.Real](axpy func([]T, T, []T), by divisor) op.Kernel {
	return func(c *op.Call) error {
		if ids := dense.Data[int64](c.Convert(c.In[2], dense.Int64)); !slices.IsSorted(ids) {
			return status.Invalidf("segment_ids must not decrease, but are %s", c.In[2])
		}
		indices, ids := checked(c, 1, c.In[0].Dim(0)), checked(c, 2, c.OutputDims(0)[0])
		data, out, width := dense.Data[T](c.In[0]), dense.Data[T](c.ZeroOutput(0)), dense.Count(c.In[0].Shape()[1:])
		meter := c.Stop().Meter()
		for start, end := 0, 0; start < len(ids); start = end {
			sum := out[int(ids[start])*width:][:width]
			for ; end < len(ids) && ids[end] == ids[start]; end++ {
				meter.Add(width)
				axpy(sum, 1, data[int(indices[end])*width:])
			}
			if by != nil && end-start > 1 {
				d := T(by(float64(end - start)))
				for i := range sum {
					sum[i] /= d
				}
			}
		}
		return nil
	}
}

func segmentGrad(g *op.Backward, name string) {
	inputs := []op.Value{g.Upstream(0), g.Input(1), g.Input(2), gather(g, g.ShapeOf(g.Input(0)), g.Int32(0))}
	if g.Bool("sparse_gradient") {
		grad := g.Ops(name+"GradV2", nil, inputs...)
		g.SetSparse(0, grad[0], grad[1])
	} else {
		g.Set(0, g.Op(name+"Grad", inputs...))
	}
}

func spreadShape(s *op.Infer) error {
	s.Scalars(3)
	if s.NumOutputs() > 1 {
		s.Set(1, op.Unknown)
	}
	if setRows, n := rowsOfData(s), s.ShapeValue(3)[0]; s.NumOutputs() == 1 {
		setRows(n)
	}
	return nil
}

// spread adds the gradient of each segment to the rows that were summed. With a second output, it gives only the rows
// that get any, and their indices.
func spread[T dense.Float](axpy func([]T, T, []T), by divisor) op.Kernel {
	return func(c *op.Call) error {
		shape := slices.Clone(c.In[0].Shape())
		indices, ids, sizes := checked(c, 1, c.In[3].Int(0)), checked(c, 2, shape[0]), map[int64]float64{}
		for i := 0; by != nil && i < len(ids); i++ {
			sizes[ids[i]]++
		}
		var used []int64
		if shape[0] = c.In[3].Int(0); len(c.Out) > 1 {
			used = slices.Compact(slices.Sorted(slices.Values(indices)))
			dense.Convert(c.NewOutput(1, len(used)), dense.Of(used))
			shape[0] = len(used)
		}
		c.NewOutput(0, shape...).Zero()
		grad, out, width := dense.Data[T](c.In[0]), dense.Data[T](c.Out[0]), dense.Count(shape[1:])
		meter := c.Stop().Meter()
		for i, id := range ids {
			meter.Add(width)
			row, scale := int(indices[i]), 1.0
			if used != nil {
				row, _ = slices.BinarySearch(used, indices[i])
			}
			if by != nil {
				scale /= by(sizes[id])
			}
			axpy(out[row*width:][:width], T(scale), grad[int(id)*width:])
		}
		return nil
	}
}
