package ragged

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("RaggedRange", op.Def{
		Shape: rangeShape,
		Widen: op.Halves,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: ranges(floatSteps[float32]), dense.Float64: ranges(floatSteps[float64]),
			dense.Int32: ranges(intSteps[int32]), dense.Int64: ranges(intSteps[int64]),
		}),
		Grad: op.NoGradient,
	})
}

func rangeShape(s *op.Infer) error {
	s.Set(0, op.Unknown)
	s.Set(1, op.Unknown)
	n, anyVector := op.Unknown, false
	for i := range 3 {
		if len(s.Dims(i)) > 0 {
			n, anyVector = s.Same("the lengths of starts, limits and deltas", n, s.WithRank(i, 1)[0]), true
		}
	}
	if !anyVector {
		n = 1
	}
	s.Set(0, rows.Plus(n, 1))
	return nil
}

func floatSteps[T dense.Float](start, limit, delta T) float64 {
	return math.Ceil(math.Abs(float64((limit - start) / delta)))
}

// intSteps works in uint64, where no difference overflows.
func intSteps[T int32 | int64](from, to, by T) float64 {
	start, limit, delta := int64(from), int64(to), int64(by)
	if delta < 0 {
		start, limit, delta = limit, start, -delta
	}
	return float64((uint64(limit-start)-1)/uint64(delta) + 1)
}

// ranges takes the function that counts the steps of a range that is not empty.
func ranges[T dense.Real](steps func(start, limit, delta T) float64) op.Kernel {
	return func(c *op.Call) error { return fillRanges(c, steps) }
}

func fillRanges[T dense.Real](c *op.Call, steps func(start, limit, delta T) float64) error {
	starts, limits, deltas := dense.Data[T](c.In[0]), dense.Data[T](c.In[1]), dense.Data[T](c.In[2])
	splits := op.Scratch[int64](c, c.OutputDims(0)[0])
	splits[0] = 0
	for row := range len(splits) - 1 {
		start, limit, delta, n := argument(starts, row), argument(limits, row), argument(deltas, row), 0.0
		if delta != 0 && limit != start && (delta > 0) == (limit > start) {
			n = steps(start, limit, delta)
		}
		if delta == 0 || !(n+float64(splits[row]) <= math.MaxInt32) {
			return status.Invalidf("range %d, %v to %v by %v, is endless or too long", row, start, limit, delta)
		}
		splits[row+1] = splits[row] + int64(n)
	}
	out := dense.Data[T](c.NewOutput(1, int(splits[len(splits)-1])))
	for row := range len(splits) - 1 {
		countUp(out[splits[row]:], int(splits[row+1]-splits[row]), argument(starts, row), argument(deltas, row))
	}
	dense.Convert(c.Output(0), move.FlatOf(splits))
	return nil
}

// argument returns a row's element of a vector, or a scalar.
func argument[T any](values []T, row int) T { return values[min(row, len(values)-1)] }

// countUp sets n elements of dst to a value and its running sums with delta. It may overwrite a few more.
func countUp[T dense.Real](dst []T, n int, value, delta T) {
	for ; n > 0 && len(dst) >= 4; dst, n = dst[4:], n-4 {
		second := value + delta
		third := second + delta
		fourth := third + delta
		dst[0], dst[1], dst[2], dst[3], value = value, second, third, fourth, fourth+delta
	}
	for i := range n {
		dst[i], value = value, value+delta
	}
}
