package index_test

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

func TestGathers(t *testing.T) {
	optest.Table(t,
		call("Gather", nil, x(3, 1), matrix(1, 2, 2)).Gives("[[[3]] [[3]]]"),
		call("GatherV2", nil, x(2, 3), v(2, 0, 2), i(-1)).Gives("[[3 1 3] [6 4 6]]"),
		call("GatherV2", op.Attrs{"batch_dims": 1}, x(2, 2, 2), matrix(1, 1, 0), i(2)).Gives("[[[2] [4]] [[5] [7]]]"),
		call("GatherV2", nil, dense.Of([]string{"a", "b"}), i(1), i(0)).Gives(`"b"`),
		call("GatherV2", nil, x(3), v(-1), i(0)).Fails("index -1, at [0]"),
		call("GatherV2", op.Attrs{"batch_dims": 1}, x(2, 2), matrix(1, 0, 0), i(0)).Fails("batch dimensions"),
		call("GatherNd", nil, x(2, 3), matrix(2, 1, 2, 0, 1)).Gives("[6 2]"),
		call("GatherNd", nil, x(2, 2), matrix(1, 1)).Gives("[[3 4]]"),
		call("GatherNd", op.Attrs{"bad_indices_policy": "IGNORE"}, x(2), matrix(1, 5, 1)).Gives("[0 2]"),
		call("GatherNd", nil, x(2, 3), matrix(2, 0, 3)).Fails("is outside [2,3]"),
	)
}

func TestScatters(t *testing.T) {
	at, updates := matrix(1, 2, 0), dense.Of([]float64{0.5, 7})
	optest.Table(t,
		call("ScatterNd", nil, matrix(1, 1, 1), x(2, 2), v(2, 2)).Gives("[[0 0] [4 6]]"),
		call("ScatterNd", nil, matrix(1, 2), x(1), v(2)).Fails("is outside [2]"),
		call("TensorScatterUpdate", nil, x(3), at, updates).Gives("[7 2 0.5]"),
		call("TensorScatterAdd", nil, x(3), at, updates).Gives("[8 2 3.5]"),
		call("TensorScatterSub", nil, x(3), at, updates).Gives("[-6 2 2.5]"),
		call("TensorScatterMin", nil, x(3), at, updates).Gives("[1 2 0.5]"),
		call("TensorScatterMax", nil, x(3), at, updates).Gives("[7 2 3]"),
		call("TensorScatterAdd", nil, x(3), at, x(3)).Fails("does not hold one slice"),
		call("InplaceAdd", nil, x(3), v(-1), x(1)).Gives("[1 2 4]"),
		call("DynamicPartition", op.Attrs{"num_partitions": 3}, x(3), v(2, 0, 2)).Gives("[2]", "[]", "[1 3]"),
		call("DynamicPartition", op.Attrs{"num_partitions": 2}, x(1), v(2)).Fails("is not in [0, 2)"),
		call("DynamicStitch", nil, v(3, 0), i(1), x(2), x()).Gives("[2 1 0 1]"),
		call("DynamicStitch", nil, v(-1), x(1)).Fails("negative index"),
	)
}

func TestInplaceUpdateKeepsTheOtherWideRows(t *testing.T) {
	target, rows := x(4, 100), x(3, 100)
	want := optest.Run(t, "TensorScatterUpdate", nil, target, dense.Of([]int32{3, 1, 3}, 3, 1), rows)[0]
	optest.Close(t, optest.Run(t, "InplaceUpdate", nil, target, dense.Of([]int32{-1, 1, 3}), rows)[0], want, 0)
}

func TestCoordinates(t *testing.T) {
	optest.Table(t,
		call("OneHot", op.Attrs{"axis": 0}, v(1, -1, 0), i(2), i(5), i(0)).Gives("[[0 0 5] [5 0 0]]"),
		call("OneHot", nil, v(1), i(-1), i(1), i(0)).Fails("cannot be negative"),
		call("Where", nil, matrix(2, 0, 3, 1, 0)).Gives("[[0 1] [1 0]]"),
		call("Where", nil, dense.Of([]complex64{0, 1i})).Gives("[[1]]"),
		call("UnravelIndex", nil, v(5, 1), v(2, 3)).Gives("[[1 0] [2 1]]"),
		call("UnravelIndex", nil, v(-1), v(2, 3)).Fails("index -1 is outside"),
		call("UnravelIndex", nil, v(23, 6), v(2, 3, 4)).Gives("[[1 0] [2 1] [3 2]]"),
		call("UnravelIndex", nil, v(6), v(2, 3)).Fails("index 6 is outside"),
	)
}

func TestWhereInManyElements(t *testing.T) {
	mask, want := make([]bool, 7*61*101), []int64{}
	for at := range mask {
		if mask[at] = at*at%11 < 3 && at/5000 != 4; mask[at] {
			want = append(want, int64(at/(61*101)), int64(at/101%61), int64(at%101))
		}
	}
	got := optest.Run(t, "Where", nil, dense.Of(mask, 7, 61, 101))[0]
	optest.Close(t, got, dense.Of(want, len(want)/3, 3), 0)
}
