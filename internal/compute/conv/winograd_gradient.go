package conv

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/move"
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
	if len(doubtful) > 0 {
		redoTaps(stop, s, dw, x, dy, doubtful)
	}
	return true
}

// hasCoarseChannel reports whether some channel of an image, other than one of zeros, holds only numbers of so few
// binary digits that sums of their products may be exact.
func hasCoarseChannel(image []float32, channels int) bool {
	const fine = 1<<8 - 1 // which leaves 16 digits
	// A channel of zeros has to be read to its end, so all are read together, a block of pixels at a time. It is zeros
	// if it has nothing positive and sums to zero.
	memory, buffer := scratch.Get[float32](2 * channels)
	defer buffer.Release()
	most, total := memory[:channels], memory[channels:]
	seen, block := make([]uint32, channels), 64*channels
	for ; len(image) > 0; image = image[min(block, len(image)):] {
		part := image[:min(block, len(image))]
		pixels := vec.Window{Rows: len(part) / channels, RowStride: channels, Cols: 1}
		vec.MaxWindow(most, part, pixels)
		vec.SumWindow(total, part, pixels, 1)
		open := false
		for c := range seen {
			for i := c; i < len(part) && seen[c]&fine == 0 && (most[c] != 0 || total[c] != 0); i += channels {
				seen[c] |= math.Float32bits(part[i])
			}
			open = open || seen[c]&fine == 0
		}
		if !open {
			return false
		}
	}
	return slices.ContainsFunc(seen, func(bits uint32) bool { return bits&fine == 0 && bits<<1 != 0 })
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

// redoTaps sums some elements of dw directly. With each channel of an image laid out as one padded plane, what the image
// adds to an element is a dot product.
func redoTaps(stop team.Stop, s *Shape, dw, x, dy []float32, indexes []int) {
	in, out, pitch := s.InChannels, s.OutChannels, s.Width.reach()
	// Padding dy as the input of a 1x3 window gives its rows the pitch of x's.
	rows := Axis{In: s.Height.Out, Out: s.Height.Out, Window: 1, Stride: 1, Dilation: 1}
	columns := Axis{In: s.Width.Out, Out: s.Width.Out, Window: 3, Stride: 1, Dilation: 1}
	dyShape := Shape{s.Batch, Flat, rows, columns, out, out, 1}
	xSize, dySize := s.Height.reach()*pitch, s.Height.Out*pitch
	sums := make([]float32, len(indexes))
	sum(stop, sums, s.Batch, max(1, imageCache/s.inSize()), func(sums []float32, lo, hi int) {
		planes, buffer := scratch.Get[float32](in*xSize + out*dySize)
		defer buffer.Release()
		xs, dys := planes[:in*xSize], planes[in*xSize:]
		for n := lo; n < hi; n++ {
			toChannelPlanes(stop, s, xs, x, n)
			toChannelPlanes(stop, &dyShape, dys, dy, n)
			for k, index := range indexes {
				if k%64 == 0 {
					stop.Check()
				}
				tap, c, o := index/out/in, index/out%in, index%out
				terms := dys[o*dySize:][:dySize-2]
				part := vec.Dot(terms, xs[c*xSize+tap/3*pitch+tap%3:][:len(terms)])
				if part != part { // perhaps only from an infinity or a NaN that met the padding
					part = sumTap(s, x[n*s.inSize()+c:], dy[n*s.outSize()+o:], tap)
				}
				sums[k] += part
			}
		}
	})
	for k, index := range indexes {
		dw[index] = sums[k]
	}
}

// toChannelPlanes writes image n of x with its padding, a plane for each channel. The strides of s are 1.
func toChannelPlanes(stop team.Stop, s *Shape, planes, x []float32, n int) {
	padded, image, buffer := images(stop, s, x, n, n+1)
	defer buffer.Release()
	move.Transpose(planes, image, padded.inPixels(), s.InChannels, padded.inPixels(), s.InChannels)
}

// sumTap returns what an image adds to one tap, for the channels with which x and dy begin.
func sumTap(s *Shape, x, dy []float32, tap int) (sum float32) {
	h, w := s.Height, s.Width
	down, across := tap/3-h.Pad, tap%3-w.Pad
	for i := max(0, -down); i < min(h.Out, h.In-down); i++ {
		for j := max(0, -across); j < min(w.Out, w.In-across); j++ {
			sum += x[((i+down)*w.In+j+across)*s.InChannels] * dy[(i*w.Out+j)*s.OutChannels]
		}
	}
	return sum
}
