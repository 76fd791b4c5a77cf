package dct

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
)

// samples returns guarded bytes, which are often extreme.
func samples(m *guardtest.Memory, r *rand.Rand, n int) []byte {
	x, extreme := make([]byte, n), r.IntN(2) == 0
	for i := range x {
		if x[i] = byte(r.Uint32()); extreme {
			x[i] = x[i] & 1 * 255
		}
	}
	return guardtest.Copy(m, x)
}

// checkSets calls f with the same random numbers for every set of kernels and every n, and compares what it returns.
func checkSets(t *testing.T, most int, f func(m *guardtest.Memory, r *rand.Rand, n int) any) {
	defer func(set *kernelSet) { kernels = set }(kernels)
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		seeds := m.Rand()
		for n := 1; n <= most; n++ {
			for range 8 {
				var want any
				seed := seeds.Uint64()
				for _, kernels = range slices.Backward(kernelSets) {
					m.Reset()
					if got := f(m, rand.New(rand.NewPCG(seed, 1)), n); want == nil {
						want = got
					} else if !reflect.DeepEqual(got, want) {
						t.Fatalf("%s, %d: got %v, want %v", kernels.Features, n, got, want)
					}
				}
			}
		}
	})
}

func randomTable(r *rand.Rand) *[64]int32 {
	quant, most := new([64]int32), []int32{1, 16, 255}[r.IntN(3)]
	for i := range quant {
		quant[i] = 1 + r.Int32N(most)
	}
	return quant
}

func TestTransformsAgree(t *testing.T) {
	checkSets(t, 41, func(m *guardtest.Memory, r *rand.Rand, n int) any {
		quant, blocks := randomTable(r), guardtest.Copy(m, make([]Block, n))
		NewForward(quant).Row(blocks, samples(m, r, 7*(8*n+3)+8*n), 8*n+3)
		results := []any{slices.Clone(blocks)}
		for range r.IntN(n) { // as in a damaged file
			blocks[r.IntN(n)][r.IntN(64)] = int16(r.Uint32()) >> r.IntN(12)
		}
		for i, size := range []int{8, 8, 4, 2, 1} {
			dst := samples(m, r, size*(size*n+1)-1)
			NewInverse(quant, size, i > 0).Row(dst, size*n+1, blocks)
			results = append(results, slices.Clone(dst))
		}
		return results
	})
}

func TestRowsAgree(t *testing.T) {
	checkSets(t, 100, func(m *guardtest.Memory, r *rand.Rand, n int) any {
		x := func(n int) []byte { return samples(m, r, n) }
		enlarged, halved, pixels, component := x(2*n), x(2*n), x(3*n), x(n)
		Enlarge(enlarged, x(n), x(n), 8, 7)
		Halve(halved, x(4*n), x(4*n))
		ToRGB(pixels, x(n), x(n), x(n))
		FromRGB(component, x(3*n), r.IntN(3))
		doubled := x(2 * n)
		Double(doubled, x(n))
		return slices.Concat(doubled, enlarged, halved, pixels, component)
	})
}
