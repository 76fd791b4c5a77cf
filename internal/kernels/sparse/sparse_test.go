package sparse_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

type attrs = op.Attrs

var call = optest.Call

func vector[T dense.Element](values ...T) dense.Tensor { return dense.Of(values) }

// The matrix [[1 0 2] [0 0 0] [0 3 0]], and one that overlaps it at [0 2].
var (
	at, values, shape = pairs(0, 0, 0, 2, 2, 1), vector(1.0, 2, 3), vector[int64](3, 3)
	otherAt, others   = pairs(0, 2, 1, 1), vector(-2.0, 5)
	unordered         = pairs(2, 1, 0, 0, 0, 2)
	outside           = pairs(0, 0, 0, 2, 3, 1)
	zero              = dense.Scalar(0.0)
	longs             = vector[int64]
	ints              = vector[int32]
)

func pairs(flat ...int64) dense.Tensor { return dense.Of(flat, len(flat)/2, 2) }

func TestVastNumbersOfEmptyIndicesAreNotVisited(t *testing.T) {
	vast, one := dense.New(dense.Int64, 1<<50, 0), dense.New(dense.Int64, 1, 0)
	for name, inputs := range map[string][]dense.Tensor{
		"SparseReshape":   {vast, longs(), longs(1)},
		"SparseSliceGrad": {vector(1.0), vast, longs(), one},
		"SparseAddGrad":   {vector(1.0), one, vast, one},
	} {
		if _, err := op.Eval(op.NewEnv(t.Context()), name, nil, inputs...); status.CodeOf(err) != status.ResourceExhausted {
			t.Errorf("%s gave %v, want its output refused", name, err)
		}
	}
}

func TestLayout(t *testing.T) {
	optest.Table(t,
		call("SparseToDense", nil, at, shape, values, zero).Gives(`[[1 0 2] [0 0 0] [0 3 0]]`),
		call("SparseToDense", nil, unordered, shape, values, zero).Fails("repeats or precedes"),
		call("SparseToDense", attrs{"validate_indices": false}, outside, shape, values, zero).
			Fails("outside the shape"),
		call("SparseReorder", nil, unordered, values, shape).Gives(`[[0 0] [0 2] [2 1]] [2 3 1]`),
		call("SparseReshape", nil, at, shape, longs(-1)).Gives(`[[0] [2] [7]] [9]`),
		call("SparseReshape", nil, at, shape, longs(-1, 2)).Fails("cannot reshape"),
		call("SparseConcat", attrs{"concat_dim": -1}, at, otherAt, ints(1, 2, 3), ints(-2, 5), shape, shape).
			Gives(`[[0 0] [0 2] [0 5] [1 4] [2 1]] [1 2 -2 5 3] [3 6]`),
		call("SparseSplit", attrs{"num_split": 2}, dense.Scalar[int64](1), at, values, shape).
			Gives(`[[0 0] [2 1]] [[0 0]] [1 3] [2] [3 2] [3 1]`),
		call("SparseSlice", nil, at, values, shape, longs(0, 1), longs(9, 1)).Gives(`[[2 0]] [3] [3 1]`),
		call("SparseFillEmptyRows", nil, unordered, values, shape, zero).
			Gives(`[[0 0] [0 2] [1 0] [2 1]] [2 3 0 1] [false true false] [3 0 1]`),
		call("SparseFillEmptyRows", nil, outside, values, shape, zero).Fails("is in row 3"),
		call("RaggedFillEmptyRows", nil, longs(1), vector("a"), dense.Scalar[int64](2), dense.Scalar("")).
			Gives(`[0 1] ["" "a"] [true false] [1]`),
	)
}

func TestArithmetic(t *testing.T) {
	optest.Table(t,
		call("SparseAdd", nil, at, ints(1, 2, 3), shape, otherAt, ints(-2, 5), shape, optest.Int(1)).
			Gives(`[[0 0] [1 1] [2 1]] [1 5 3] [3 3]`),
		call("SparseSparseMinimum", nil, at, values, shape, otherAt, others, shape).
			Gives(`[[0 0] [0 2] [1 1] [2 1]] [0 -2 0 0]`),
		call("SparseDenseCwiseMul", nil, at, values, shape, vector(1.0, 10, 100)).Gives(`[1 200 30]`),
		call("SparseDenseCwiseDiv", nil, at, ints(1, 2, 3), shape, ints(0)).Fails("division by zero"),
		call("SparseTensorDenseMatMul", nil, at, values, shape, dense.Of([]float64{1, 10, 100}, 3, 1)).
			Gives(`[[201] [0] [30]]`),
		call("SparseTensorDenseMatMul", nil, outside, values, shape, dense.New(dense.Float64, 3, 1)).
			Fails("outside the shape"),
		call("SparseReduceSum", nil, at, values, shape, ints(-1)).Gives(`[3 0 3]`),
		call("SparseReduceMaxSparse", attrs{"keep_dims": true}, at, values, shape, ints(1)).
			Gives(`[[0 0] [2 0]] [2 3] [3 1]`),
		call("SparseSoftmax", nil, at, vector(7.0, 7, 1), shape).Gives(`[0.5 0.5 1]`),
		call("SparseSegmentMean", nil, values, ints(0, 2, 2), ints(0, 0, 2)).Gives(`[2 0 3]`),
		call("SparseSegmentSum", nil, values, ints(3), ints(0)).Fails("indices[0] is 3"),
		call("SparseSegmentSum", nil, values, ints(0, 0), ints(1, 0)).Fails("must not decrease"),
		call("SparseSegmentSumGradV2", nil, values, ints(5, 1, 5), ints(0, 1, 2), dense.Scalar[int32](6)).
			Gives(`[2 4] [1 5]`),
		call("SparseBincount", nil, at, ints(1, 1, 2), shape, dense.Scalar[int32](2), values).
			Gives(`[[0 3] [0 0] [0 0]]`),
		call("RaggedBincount", nil, longs(0, 0, 2), ints(1, 1), dense.Scalar[int32](2), ints()).
			Gives(`[[0 0] [0 2]]`),
		call("DenseCountSparseOutput", attrs{"binary_output": false}, ints(4, 1, 4), ints()).
			Gives(`[[1] [4]] [1 2] [5]`),
	)
}

func TestSetsAndCrosses(t *testing.T) {
	lists := attrs{"N": 1, "dense_types": []dense.DType{dense.Int64}}
	hashed := attrs{
		"N": 0, "sparse_types": []dense.DType{}, "hashed_output": true, "num_buckets": 0, "hash_key": 5,
		"out_type": dense.Int64, "internal_type": dense.Int64,
	}
	optest.Table(t,
		call("SetSize", nil, at, ints(4, 4, 5), shape).Gives(`[1 0 1]`),
		call("SetSize", nil, at, dense.Of([]string{"a", "a", "a"}), shape).Gives(`[1 0 1]`),
		call("SetSize", nil, at, dense.Of([]string{"a", "", ""}), shape).Gives(`[2 0 1]`),
		call("DenseToSparseSetOperation", attrs{"set_operation": "b-a"},
			dense.Of([]int32{1, 1, 1}, 3, 1), at, ints(1, 2, 3), shape).Gives(`[[0 0] [2 0]] [2 3] [3 1]`),
		call("EditDistance", nil, at, values, shape, otherAt, vector(2.0, 5), shape).Gives(`[1 1 +Inf]`),
		call("SparseCross", hashed, dense.Of([]string{"a"}, 1, 1), dense.Of([]int64{7}, 1, 1)).
			Gives(`[[0 0]] [1888112466249575992] [1 1]`),
		call("SparseCrossV2", lists, otherAt, vector("a", "b"), longs(2, 3), pairs(1, 2, 3, 4), dense.Scalar("-")).
			Gives(`[[0 0] [0 1] [1 0] [1 1]] ["a-1" "a-2" "b-3" "b-4"] [2 2]`),
		call("SparseCrossV2", lists, at, longs(1, 2, 3), shape, pairs(1, 2), dense.Scalar("-")).
			Fails("different batch sizes"),
	)
}

func TestSerializationRoundTrips(t *testing.T) {
	for _, dtype := range []dense.DType{dense.String, dense.Variant} {
		stored := optest.Run(t, "SerializeManySparse", attrs{"out_type": dtype}, at, values, shape)
		for i, got := range optest.Run(t, "DeserializeSparse", attrs{"dtype": dense.Float64}, stored...) {
			optest.Close(t, got, []dense.Tensor{at, values, shape}[i], 0)
		}
		optest.Fails(t, status.InvalidArgument, "float64", "DeserializeSparse", attrs{"dtype": dense.Int32}, stored...)
	}
}

func TestGradients(t *testing.T) {
	matrix, column := optest.Random(1, dense.Float64, 3, 3), optest.Random(2, dense.Float64, 3, 1)
	for name, inputs := range map[string][]dense.Tensor{
		"SparseAdd":            {at, values, shape, otherAt, vector(4.0, 5), shape, dense.Scalar[float32](0)},
		"SparseDenseCwiseAdd":  {at, values, shape, zero},
		"SparseDenseCwiseMul":  {at, values, shape, column},
		"SparseDenseCwiseDiv":  {at, values, shape, values},
		"SparseTensorDenseAdd": {at, values, shape, matrix},
	} {
		t.Run(name, func(t *testing.T) { optest.CheckGradient(t, name, nil, inputs...) })
	}
	for _, a := range []bool{false, true} {
		optest.CheckGradient(t, "SparseSegmentSqrtN", attrs{"sparse_gradient": a}, matrix, ints(2, 0, 2), ints(0, 0, 2))
		for _, b := range []bool{false, true} {
			adjoints := attrs{"adjoint_a": a, "adjoint_b": b}
			optest.CheckGradient(t, "SparseTensorDenseMatMul", adjoints, at, values, shape, matrix)
		}
	}
}

func TestManyEntries(t *testing.T) {
	const rows, cols, n = 300, 257, 9001
	flat, data := make([]int64, 2*n), make([]float64, n)
	for i := range data {
		place := i * 7919 % (rows * cols)
		flat[2*i], flat[2*i+1], data[i] = int64(place/cols), int64(place%cols), float64(i%5)
	}
	size, b := longs(rows, cols), optest.Random(1, dense.Float64, cols, 37)
	sorted := optest.Run(t, "SparseReorder", nil, pairs(flat...), vector(data...), size)
	whole := optest.Run(t, "SparseToDense", nil, sorted[0], size, sorted[1], zero)[0] // which checks the order
	want := optest.Run(t, "MatMul", nil, whole, b)[0]
	for _, a := range [][]dense.Tensor{sorted, {pairs(flat...), vector(data...)}} {
		optest.Close(t, optest.Run(t, "SparseTensorDenseMatMul", nil, a[0], a[1], size, b)[0], want, 1e-9)
	}
	flat[2*n-1] = cols
	optest.Fails(t, status.InvalidArgument, "index 9000 is", "SparseTensorDenseMatMul", nil,
		pairs(flat...), sorted[1], size, b)
}
