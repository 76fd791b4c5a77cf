package vmath

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

func benchmark[T float](b *testing.B, name string, f func(dst, x, y []T)) {
	for _, n := range []int{2048, 1 << 20} {
		b.Run(fmt.Sprint(name, "/", 8*dense.SizeOf[T](), "/", n), func(b *testing.B) {
			dst, x := make([]T, n), make([]T, 2*n)
			for i := range x {
				x[i] = T(rand.Float64())
			}
			for b.Loop() {
				f(dst, x, x[n:])
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/element")
		})
	}
}

// BenchmarkReal times each function on elements that stay in the first cache, and on many more.
func BenchmarkReal(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(realFunctions)) {
		if f := realFunctions[name].Narrow; f != nil {
			benchmark(b, name, f)
		}
		if f := realFunctions[name].Wide; f != nil {
			benchmark(b, name, f)
		}
	}
}

func BenchmarkFill(b *testing.B) {
	words := make([]uint32, 2048)
	for b.Loop() {
		Philox{}.Fill(words)
	}
}
