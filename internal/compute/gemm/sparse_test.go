package gemm

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/runnel-ml/runnel/internal/compute/gemm/gemmtest"
)

// withZeros returns n random numbers, of which about the given percentage is zero.
func withZeros(r *rand.Rand, n, percent int) []float32 {
	s := make([]float32, n)
	for i := range s {
		if r.IntN(100) >= percent {
			s[i] = float32(r.NormFloat64())
		}
	}
	return s
}

// BenchmarkSparse times pointwise layers after a ReLU, in the operations that a dense product would take.
func BenchmarkSparse(b *testing.B) {
	for _, c := range [][3]int{
		{3136, 64, 256}, {784, 512, 128}, {196, 256, 1024}, {196, 1024, 256}, {49, 512, 2048}, {81, 768, 192},
		{81, 1120, 160}, {196, 576, 96}, {16, 1280, 384},
	} {
		for _, percent := range []int{0, 35, 50, 70} {
			b.Run(fmt.Sprint(c, percent), func(b *testing.B) {
				r, m, k, n := rand.New(rand.NewPCG(1, 2)), c[0], c[1], c[2]
				p := Product[float32]{
					C: RowMajor(make([]float32, m*n), m, n), A: RowMajor(withZeros(r, m*k, percent), m, k),
					Packed: Pack(RowMajor(withZeros(r, k*n, 0), k, n)),
				}
				gemmtest.Measure(b, m*k*n, p.Run)
			})
		}
	}
}
