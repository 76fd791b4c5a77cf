package search_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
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

func TestSelection(t *testing.T) {
	scores := dense.Of([]float32{1, 3, 2, 1, 3, float32(math.NaN())}, 2, 3)
	optest.Table(t,
		call("TopKV2", nil, x(2, 3), i(2)).Gives("[[3 2] [6 5]]", "[[2 1] [2 1]]"),
		call("TopK", op.Attrs{"k": 3}, scores).Gives("[[3 2 1] [3 1 NaN]]", "[[1 2 0] [1 0 2]]"),
		call("TopKV2", nil, x(2), i(3)).Fails("k is 3"),
		call("NthElement", nil, x(2, 3), i(0)).Gives("[1 4]"),
		call("NthElement", op.Attrs{"reverse": true}, v(5, 9, 7, 8), i(1)).Gives("8"),
		call("NthElement", nil, x(2), i(2)).Fails("n is 2"),
		call("InTopKV2", nil, scores, v(2, 1), i(2)).Gives("[true false]"),
		call("LowerBound", nil, matrix(3, 1, 2, 2), matrix(2, 2, 9)).Gives("[[1 3]]"),
		call("UpperBound", nil, matrix(3, 1, 2, 2), matrix(2, 2, 0)).Gives("[[3 0]]"),
		call("Bucketize", op.Attrs{"boundaries": []float32{0, 2}}, v(-1, 0, 2)).Gives("[0 1 2]"),
		call("Bucketize", op.Attrs{"boundaries": []float32{2, 0}}, v(1)).Fails("must be sorted"),
	)
}

func TestTopKIsAStableSort(t *testing.T) {
	r, values, order := rand.New(rand.NewPCG(1, 2)), make([]int32, 300), make([]int32, 300)
	for at := range values {
		values[at], order[at] = r.Int32N(40), int32(at)
	}
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(values[b], values[a]) })
	for _, k := range []int32{0, 1, 2, 17, 299, 300} {
		optest.Close(t, optest.Run(t, "TopKV2", nil, v(values...), i(k))[1], v(order[:k]...), 0)
	}
}

func TestTopKOfManyShortRows(t *testing.T) {
	const rows, n = 70, 12
	r, values := rand.New(rand.NewPCG(3, 4)), make([]float32, rows*n)
	for at := range values {
		values[at] = []float32{float32(math.NaN()), float32(math.Inf(-1)), 0, 1, 2, 3, 4}[r.IntN(7)]
	}
	for _, k := range []int{1, 3, 9, n} {
		got := optest.Run(t, "TopKV2", nil, dense.Of(values, rows, n), i(int32(k)))[1]
		for row := range rows {
			alone := optest.Run(t, "TopKV2", nil, dense.Of(values[row*n:][:n]), i(int32(k)))[1]
			optest.Close(t, got.Row(row), alone, 0)
		}
	}
}

func TestBoundsOfManyValues(t *testing.T) {
	for n := range 20 {
		sorted, values := make([]int32, n), make([]int32, 23)
		for at := range values {
			if values[at] = int32(at - 1); at < n {
				sorted[at] = int32(at / 2 * 2)
			}
		}
		for offset, name := range []string{"LowerBound", "UpperBound"} {
			for at, got := range optest.Run(t, name, nil, dense.Of(sorted, 1, n), dense.Of(values, 1, 23))[0].Ints() {
				if want, _ := slices.BinarySearch(sorted, values[at]+int32(offset)); got != want {
					t.Errorf("%s of %d in %v is %d, not %d", name, values[at], sorted, got, want)
				}
			}
		}
	}
}

func TestUniqueOfManyKeys(t *testing.T) {
	for _, scale := range []int64{1, math.MaxInt64 / 20000} {
		r, keys := rand.New(rand.NewPCG(5, 6)), make([]int64, 30000)
		seen, want := map[int64]int32{}, make([]int32, len(keys))
		for at := range keys {
			keys[at] = (r.Int64N(40000) - 20000) * scale
			if _, ok := seen[keys[at]]; !ok {
				seen[keys[at]] = int32(len(seen))
			}
			want[at] = seen[keys[at]]
		}
		optest.Close(t, optest.Run(t, "Unique", nil, dense.Of(keys))[1], v(want...), 0)
	}
}

func TestDistinctElements(t *testing.T) {
	nan := float32(math.NaN())
	optest.Table(t,
		call("UniqueWithCounts", nil, dense.Of([]string{"b", "a", "b"})).Gives(`["b" "a"]`, "[0 1 0]", "[2 1]"),
		call("Unique", nil, dense.Of([]float32{nan, 1, nan})).Gives("[NaN 1 NaN]", "[0 1 2]"),
		call("UniqueV2", nil, matrix(3, 1, 1, 1, 2, 3, 2), v(1)).Gives("[[1 1] [2 3]]", "[0 1 0]"),
		call("Unique", nil, matrix(1, 1)).Fails("must have rank 1"),
		call("ListDiff", nil, v(4, 5, 4, 6), v(5, 9)).Gives("[4 4 6]", "[0 2 3]"),
	)
}

func TestInTopKOfShortAndLongRows(t *testing.T) {
	for _, n := range []int{3, 7, 8, 23, 24, 100} {
		// Each row falls from 0, and has a tie for second place. The last two are not finite.
		x := dense.New(dense.Float32, 5, n)
		scores := dense.Data[float32](x)
		for i := range scores {
			if scores[i] = -float32(i % n); i%n == 2 {
				scores[i] = -1
			}
		}
		scores[4*n-1], scores[5*n-1] = float32(math.NaN()), float32(math.Inf(-1))
		for k := range int32(4) {
			got := optest.Run(t, "InTopKV2", nil, x, optest.Ints(0, 1, 2, 0, 0), optest.Int(k))[0]
			optest.Close(t, got, dense.Of([]bool{k > 0, k > 1, k > 1, false, false}), 0)
		}
	}
}
