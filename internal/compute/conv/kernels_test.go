package conv

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
)

// eachGuardedSet runs f with every set of kernels, and guard pages on either side of the operands.
func eachGuardedSet(t *testing.T, f func(*testing.T, *guardtest.Memory)) {
	eachKernelSet(t, func(t *testing.T) { guardtest.EachEdge(t, f) })
}

// mostChannels is beyond three of the widest vectors.
const mostChannels = 49

// operands makes guarded operands, and remembers them.
type operands struct {
	*guardtest.Memory
	r    *rand.Rand
	made [][]float32
}

func (o *operands) numbers(n int) unsafe.Pointer {
	o.made = append(o.made, guardtest.Copy(o.Memory, random[float32](o.r, n)))
	return pointer(o.made[len(o.made)-1])
}

// sameAsTwin reports whether a kernel leaves all of its operands as its twin does.
func sameAsTwin[A any](m *guardtest.Memory, kernel, twin func(*A), args func(*operands) *A) bool {
	run := func(f func(*A)) []float32 {
		m.Reset()
		o := operands{Memory: m, r: rand.New(rand.NewPCG(9, 9))}
		f(args(&o))
		return slices.Concat(o.made...)
	}
	return slices.EqualFunc(run(kernel), run(twin), func(a, b float32) bool { return math.Abs(float64(a-b)) < 2e-3 })
}

// clippedSpan asks for a span whose first and last columns may lie in the padding, and so have no memory.
func clippedSpan(o *operands, taps, stride, pixels, pad, channels int) *spanArgs {
	const rows = 2
	columns := max(1, (pixels-1)*stride+taps-2*pad)
	return &spanArgs{
		x: o.numbers(rows * columns * channels), xStart: -4 * pad * channels, columns: (1<<columns - 1) << pad,
		xRowStep: 4 * columns * channels, xStep: 4 * channels,
		w: o.numbers(rows * taps * channels), wRowStep: 4 * taps * channels, wStep: 4 * channels,
		y: o.numbers(pixels * channels), residual: o.numbers(pixels * channels), yStep: 4 * channels, pixels: pixels,
		bias: o.numbers(channels), channelBytes: 4 * channels, rows: rows, count: 1, taps: taps, stride: stride,
		clamp: 1, lo: -30, hi: 30,
	}
}

func TestFloat64Spans(t *testing.T) {
	eachGuardedSet(t, func(t *testing.T, m *guardtest.Memory) {
		for channels := 2; channels <= mostChannels/2; channels++ {
			for _, window := range [][2]int{{3, 1}, {3, 2}, {2, 1}} {
				s := square(1, 4, window[0], window[1], channels, channels, channels)
				s.Width = square(1, 9+channels, window[0], window[1], 1, 1, 1).Width
				checkShape[float64](t, m, m.Rand(), s)
			}
		}
	})
}

func TestSpansStayInsideTheirOperands(t *testing.T) {
	eachGuardedSet(t, func(t *testing.T, m *guardtest.Memory) {
		for taps, byStride := range kernels.spans {
			for i, kernel := range byStride {
				for pixels := 1; pixels <= spanPixels && kernel != nil; pixels++ {
					for channels := kernels.lanes; channels <= mostChannels; channels += kernels.lanes {
						for _, pad := range []int{0, taps / 2} {
							args := func(o *operands) *spanArgs { return clippedSpan(o, taps, i+1, pixels, pad, channels) }
							if !sameAsTwin(m, kernel, spanPortable[float32], args) {
								t.Errorf("%d taps, stride %d, %d pixels, padding %d, %d channels: wrong",
									taps, i+1, pixels, pad, channels)
							}
						}
					}
				}
			}
		}
	})
}

// patch asks for a transform between planes and a square of pixels, whose first rows and last columns may be absent.
func patch(o *operands, method Method, side, absent, channels int) *patchArgs {
	size, pixel := side-absent, 4*channels
	a := &patchArgs{
		image: o.numbers(size * size * channels), residual: o.numbers(size * size * channels),
		start: -absent * size * pixel, rowStep: size * pixel, columnStep: pixel,
		planes: o.numbers(method.planes() * channels), planeStep: pixel, channelBytes: pixel,
		bias: o.numbers(channels), clamp: 1, lo: -30, hi: 30,
	}
	a.upper, a.lower = o.numbers(channels), o.numbers(channels)
	for column := range size {
		a.present[column] = (1<<size - 1) << absent
	}
	o.made = append(o.made, unsafe.Slice(&a.peak, 1), a.windows[:method.side()*method.side()])
	return a
}

func TestTransformsStayInsideTheirOperands(t *testing.T) {
	eachGuardedSet(t, func(t *testing.T, m *guardtest.Memory) {
		for i, k := range kernels.winograd {
			method, twin := methodWinograd2+Method(i), portableKernels().winograd[i]
			for name, c := range map[string]struct {
				kernel, twin func(*patchArgs)
				side         int
			}{
				"input":    {k.input, twin.input, method.patch()},
				"gradient": {k.gradient, twin.gradient, method.side()},
				"output":   {k.output, twin.output, method.side()},
				"weigh":    {k.weigh, twin.weigh, method.patch()},
			} {
				for channels := kernels.lanes; channels <= mostChannels && c.kernel != nil; channels += kernels.lanes {
					for absent := range c.side {
						args := func(o *operands) *patchArgs { return patch(o, method, c.side, absent, channels) }
						if !sameAsTwin(m, c.kernel, c.twin, args) {
							t.Errorf("%s of %+v, %d absent, %d channels: wrong", name, tilings[i], absent, channels)
						}
					}
				}
			}
		}
	})
}

func TestGathersStayInsideTheirOperands(t *testing.T) {
	eachGuardedSet(t, func(t *testing.T, m *guardtest.Memory) {
		for steps, kernel := range kernels.gathers {
			for n := kernels.lanes; n <= mostChannels; n += kernels.lanes {
				args := func(o *operands) *gatherArgs {
					return &gatherArgs{
						x: o.numbers(3*n + 2), xStep: 4 * (n + 1), y: o.numbers(3*n + 6), yStep: 4 * (n + 3), pixels: 3,
						channelBytes: 4 * n, mean: o.numbers(n), scale: o.numbers(n), shift: o.numbers(n), lo: -4, hi: 5,
						share: 0.25,
					}
				}
				if !sameAsTwin(m, kernel, portableKernels().gathers[steps], args) {
					t.Errorf("steps %b, %d channels: wrong", steps, n)
				}
			}
		}
	})
}
