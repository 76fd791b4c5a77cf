package ragged_test

import (
	"math"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

type attrs = op.Attrs

var call = optest.Call

func vector[T dense.Element](values ...T) dense.Tensor { return dense.Of(values) }

// The tensor [[[1 2] []] [] [[3]]].
var (
	outer, inner, values = longs(0, 2, 2, 3), longs(0, 2, 2, 3), vector(1.0, 2, 3)
	longs                = vector[int64]
	anyShape, nine       = dense.Scalar[int64](-1), dense.Scalar(9.0)
	bySplits             = attrs{"row_partition_types": []string{"ROW_SPLITS"}}
	byIDs                = attrs{"row_partition_types": []string{"FIRST_DIM_SIZE", "VALUE_ROWIDS"}}
)

func TestOps(t *testing.T) {
	optest.Table(t,
		call("RaggedGather", attrs{"OUTPUT_RAGGED_RANK": 2}, outer, inner, values, longs(2, 0)).
			Gives(`[0 1 3] [0 1 3 3] [3 1 2]`),
		call("RaggedGather", attrs{"OUTPUT_RAGGED_RANK": 0}, inner, values, dense.Scalar[int32](0)).Gives(`[1 2]`),
		call("RaggedGather", attrs{"OUTPUT_RAGGED_RANK": 1}, inner, values, longs(3)).Fails("index 0 is 3"),
		call("RaggedGather", attrs{"OUTPUT_RAGGED_RANK": 1}, longs(0, 9, 3), values, longs(0)).
			Fails("must not decrease"),
		call("RaggedRange", nil, longs(0, 5, 9), longs(3, 5, 4), longs(2, 1, -3)).Gives(`[0 2 2 4] [0 2 9 6]`),
		call("RaggedRange", nil, longs(0), longs(1), longs(0)).Fails("by 0, is endless"),
		call("RaggedRange", nil, longs(math.MinInt64), longs(math.MaxInt64), longs(1)).
			Fails("by 1, is endless or too long"),
		call("RaggedTensorToSparse", nil, outer, inner, values).Gives(`[[0 0 0] [0 0 1] [2 0 0]] [1 2 3] [3 2 2]`),
		call("RaggedTensorToSparse", nil, longs(0, 4), values).Fails("must end with the number of values"),
		call("RaggedTensorToTensor", bySplits, anyShape, values, nine, inner).Gives(`[[1 2] [9 9] [3 9]]`),
		call("RaggedTensorToTensor", byIDs, longs(-1, 1), values, nine, dense.Scalar[int64](2), longs(1, 1, 1)).
			Gives(`[[9] [1]]`),
		call("RaggedTensorToTensor", byIDs, anyShape, values, nine, dense.Scalar[int64](1), longs(0, 0, 1)).
			Fails("row ids [0 0 1] do not fit"),
		call("RaggedTensorToTensor", bySplits, anyShape, values, nine, longs(0, 4)).
			Fails("row splits [0 4] do not fit"),
	)
}

func TestVariantsRoundTrip(t *testing.T) {
	for _, parts := range [][]dense.Tensor{{outer, inner, values}, {inner, values}, {values}} {
		for _, batched := range []bool{false, true} {
			boxed := optest.Run(t, "RaggedTensorToVariant", attrs{"batched_input": batched}, parts...)[0]
			back := attrs{"input_ragged_rank": -1, "output_ragged_rank": len(parts) - 1, "Tvalues": dense.Float64}
			for i, got := range optest.Run(t, "RaggedTensorFromVariant", back, boxed) {
				optest.Close(t, got, parts[i], 0)
			}
		}
	}
}

func TestVariantGradientJoinsSums(t *testing.T) {
	boxed := optest.Run(t, "RaggedTensorToVariant", attrs{"batched_input": true}, inner, values)[0]
	sum := optest.Run(t, "AddN", nil, boxed, boxed, optest.Run(t, "ZerosLike", nil, boxed)[0])[0]
	got := optest.Run(t, "RaggedTensorToVariantGradient", attrs{"Tvalues": dense.Float64}, sum, inner, vector[int32](3))
	optest.Close(t, got[0], vector(2.0, 4, 6), 0)
}

func TestGradients(t *testing.T) {
	optest.CheckGradient(t, "RaggedGather", attrs{"OUTPUT_RAGGED_RANK": 2}, outer, inner, values, longs(0, 2, 0))
	optest.CheckGradient(t, "RaggedTensorToSparse", nil, outer, inner, values)
	optest.CheckGradient(t, "RaggedTensorToTensor", bySplits, longs(4, 1),
		optest.Random(1, dense.Float64, 3), nine, inner)
}
