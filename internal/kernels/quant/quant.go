// Package quant defines the ops that quantize tensors, restore them, or imitate both for training.
//
// One rounding error can move a result by a whole level, so the arithmetic follows TensorFlow's step by step. Products
// are converted explicitly, which stops Go from fusing them with a following sum.
package quant

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/op"
)

// wholeTensor is the axis that means one range for all elements.
const wholeTensor = -1

// rangeShape checks that input x has the axis, and that each of the other inputs has a value for every index along
// it, or is a single value for wholeTensor. It returns the shape of one value for each range.
func rangeShape(s *op.Infer, x, axis int, others ...int) (op.Shape, error) {
	if axis < wholeTensor || (s.HasRank(x) && axis >= s.Input(x).Rank()) {
		return op.Shape{}, status.Invalidf("axis is %d, but must be -1 or an axis of the shape %s", axis, s.Input(x))
	}
	want := op.Dims()
	if axis != wholeTensor {
		want = op.Dims(s.Dims(x)[axis])
	}
	for _, i := range others {
		single := axis == wholeTensor && s.Op != "QuantizeAndDequantizeV4Grad" && s.Input(i).Compatible(op.Dims(1))
		if !want.Compatible(s.Input(i)) && !single {
			return want, status.Invalidf("%s must have shape %s, but has %s", s.InputName(i), want, s.Input(i))
		}
	}
	return want, nil
}

// ranges returns the number of ranges of t along an axis.
func ranges(t dense.Tensor, axis int) int {
	if axis == wholeTensor {
		return 1
	}
	return t.Dim(axis)
}

// runLength returns how many neighbouring elements of t share a range along an axis.
func runLength(t dense.Tensor, axis int) int {
	if ranges(t, axis) == 1 {
		return t.Len()
	}
	return dense.Count(t.Shape()[axis+1:])
}

// combine sets each dst[r] to the combination of those elements of x, which has the shape of t, that are in range r.
func combine[T dense.Float](c *op.Call, how fold.Op, dst, x []T, t dense.Tensor, axis int) {
	run := runLength(t, axis)
	for r := range dst {
		dst[r] = fold.Identity[T](how)
	}
	if len(x) == 0 {
		return
	}
	// Groups of rows are combined apart, which also keeps the rounding error of a long sum small.
	period, part := run*len(dst), op.Scratch[T](c, len(dst))
	var columns []T
	if run < longRun {
		columns = op.Scratch[T](c, period)
	}
	for len(x) > 0 {
		c.Check()
		rows, row := 1, x[:period]
		if columns != nil {
			rows, row = min(len(x)/period, max(16, 1<<16/period)), columns
			fold.Columns(how, columns, x, rows, period)
		}
		if columns == nil {
			for r := range part {
				part[r] = fold.All(how, row[r*run:][:run])
			}
		} else {
			fold.Rows(how, part, row, run)
		}
		fold.Accumulate(how, dst, part, 1, len(part))
		x = x[rows*period:]
	}
}

// unbounded returns the parameters that round x*scale to a whole number, and no more.
func unbounded[T dense.Float](scale T) vmath.Rounding[T] {
	inf := T(math.Inf(1))
	return vmath.Rounding[T]{Low: -inf, High: inf, Scale: scale, First: -inf, Last: inf, Step: 1}
}

func float32s(t dense.Tensor) []float32 { return dense.Data[float32](t) }

func clamp[T dense.Float](x, low, high T) T { return max(min(x, high), low) }

// scaleToFit returns the greatest factor that keeps value within level, which has the same sign or sets no bound.
func scaleToFit[T dense.Float](level, value T) T {
	if level*value > 0 {
		return level / value
	}
	greatest := math.MaxFloat64
	if dense.DTypeOf[T]() == dense.Float32 {
		greatest = math.MaxFloat32
	}
	return T(greatest)
}
