package pool

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// draw returns numbers with many ties and, if T has them, a few that are not finite.
func draw[T Number](r *rand.Rand, n int) []T {
	s, half := make([]T, n), 0.5
	for i := range s {
		if s[i] = T(r.IntN(9) - 4); T(half) != 0 && r.IntN(8) == 0 {
			s[i] = T([]float64{math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1)}[r.IntN(4)])
		}
	}
	return s
}

func same[T Number](a, b []T) bool {
	return slices.EqualFunc(a, b, func(x, y T) bool {
		return x == y && math.Signbit(float64(x)) == math.Signbit(float64(y)) || x != x && y != y
	})
}

func checkKernels[T Number](t *testing.T, m *guardtest.Memory, set *kernelSet) {
	for k, kernel := range kernelsOf[T](set) {
		for channels := 1; kernel != nil && channels <= 8*64/dense.SizeOf[T](); channels++ {
			run := func(kernel func(*runArgs)) ([]T, []int32) {
				m.Reset()
				r, size, count := rand.New(rand.NewPCG(1, uint64(channels))), channels*dense.SizeOf[T](), 2
				if kind(k) >= kindArgmax {
					count = 1
				}
				pixels := func(n int) []T { return guardtest.Copy(m, draw[T](r, n*channels)) }
				x, dx, y, dy, w := pixels(2+2*count), pixels(2+2*count), pixels(count), pixels(count), pixels(3)
				for i := range dx {
					dx[i] += 0 // which has no negative zeros, since it begins cleared
				}
				which := guardtest.Copy(m, make([]int32, channels))
				taps := guardtest.Copy(m, []tap{{0, 0}, {size, size}, {3 * size, 2 * size}})
				j := job{size: 1}
				kernel(&runArgs{
					x: j.at(bytesOf(x), 0), dx: j.at(bytesOf(dx), 0), y: j.at(bytesOf(y), 0), dy: j.at(bytesOf(dy), 0),
					w: j.at(bytesOf(w), 0), which: j.at(bytesOf(which), 0), taps: &taps[0], tapCount: len(taps), divisor: 3,
					count: count, xStep: 2 * size, yStep: size, channels: channels,
				})
				return slices.Concat(x, dx, y, dy, w), slices.Clone(which)
			}
			got, gotWhich := run(kernel)
			if want, wantWhich := run(twins[T]()[k]); !same(got, want) || !slices.Equal(gotWhich, wantWhich) {
				t.Fatalf("%s: kernel %d for %d channels of %T differs from its twin", set, k, channels, T(0))
			}
		}
	}
}

func TestKernelsEqualTheirTwins(t *testing.T) {
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		for _, set := range kernelSets {
			for _, check := range []func(*testing.T, *guardtest.Memory, *kernelSet){
				checkKernels[float32], checkKernels[float64],
				checkKernels[int8], checkKernels[int16], checkKernels[int32], checkKernels[int64],
				checkKernels[uint8], checkKernels[uint16], checkKernels[uint32], checkKernels[uint64],
			} {
				check(t, m, set)
			}
		}
	})
}

// eachWindow calls f with the index of every output, and those of its taps in the image and in a filter.
func eachWindow(s *Shape, f func(out int, in, weights []int)) {
	axes := []Axis{s.Depth, s.Height, s.Width}
	for out := range s.Images * s.OutSize() {
		c, pixel := out%s.Channels, out/s.Channels
		place := []int{pixel / s.Width.Out / s.Height.Out % s.Depth.Out, pixel / s.Width.Out % s.Height.Out, pixel % s.Width.Out}
		var in, weights []int
		var visit func(axis, x, w int)
		visit = func(axis, x, w int) {
			if axis == len(axes) {
				in, weights = append(in, x*s.Channels+c), append(weights, w*s.Channels+c)
				return
			}
			for a, t := axes[axis], 0; t < a.Window; t++ {
				if i := place[axis]*a.Stride + t*a.Dilation - a.Pad; 0 <= i && i < a.In {
					visit(axis+1, x*a.In+i, w*a.Window+t)
				}
			}
		}
		visit(0, out/s.OutSize(), 0)
		f(out, in, weights)
	}
}

func randomAxis(r *rand.Rand) Axis {
	a := Axis{In: 1 + r.IntN(7), Window: 1 + r.IntN(4), Stride: 1 + r.IntN(3), Dilation: 1 + r.IntN(4)/3}
	extent := (a.Window-1)*a.Dilation + 1
	a.Pad = r.IntN(extent)
	a.Out = max(0, a.In+a.Pad+r.IntN(extent)-extent+a.Stride) / a.Stride
	return a
}

func checkShape(t *testing.T, r *rand.Rand, s *Shape) {
	whole := func(n int) []float32 {
		v := make([]float32, n)
		for i := range v {
			v[i] = float32(r.IntN(20))
		}
		return v
	}
	in, out := s.Images*s.InSize(), s.Images*s.OutSize()
	x, dy, w := whole(in), whole(out), whole(s.Depth.Window*s.Height.Window*s.Width.Window*s.Channels)
	top, dilated, mean := make([]float32, out), make([]float32, out), make([]float32, out)
	routed, spread, dilatedDx, dw := make([]float32, in), make([]float32, in), make([]float32, in), make([]float32, len(w))
	eachWindow(s, func(o int, taps, weights []int) {
		top[o], dilated[o] = -math.MaxFloat32, -math.MaxFloat32
		best, bestSum := 0, 0
		for i, at := range taps {
			if x[at] > top[o] {
				top[o], best = x[at], i
			}
			if v := x[at] + w[weights[i]]; v > dilated[o] {
				dilated[o], bestSum = v, i
			}
			mean[o] += x[at]
			spread[at] += dy[o] / float32(len(taps))
		}
		if mean[o] /= float32(len(taps)); len(taps) > 0 {
			routed[taps[best]] += dy[o]
			dilatedDx[taps[bestSum]] += dy[o]
			dw[weights[bestSum]] += dy[o]
		}
	})
	check := func(name string, want []float32, run func(got []float32)) {
		got := whole(len(want))
		if run(got); !same(got, want) {
			t.Errorf("%s of %+v is wrong", name, *s)
		}
	}
	check("Max", top, func(y []float32) { Max(team.Never, s, y, x) })
	check("Mean", mean, func(y []float32) { Mean(team.Never, s, y, x) })
	check("Dilate", dilated, func(y []float32) { Dilate(team.Never, s, y, x, w) })
	check("MeanGradient", spread, func(dx []float32) { MeanGradient(team.Never, s, dx, dy) })
	check("DilateInputGradient", dilatedDx, func(dx []float32) { DilateInputGradient(team.Never, s, dx, x, w, dy) })
	check("DilateFilterGradient", dw, func(dw []float32) { DilateFilterGradient(team.Never, s, dw, x, w, dy) })
	check("MaxGradient", routed, func(finished []float32) {
		dx := whole(in)
		MaxGradient(team.Never, s, dx, x, dy, func(lo, hi int) { copy(finished[lo:hi], dx[lo:]) })
	})
}

func TestShapes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range 400 {
		s := &Shape{1 + r.IntN(3), Flat, randomAxis(r), randomAxis(r), 1 + r.IntN(20)}
		if i%3 == 0 {
			s.Depth = randomAxis(r)
		}
		checkShape(t, r, s)
	}
	// These are cut into several calls: by channels, and by pixels.
	global, strided := Axis{In: 50, Out: 1, Window: 50, Stride: 1, Dilation: 1}, Axis{6001, 3000, 3, 2, 1, 0}
	checkShape(t, r, &Shape{1, Flat, global, global, 150})
	checkShape(t, r, &Shape{1, Flat, Flat, strided, 40})
	checkShape(t, r, &Shape{2, Flat, Axis{11, 11, 7, 1, 1, 3}, Axis{9, 9, 7, 1, 1, 3}, 5}) // in two steps
}

func TestSlidingEqualsTakingWindowsOneByOne(t *testing.T) {
	defer func() { active = kernelSets[0] }()
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		for i := range 4 * 130 {
			r, height := m.Rand(), 2+i%(maxSlide-1)
			axis := func(in, window int) Axis {
				pad := r.IntN(window)
				return Axis{in, max(1, in+pad+r.IntN(window)-window+1), window, 1, 1, pad}
			}
			s := &Shape{1 + r.IntN(2), Flat, axis(3+r.IntN(2*band), height), axis(3+r.IntN(3), 1+r.IntN(4)), 1 + i/4}
			x := draw[float32](r, s.Images*s.InSize())
			for k := range x {
				x[k] += 0 // since the order of the taps decides between two zeros
			}
			for _, pool := range []func(team.Stop, *Shape, []float32, []float32){Max[float32], Mean[float32]} {
				want := make([]float32, s.Images*s.OutSize())
				active = kernelSets[len(kernelSets)-1]
				pool(team.Never, s, want, x)
				for _, active = range kernelSets {
					m.Reset()
					got := guardtest.Copy(m, make([]float32, len(want)))
					if pool(team.Never, s, got, guardtest.Copy(m, x)); !same(got, want) {
						t.Fatalf("%s: a pooling of %+v is wrong", active, *s)
					}
				}
			}
		}
	})
}

func TestHalvesAreFoldedInFloat32(t *testing.T) {
	defer func() { active = kernelSets[0] }()
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		for _, active = range kernelSets {
			for i := range 4 * 130 {
				m.Reset()
				dtype := []dense.DType{dense.Float16, dense.BFloat16}[i%2]
				s := &Shape{1, Flat, Axis{5, 2, 5, 1, 1, 1}, Axis{6, 3, 5, 2, 1, 1}, 1 + i/4}
				x, want := draw[float32](m.Rand(), s.InSize()), make([]float32, s.OutSize())
				halves := guardtest.Copy(m, dense.Data[uint16](dense.Of(x).As(dtype)))
				y, got := guardtest.Copy(m, make([]uint16, len(want))), dense.New(dtype, len(want))
				if i/2%2 == 0 {
					Max(team.Never, s, want, x)
					MaxOfHalves(team.Never, s, dtype, y, halves)
				} else {
					Mean(team.Never, s, want, x)
					MeanOfHalves(team.Never, s, dtype, y, halves)
				}
				copy(dense.Data[uint16](got), y)
				if !same(dense.Data[float32](got.As(dense.Float32)), dense.Data[float32](dense.Of(want).As(dtype).As(dense.Float32))) {
					t.Fatalf("%s: case %d, of %s, is wrong", active, i, dtype)
				}
			}
		}
	})
}
