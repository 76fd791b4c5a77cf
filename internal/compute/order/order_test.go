package order

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/base/xslices"
)

func checkBest[W Word, T dense.Real](t *testing.T, draw func(i int) T) {
	for _, n := range []int{1, 20, 150, 5000} {
		x, want := xslices.Map(xslices.Iota(n), draw), xslices.Iota(n)
		slices.SortStableFunc(want, func(a, b int) int { return cmp.Compare(x[b], x[a]) })
		for _, k := range []int{1, 5, fewBest + 1, 100, n - 1, n} {
			if k < 1 || k > n {
				continue
			}
			room := make([]Entry[W], Room(k, n))
			got := xslices.Map(Best(team.Never, room, x, k, true), func(e Entry[W]) int { return int(e.At) })
			if !slices.Equal(got, want[:k]) {
				t.Fatalf("the best %d of %d %T:\n got %v\nwant %v", k, n, x, got, want[:k])
			}
			if last := Best(team.Never, room, x, k, false)[k-1]; int(last.At) != want[k-1] {
				t.Fatalf("number %d of %d %T is at %d, not %d", k, n, x, want[k-1], last.At)
			}
		}
	}
}

func TestBestIsAStableSort(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	odd := []float64{math.NaN(), -math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1), 1e-45, -1e-45}
	for _, draw := range []func(int) float64{
		func(int) float64 { return r.NormFloat64() },
		func(int) float64 { return odd[r.IntN(len(odd))] },
		func(i int) float64 { return float64(i) },
		func(i int) float64 { return odd[i/4990*3] },
	} {
		checkBest[uint32](t, func(i int) float32 { return float32(draw(i)) })
		checkBest[uint64](t, func(i int) float32 { return float32(draw(i)) })
		checkBest[uint64](t, draw)
	}
	checkBest[uint32](t, func(int) int32 { return int32(r.Uint32()) })
	checkBest[uint64](t, func(int) int32 { return int32(r.Uint32()) })
	checkBest[uint32](t, func(int) int32 { return r.Int32N(9) - 4 })
	checkBest[uint64](t, func(int) int64 { return int64(r.Uint64()) })
	checkBest[uint64](t, func(int) uint64 { return r.Uint64() })
}

func BenchmarkBest(b *testing.B) {
	for _, c := range [][2]int{{2, 64}, {10, 50000}, {100, 100000}, {100, 100}, {1000, 1000}, {50000, 50000}} {
		k, n := c[0], c[1]
		x, room := make([]float32, 16*n), make([]Entry[uint32], Room(k, n))
		for i := range x {
			x[i] = float32(rand.NormFloat64())
		}
		b.Run(fmt.Sprint(c), func(b *testing.B) {
			for i := 0; b.Loop(); i++ {
				Best(team.Never, room, x[i%16*n:][:n], k, true)
			}
		})
	}
}
