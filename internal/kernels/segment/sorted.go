package segment

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/kernels/index"
	"github.com/runnel-ml/runnel/internal/kernels/reduce"
	"github.com/runnel-ml/runnel/internal/op"
)

// sorted makes the kernel for ids that never fall. A segment without rows is one for a product, and otherwise zero.
func (r reduction) sorted(n *op.Node) (op.Kernel, error) {
	build := map[dense.DType]func(reduction) op.Kernel{
		dense.Float32: sortedFloats[float32], dense.Float64: sortedFloats[float64],
		dense.Complex64: sortedComplexes[complex64, float32], dense.Complex128: sortedComplexes[complex128, float64],
		dense.Int8: sortedInts[int8], dense.Int16: sortedInts[int16],
		dense.Int32: sortedInts[int32], dense.Int64: sortedInts[int64],
		dense.Uint8: sortedInts[uint8], dense.Uint16: sortedInts[uint16],
		dense.Uint32: sortedInts[uint32], dense.Uint64: sortedInts[uint64],
	}[n.InTypes[0].Storage()]
	if build == nil {
		return nil, n.NoKernel("T")
	}
	return build(r), nil
}

// plain returns the op of the reduction, for numbers that are not NaN.
func (r reduction) plain() fold.Op {
	return map[move.Update]fold.Op{move.Mul: fold.Prod, move.MinOrNew: fold.Min, move.MaxOrNew: fold.Max}[r.how]
}

func sortedFloats[T dense.Float](r reduction) op.Kernel {
	var finish func(row, x []T, n int)
	switch {
	case r.mean:
		finish = func(row, _ []T, n int) { reduce.Divide(row, T(n)) }
	case r.how == move.MinOrNew || r.how == move.MaxOrNew:
		finish = func(row, x []T, n int) {
			if !math.IsNaN(float64(fold.All(fold.Max, row))) {
				return
			}
			copy(row, x) // a NaN lasts only until the next row
			for i := 1; i < n; i++ {
				fold.Scatter(r.how.Op(), row, x[i*len(row):], fold.Placement{Rows: firstRow, Width: len(row)})
			}
		}
	}
	return sortedKernel(r, reduce.RealLoops[T](r.plain()), finish)
}

var firstRow = []int64{0}

func sortedComplexes[C dense.Complex, F dense.Float](r reduction) op.Kernel {
	return sortedKernel(r, reduce.ComplexLoops[C, F](r.plain()), func(row, _ []C, n int) {
		if r.mean {
			reduce.Divide(reduce.Parts[F](row), F(n))
		}
	})
}

func sortedInts[T dense.Integer](r reduction) op.Kernel {
	return sortedKernel(r, reduce.RealLoops[T](r.plain()), func(row, _ []T, n int) {
		switch by := T(n); {
		case !r.mean:
		case int(by) == n:
			reduce.Divide(row, by)
		default: // the dtype cannot hold the count
			for i, v := range row {
				row[i] = T(int(v) / n)
			}
		}
	})
}

// sortedKernel may be given a function that changes the result of each segment x of n > 1 rows.
//
//go:noinline
func sortedKernel[T dense.Number](r reduction, loops reduce.Loops[T], finish func(row, x []T, n int)) op.Kernel {
	empty := zero
	if r.how == move.Mul {
		empty = one
	}
	return func(c *op.Call) error {
		ids := index.Int64s(c, c.In[1])
		starts, err := segmentStarts(c, ids)
		if err != nil || c.Output(0).Len() == 0 {
			return err
		}
		out, x, segments := dense.Data[T](c.Out[0]), dense.Data[T](c.In[0]), len(starts)-1
		if segments < c.Out[0].Dim(0) {
			move.Fill(c.Out[0], c.Convert(empty, c.Out[0].DType()))
		}
		width := len(x) / len(ids)
		c.For(segments, team.Grain(len(x)/segments/2+32), func(lo, hi int) {
			for i := lo; i < hi; i++ {
				c.Check()
				start, n := int(starts[i]), int(starts[i+1]-starts[i])
				row, segment := out[int(ids[start])*width:][:width], x[start*width:][:n*width]
				if combine(c.Stop(), &loops, row, segment, n); finish != nil && n > 1 {
					finish(row, segment, n)
				}
			}
		})
		return nil
	}
}

// combine sets row to the combination of the n rows of x. It does so by halves while they are long.
func combine[T dense.Number](stop team.Stop, loops *reduce.Loops[T], row, x []T, n int) {
	const long = 1 << 18
	switch width := len(row); {
	case len(x) > long && n >= 16:
		stop.Check()
		halves, buffer := scratch.Get[T](2 * width)
		defer buffer.Release()
		combine(stop, loops, halves[:width], x[:n/2*width], n/2)
		combine(stop, loops, halves[width:], x[n/2*width:], n-n/2)
		combine(stop, loops, row, halves, 2)
	case width == 1:
		loops.Rows(row, x, n)
	default:
		for c := 0; c < width; c += long / 16 {
			loops.Columns(row[c:min(c+long/16, width)], x[c:], n, width)
		}
	}
}

// segmentStarts returns where each run of equal ids starts, and then where the last ends.
func segmentStarts(c *op.Call, ids []int64) ([]int64, error) {
	starts, last := op.Scratch[int64](c, min(len(ids), c.OutputDims(0)[0])+1)[:0], int64(-1)
	for i := 0; i < len(ids); {
		if ids[i] < max(last, 0) {
			return nil, status.Invalidf("segment ids must start from 0 or more and never fall, but element %d is %d", i, ids[i])
		}
		starts, last = append(starts, int64(i)), ids[i]
		for i++; i+4 <= len(ids) && (ids[i]^last)|(ids[i+1]^last)|(ids[i+2]^last)|(ids[i+3]^last) == 0; {
			i += 4
		}
		for i < len(ids) && ids[i] == last {
			i++
		}
	}
	return append(starts, int64(len(ids))), nil
}
