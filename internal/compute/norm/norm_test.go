package norm

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/base/team"
)

func (s *kernelSet) all() []func(*rowArgs) {
	return []func(*rowArgs){s.sum, s.squares, s.sumGradient, s.sumReluGradient, s.apply, s.applyGradient}
}

// wholeNumbers returns numbers whose sums and products are exact.
func wholeNumbers(r *rand.Rand, n int) []float32 {
	s := make([]float32, n)
	for i := range s {
		s[i] = float32(r.IntN(17) - 8)
	}
	return s
}

func TestKernelsEqualTheirTwins(t *testing.T) {
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		run := func(kernel func(*rowArgs), width int) []float32 {
			m.Reset()
			r, a := rand.New(rand.NewPCG(1, 2)), rowArgs{rows: 3, width: width}
			var made [][]float32
			for i, p := range []*unsafe.Pointer{&a.dst, &a.x, &a.dy, &a.gate, &a.center, &a.scale, &a.shift, &a.gain, &a.sums, &a.products} {
				rows := 1
				if i < 4 {
					rows = a.rows
				}
				made = append(made, guardtest.Copy(m, wholeNumbers(r, rows*width)))
				*p = pointer(made[i], 0)
			}
			kernel(&a)
			return slices.Concat(made...)
		}
		for _, set := range kernelSets {
			for k, kernel := range set.all() {
				for width := 1; width <= 130; width++ {
					if !slices.Equal(run(kernel, width), run(portable.all()[k], width)) {
						t.Fatalf("%s: kernel %d differs from its twin at a width of %d", set, k, width)
					}
				}
			}
		}
	})
}

func TestPasses(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	for _, size := range [][2]int{{1, 1}, {7, 3}, {30011, 5}, {70, 5000}} {
		pixels, channels := size[0], size[1]
		x, dy, v := wholeNumbers(r, pixels*channels), wholeNumbers(r, pixels*channels), wholeNumbers(r, channels)
		for i := range x {
			x[i] += float32(1000 + i/channels*50/pixels) // a large mean, which differs between tiles
		}
		mean, variance, sums, products := slices.Clone(v), slices.Clone(v), slices.Clone(v), slices.Clone(v)
		Moments(team.Never, mean, variance, x)
		GradientSums(team.Never, sums, products, x, dy, v)
		y, dx := make([]float32, len(x)), make([]float32, len(x))
		Apply(team.Never, y, x, v, v, v)
		ApplyGradient(team.Never, dx, x, dy, v, v, v, v)
		for c := range channels {
			var want [4]float64
			for i := c; i < len(x); i += channels {
				want[0] += float64(x[i])
				want[1] += float64(x[i]) * float64(x[i])
				want[2] += float64(dy[i])
				want[3] += float64(dy[i] * (x[i] - v[c]))
				if y[i] != (x[i]-v[c])*v[c]+v[c] || dx[i] != y[i]+dy[i]*v[c] {
					t.Fatalf("%v: element %d is wrong", size, i)
				}
			}
			want[0] /= float64(pixels)
			want[1] = want[1]/float64(pixels) - want[0]*want[0]
			for k, got := range []float32{mean[c], variance[c], sums[c], products[c]} {
				if math.Abs(float64(got)-want[k]) > 1e-6*math.Abs(want[k]) {
					t.Fatalf("%v: sum %d of channel %d is %v, want %v", size, k, c, got, want[k])
				}
			}
		}
	}
}
