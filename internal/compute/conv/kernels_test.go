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

// mostChannels is beyond two of the widest vectors.
const mostChannels = 33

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

// patch asks for a transform between planes and pixels, each of which has a guard of its own.
func patch(o *operands, method Method, pixels, channels int) *patchArgs {
	a := &patchArgs{
		planes: o.numbers(method.planes() * channels), planeStep: 4 * channels, channelBytes: 4 * channels,
		bias: o.numbers(channels), add: 1, clamp: 1, lo: -30, hi: 30,
	}
	a.upper, a.lower = o.numbers(channels), o.numbers(channels)
	for i := range pixels {
		a.pixels[i] = o.numbers(channels)
	}
	for i := range method * method {
		a.residuals[i] = o.numbers(channels)
	}
	o.made = append(o.made, unsafe.Slice(&a.peak, 1), a.windows[:])
	return a
}

func TestTransformsStayInsideTheirOperands(t *testing.T) {
	eachGuardedSet(t, func(t *testing.T, m *guardtest.Memory) {
		for i, method := range []Method{methodWinograd2, methodWinograd4} {
			k, twin, tile := kernels.winograd[i], portableKernels().winograd[i], int(method*method)
			for name, c := range map[string]struct {
				kernel, twin func(*patchArgs)
				pixels       int
			}{
				"input":    {k.input, twin.input, method.planes()},
				"gradient": {k.gradient, twin.gradient, tile},
				"output":   {k.output, twin.output, tile},
				"weigh":    {k.weigh, twin.weigh, method.planes()},
			} {
				for channels := kernels.lanes; channels <= mostChannels; channels += kernels.lanes {
					args := func(o *operands) *patchArgs { return patch(o, method, c.pixels, channels) }
					if !sameAsTwin(m, c.kernel, c.twin, args) {
						t.Errorf("%s of tiles of %d, %d channels: wrong", name, method, channels)
					}
				}
			}
		}
	})
}
