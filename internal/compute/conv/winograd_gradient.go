package conv

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// winogradInputGradient convolves dy with the mirrored filter. It reports false if that calls for the direct method.
func winogradInputGradient(stop team.Stop, s *Shape, m Method, dx, w, dy []float32) bool {
	size := s.InChannels * s.OutChannels
	mirrored, buffer := scratch.Get[float32](9 * size)
	defer buffer.Release()
	for tap := range 9 {
		from := gemm.RowMajor(w[(8-tap)*size:], s.InChannels, s.OutChannels)
		gemm.Copy(mirrored[tap*size:], s.InChannels, from.Transposed())
	}
	back := Shape{s.Batch, Flat, s.Height.mirrored(), s.Width.mirrored(), s.OutChannels, s.InChannels, 1}
	return forwardOnce(stop, m, &back, dx, dy, mirrored, gemm.Epilogue[float32]{})
}

// The filter's gradient sums over whole images, so no tile can be judged by itself. Instead the result is: where a tile
// brought in terms that a tap does not have, the last transform has to cancel them.

const (
	// A tap is summed again directly if it is less than this share of the terms that its last transform added up.
	leastShare = 0x1p-13

	// When more than one tap in so many is, the direct method is quicker for all.
	redoCost = 64
)

// winogradFilterGradient sums the gradient of each plane's matrix over the tiles, and transforms the sums to taps. It
// reports false if the operands call for the direct method.
func winogradFilterGradient(stop team.Stop, s *Shape, m Method, dw, x, dy []float32) bool {
	if hasCoarseChannel(dy, s.OutChannels) && hasCoarseChannel(x, s.InChannels) {
		return false
	}
	size, shared := s.InChannels*s.OutChannels, block{Shape: *s, method: m}
	memory, buffer := scratch.Get[float32](m.planes() * size)
	defer buffer.Release()
	sum(stop, memory, m.tiles(s), max(48, shared.blockTiles()), func(total []float32, lo, hi int) {
		b := shared
		b.begin(lo, hi)
		defer b.end()
		stop.For(b.tiles, team.Grain(m.planes()*(s.InChannels+s.OutChannels)), func(lo, hi int) {
			var a patchArgs
			for tile := lo; tile < hi; tile++ {
				b.toPlanes(&a, b.transforms().input, &b.in, x, true, tile)
				b.toPlanes(&a, b.transforms().gradient, &b.out, dy, false, tile)
			}
		})
		stop.For(m.planes(), 1, func(i, _ int) {
			p := gemm.Product[float32]{
				C: gemm.RowMajor(total[i*size:], s.InChannels, s.OutChannels),
				A: b.in.matrix(i, b.tiles).Transposed(), B: b.out.matrix(i, b.tiles), Serial: true, Stop: stop,
			}
			p.Residual = p.C.Data
			p.Run()
		})
	})
	doubtful := toTaps(stop, m, dw, memory, size)
	if len(doubtful) > len(dw)/redoCost {
		return false
	}
	stop.For(len(doubtful), 64, func(lo, hi int) { redoTaps(stop, s, dw, x, dy, doubtful[lo:hi]) })
	return true
}

// hasCoarseChannel reports whether some channel of an image, other than one of zeros, holds only numbers of so few
// binary digits that sums of their products may be exact.
func hasCoarseChannel(image []float32, channels int) bool {
	const fine = 1<<8 - 1 // which leaves 16 digits
	for c := range channels {
		var seen uint32
		for i := c; i < len(image) && seen&fine == 0; i += channels {
			seen |= math.Float32bits(image[i])
		}
		if seen&fine == 0 && seen<<1 != 0 {
			return true
		}
	}
	return false
}

// toTaps transforms planes of the given size to dw, and returns the indexes of the taps that cancelled too much or are
// not finite. It overwrites planes.
func toTaps(stop team.Stop, m Method, dw, planes []float32, size int) []int {
	const strip = 1024
	transform, shares := m.matrices().filter.Transposed(), m.matrices().filter.Transposed()
	shares.Data = make([]float32, len(transform.Data))
	vec.Abs(shares.Data, transform.Data)
	vec.MulScalar(shares.Data, shares.Data, leastShare)
	doubtful := make([][]int, team.Tiles(size, strip))
	stop.For(size, strip, func(lo, hi int) {
		n := hi - lo
		least, buffer := scratch.Get[float32](9 * n)
		defer buffer.Release()
		p := gemm.Product[float32]{
			C: gemm.Matrix[float32]{Data: dw[lo:], Rows: 9, Cols: n, RowStride: size, ColStride: 1}, A: transform,
			B:      gemm.Matrix[float32]{Data: planes[lo:], Rows: m.planes(), Cols: n, RowStride: size, ColStride: 1},
			Serial: true,
		}
		p.Run()
		for i := range m.planes() {
			vec.Abs(planes[i*size+lo:][:n], planes[i*size+lo:])
		}
		p.C, p.A = gemm.RowMajor(least, 9, n), shares
		p.Run()
		for tap := range 9 {
			for i, v := range dw[tap*size+lo:][:n] {
				if v := math.Abs(float64(v)); !(v >= float64(least[tap*n+i]) && v <= math.MaxFloat32) {
					doubtful[lo/strip] = append(doubtful[lo/strip], tap*size+lo+i)
				}
			}
		}
	})
	return slices.Concat(doubtful...)
}

// redoTaps sums some elements of dw directly. It takes them all through one image before the next, which is in cache.
func redoTaps(stop team.Stop, s *Shape, dw, x, dy []float32, indexes []int) {
	h, w, in, out := s.Height, s.Width, s.InChannels, s.OutChannels
	sums := make([]float64, len(indexes))
	for n := range s.Batch {
		stop.Check()
		for k, index := range indexes {
			tap, c, o := index/out/in, index/out%in, index%out
			down, across := tap/3-h.Pad, tap%3-w.Pad
			left, right := max(0, -across), min(w.Out, w.In-across)
			for i := max(0, -down); i < min(h.Out, h.In-down) && left < right; i++ {
				xAt, dyAt := ((n*h.In+i+down)*w.In+left+across)*in+c, ((n*h.Out+i)*w.Out+left)*out+o
				sums[k] += float64(stridedDot(x[xAt:], dy[dyAt:], right-left, in, out))
			}
		}
	}
	for k, index := range indexes {
		dw[index] = float32(sums[k])
	}
}

// stridedDot is a function of its own so that its variables get registers.
//
//go:noinline
func stridedDot(x, y []float32, n, xStep, yStep int) (sum float32) {
	for i, j := 0, 0; n > 0; i, j, n = i+xStep, j+yStep, n-1 {
		sum += x[i] * y[j]
	}
	return sum
}
