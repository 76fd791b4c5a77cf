package vmath

import (
	"math"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

func TestFillFollowsTheStream(t *testing.T) {
	for _, s := range runnable() {
		for _, low := range []uint64{0, 1<<32 - 9, 1<<64 - 70} {
			for n := 0; n < 5000; n += 1 + n/16 {
				p, got, want := Philox{low, 0x12345678_ffffffff, 0xfedcba98_76543210}, make([]uint32, n), []uint32{}
				for using(s, func() { p.Fill(got) }); len(want) < n; {
					a, b, c, d := p.Next()
					want = append(want, a, b, c, d)
				}
				if !slices.Equal(got, want[:n]) {
					t.Fatalf("%s: %d words from %#x differ", s, n, low)
				}
			}
		}
	}
}

func viewAs[T any](words []uint32) []T {
	return slice[T](address(words, 0), 4*len(words)/dense.SizeOf[T]())
}

func normalError[T float](_ int, got, want [2]T) float64 {
	for i, v := range want {
		if dense.SizeOf[T]() == 4 && (-2 < v && v < 2) != (-2 < got[i] && got[i] < 2) {
			return inf
		}
	}
	radius := math.Hypot(float64(want[0]), float64(want[1]))
	return max(ulps(got[0], want[0], radius), ulps(got[1], want[1], radius))
}

func TestDistributions(t *testing.T) {
	words := make([]uint32, 8*samples)
	Philox{Key: 1}.Fill(words)
	copy(words, []uint32{0, 0, 0, 0, math.MaxUint32, math.MaxUint32, math.MaxUint32, math.MaxUint32})
	for _, f := range []func([]float32, []uint32){Uniform.Narrow, UniformFloat16, UniformBFloat16} {
		compare(t, ignoringY(f), words, words, 0, differs)
	}
	compare(t, ignoringY(Uniform.Wide), viewAs[uint64](words), viewAs[uint64](words), 0, differs)
	compare(t, ignoringY(Normal.Narrow), viewAs[[2]uint32](words), viewAs[[2]uint32](words), 4, normalError)
	compare(t, ignoringY(Normal.Wide), viewAs[Block](words), viewAs[Block](words), 4, normalError)
	for _, size := range []uint32{1, 7, 1 << 31, math.MaxUint32} {
		compare(t, func(dst, x, y []uint32) { Bounded(dst, x, y, &[2]uint32{5, size}) }, words, words, 0, differs)
	}
}
