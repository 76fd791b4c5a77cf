package fft

import (
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/base/team"
)

func random[T Float](r *rand.Rand, n int) []T {
	x := make([]T, n)
	for i := range x {
		x[i] = T(r.NormFloat64())
	}
	return x
}

// checkLine compares some coefficients of a line with the definition. A line's entries are stride apart.
func checkLine[T Float](t *testing.T, what string, got []T, stride, count int, x []complex128, sign float64) {
	t.Helper()
	n, within := len(x), 3e-6
	if dense.SizeOf[T]() == 8 {
		within = 1e-13
	}
	for k := count - 1; k >= 0; k -= 1 + k/3 {
		var want complex128
		for j, v := range x {
			want += v * cmplx.Rect(1, sign*2*math.Pi*float64(j*k%n)/float64(n))
		}
		if z := (pair[T]{got[k*stride], got[k*stride+1]}).wide(); !(cmplx.Abs(z-want) <= within*math.Sqrt(float64(n))) {
			t.Fatalf("%s, %s of %d %T: coefficient %d is %v, want %v", kernels.Features, what, n, T(0), k, z, want)
		}
	}
}

func line[T Float](x []T, n, stride int, imaginary bool) []complex128 {
	z := make([]complex128, n)
	for i := range z {
		if z[i] = complex(float64(x[i*stride]), 0); imaginary {
			z[i] += complex(0, float64(x[i*stride+1]))
		}
	}
	return z
}

func checkTransforms[T Float](t *testing.T, m *guardtest.Memory, r *rand.Rand, count, n int) {
	m.Reset()
	x, y := guardtest.Copy(m, random[T](r, 2*count*n)), guardtest.Copy(m, make([]T, 2*count*n))
	inverse, i := r.IntN(2) == 0, []int{0, count - 1, r.IntN(count)}[r.IntN(3)]
	sign := map[bool]float64{false: -1, true: 1}[inverse]
	Rows(team.Never, y, x, count, n, inverse, 1)
	checkLine(t, "rows", y[2*i*n:], 2, n, line(x[2*i*n:], n, 2, true), sign)
	copy(y, x)
	Columns(team.Never, y, 1, n, count, inverse)
	checkLine(t, "columns", y[2*i:], 2*count, n, line(x[2*i:], n, 2*count, true), sign)

	bins := n/2 + 1
	x, y = guardtest.Copy(m, x[:(count-1)*(n+1)+n]), guardtest.Copy(m, make([]T, 2*count*bins))
	Real(team.Never, y, x, count, n, n+1)
	checkLine(t, "real", y[2*i*bins:], 2, bins, line(x[i*(n+1):], n, 1, false), -1)
	back := guardtest.Copy(m, make([]T, count*n))
	y[1] = 5
	InverseReal(team.Never, back, y, count, n, 2*bins, 1/T(n))
	for j, v := range back {
		if want := x[j+j/n]; !(math.Abs(float64(v-want)) < 1e-5) {
			t.Fatalf("%s, %d real lines of %d %T: number %d came back as %v, want %v", kernels.Features, count, n, v, j, v, want)
		}
	}
}

func TestEveryKernelSetMatchesTheDefinition(t *testing.T) {
	lengths := []int{64, 77, 101, 121, 127, 128, 130, 131, 262, 17 * 19, 255, 135, 143, 169, 202, 256, 343, 400, 512, 1000}
	for n := range 50 {
		lengths = append(lengths, n+1)
	}
	defer func(set *kernelSet) { kernels = set }(kernels)
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		r := m.Rand()
		for _, kernels = range kernelSets {
			for _, n := range lengths {
				for _, count := range []int{1, 3, 16, 17 + r.IntN(16)} {
					checkTransforms[float32](t, m, r, count, n)
					checkTransforms[float64](t, m, r, count, n)
				}
			}
			for _, n := range []int{4099, 6000, 1 << 14} {
				checkTransforms[float32](t, m, r, 2, n)
				checkTransforms[float64](t, m, r, 1, n)
			}
		}
	})
}

func TestNaNStaysInItsLine(t *testing.T) {
	const count, n = 20, 64
	x, y := random[float32](rand.New(rand.NewPCG(1, 2)), count*n), make([]float32, count*(n+2))
	x[n] = float32(math.NaN())
	Real(team.Never, y, x, count, n, n)
	if slices.ContainsFunc(slices.Delete(y, n+2, 2*(n+2)), func(v float32) bool { return v != v }) {
		t.Error("a NaN reached another line")
	}
}

func benchmark[T Float](b *testing.B) {
	for _, shape := range [][2]int{{1, 8}, {1, 512}, {400, 512}, {400, 400}, {400, 401}, {64, 4096}, {1, 1 << 18}} {
		count, n := shape[0], shape[1]
		x, y := random[T](rand.New(rand.NewPCG(1, 2)), 2*count*n), make([]T, 2*count*n)
		b.Run(fmt.Sprintf("real/%dx%d", count, n), func(b *testing.B) {
			for b.Loop() {
				Real(team.Never, y, x, count, n, n)
			}
		})
		b.Run(fmt.Sprintf("rows/%dx%d", count, n), func(b *testing.B) {
			for b.Loop() {
				Rows(team.Never, y, x, count, n, false, 1)
			}
		})
	}
}

func BenchmarkFloat32(b *testing.B) { benchmark[float32](b) }
func BenchmarkFloat64(b *testing.B) { benchmark[float64](b) }
