package raster

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// numbers returns guarded eighths, which make ties and exact sums, and a few that are not finite.
func numbers(m *guardtest.Memory, r *rand.Rand, n int) []float32 {
	x := make([]float32, n)
	for i := range x {
		if x[i] = float32(r.IntN(12)-2) / 8; r.IntN(40) == 0 {
			x[i] = float32([]float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1)}[r.IntN(4)])
		}
	}
	return guardtest.Copy(m, x)
}

func levels[T Sample](m *guardtest.Memory, r *rand.Rand, n int) []T {
	x := make([]T, n)
	for i := range x {
		x[i] = T(int16(r.Uint32()))
	}
	return guardtest.Copy(m, x)
}

// checkSets calls f with the same random numbers for every set of kernels and every n, and compares what it returns.
func checkSets(t *testing.T, f func(m *guardtest.Memory, r *rand.Rand, n int) []float32) {
	defer func(set *kernelSet) { kernels = set }(kernels)
	same := func(a, b float32) bool { return a == b || (a != a && b != b) }
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		seeds := m.Rand()
		for i := range 6 * 120 {
			var want []float32
			n, seed := 1+i/6, seeds.Uint64()
			for _, kernels = range slices.Backward(kernelSets) {
				m.Reset()
				if got := f(m, rand.New(rand.NewPCG(seed, 1)), n); want == nil {
					want = slices.Clone(got)
				} else if !slices.EqualFunc(got, want, same) {
					t.Fatalf("%s, %d: got %v, want %v", kernels.Features, n, got, want)
				}
			}
		}
	})
}

func TestFiltersAgree(t *testing.T) {
	checkSets(t, func(m *guardtest.Memory, r *rand.Rand, n int) []float32 {
		f := NewFilter(team.Never, 3, 5, n, func(taps []Tap, _ int) []Tap {
			for range r.IntN(4) {
				taps = append(taps, Tap{r.IntN(3), float32(r.IntN(9) - 4)})
			}
			return taps
		})
		y, back := numbers(m, r, 5*n), numbers(m, r, 2*n)
		Apply(team.Never, f, y, numbers(m, r, 3*n), 0)
		Apply(team.Never, f.Transposed(), back, y, 1)
		z := numbers(m, r, 5*n)
		Apply(team.Never, f, z, levels[uint8](m, r, 3*n), 0)
		whole := numbers(m, r, 5*n)
		Apply(team.Never, f, whole, levels[int32](m, r, 3*n), 0)
		return slices.Concat(y, back, z, whole)
	})
}

func TestBilinearAgrees(t *testing.T) {
	checkSets(t, func(m *guardtest.Memory, r *rand.Rand, n int) []float32 {
		var c Columns
		c.Reset(n, 0)
		for range 1 + r.IntN(9) {
			c.Add(r.IntN(5), r.IntN(5), r.Float32())
		}
		size, y, z := 5*n+r.IntN(4), numbers(m, r, c.Len()*n), numbers(m, r, c.Len()*n)
		Bilinear(y, numbers(m, r, size), numbers(m, r, size), &c, r.Float32())
		Bilinear(z, levels[uint8](m, r, size), levels[uint8](m, r, size), &c, r.Float32())
		whole := numbers(m, r, len(y))
		Bilinear(whole, levels[int32](m, r, size), levels[int32](m, r, size), &c, r.Float32())
		return slices.Concat(y, z, whole)
	})
}

func TestColoursAgree(t *testing.T) {
	checkSets(t, func(m *guardtest.Memory, r *rand.Rand, n int) (all []float32) {
		for change := range ScaleSaturation + 1 {
			y := numbers(m, r, 3*n)
			Recolour(y, numbers(m, r, 3*n), change, 2*r.Float32())
			all = append(all, y...)
			wide := guardtest.Copy(m, make([]float64, 3*n))
			for i, v := range numbers(m, r, 3*n) {
				wide[i] = float64(v)
			}
			Recolour(wide, wide, change, r.Float64())
			for _, v := range wide {
				all = append(all, float32(v), float32(v-float64(float32(v))))
			}
		}
		return all
	})
}

func BenchmarkRow(b *testing.B) {
	const width = 1024
	for _, channels := range []int{1, 3, 21, 128} {
		x, y := make([]float32, width*channels+4), make([]float32, width/2*channels)
		var c Columns
		c.Reset(channels, width/2)
		f := NewFilter(team.Never, width, width/2, channels, func(taps []Tap, o int) []Tap {
			c.Add(2*o, 2*o+1, 0.5)
			return append(taps, Tap{2 * o, 0.5}, Tap{2*o + 1, 0.5})
		})
		b.Run(fmt.Sprint("bilinear/", channels), func(b *testing.B) {
			for b.Loop() {
				Bilinear(y, x, x, &c, 0.5)
			}
		})
		b.Run(fmt.Sprint("filter/", channels), func(b *testing.B) {
			for b.Loop() {
				Apply(team.Never, f, y, x, 0)
			}
		})
	}
}
