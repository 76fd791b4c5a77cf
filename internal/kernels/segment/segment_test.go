package segment_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

var (
	call, x      = optest.Call, optest.Counting
	i, v, matrix = optest.Int, optest.Ints, optest.Matrix
)

func TestReductions(t *testing.T) {
	sorted, unsorted := v(0, 0, 2), v(1, -1, 1)
	optest.Table(t,
		call("SegmentSum", nil, x(3, 2), sorted).Gives("[[4 6] [0 0] [5 6]]"),
		call("SegmentMean", nil, x(3), sorted).Gives("[1.5 0 3]"),
		call("SegmentMean", nil, dense.New(dense.Uint8, 256), dense.New(dense.Int32, 256)).Gives("[0]"),
		call("SegmentProd", nil, dense.Of([]float64{0, 2, 3}), sorted).Gives("[0 1 3]"),
		call("SegmentMin", nil, x(3), sorted).Gives("[1 0 3]"),
		call("SegmentMax", nil, x(3), sorted).Gives("[2 0 3]"),
		call("SegmentSum", nil, x(3), v(1, 0, 1)).Fails("never fall"),
		call("SegmentSumV2", nil, x(3), sorted, i(4)).Gives("[3 0 3 0]"),
		call("UnsortedSegmentSum", nil, x(3), unsorted, i(2)).Gives("[0 4]"),
		call("UnsortedSegmentProd", nil, x(3), unsorted, i(2)).Gives("[1 3]"),
		call("UnsortedSegmentMax", nil, x(3), v(0, -1, 0), i(1)).Gives("[3]"),
		call("UnsortedSegmentMax", nil, v(4, 5, 6), unsorted, i(2)).Gives("[-2147483648 6]"),
		call("UnsortedSegmentMin", nil, x(3).As(dense.Float16), unsorted, i(2)).Gives("[65504 1]"),
		call("UnsortedSegmentSum", nil, x(3), unsorted, i(1)).Fails("is not in [0, 1)"),
	)
}

func TestCounts(t *testing.T) {
	optest.Table(t,
		call("Bincount", nil, v(1, 9, 1), i(2), v(2, 3, 4)).Gives("[0 6]"),
		call("Bincount", nil, v(-1), i(2), v()).Fails("cannot be negative"),
		call("DenseBincount", nil, matrix(2, 1, 1, 0, 2), i(2), v()).Gives("[[0 2] [1 0]]"),
		call("DenseBincount", op.Attrs{"binary_output": true}, v(1, 1), i(2), v()).Gives("[0 1]"),
		call("HistogramFixedWidth", nil, v(-5, 1, 2, 99), v(0, 6), i(3)).Gives("[2 1 1]"),
		call("HistogramFixedWidth", nil, v(1), v(2, 2), i(3)).Fails("value_range must rise"),
	)
}

func TestLongSegmentsAndCounts(t *testing.T) {
	const n = 700000
	ids, values, sums, counts := make([]int32, n), make([]int32, n), make([]int32, 4), make([]float32, 5)
	for at := range ids {
		ids[at], values[at] = int32(at/600000*3), int32(at%7)
		if sums[ids[at]] += values[at]; values[at] < 5 {
			counts[values[at]]++
		}
	}
	optest.Close(t, optest.Run(t, "SegmentSum", nil, v(values...), v(ids...))[0], v(sums...), 0)
	none := dense.New(dense.Float32, 0)
	optest.Close(t, optest.Run(t, "Bincount", nil, v(values...), i(5), none)[0], dense.Of(counts), 0)
	values[n-2] = -1
	optest.Table(t, call("Bincount", nil, v(values...), i(5), none).Fails("element 699998 is -1"))
}
