package conv

import (
	"bytes"
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// backwards returns the convolution of dy with the mirrored filter, which gives the input's gradient, and its method.
// The direct method does without that convolution, and gets s itself.
func (s *Shape) backwards() (Shape, Method) {
	if s.Depth.Stride*s.Height.Stride*s.Width.Stride == 1 {
		back := Shape{s.Batch, s.Depth.mirrored(), s.Height.mirrored(), s.Width.mirrored(), s.OutChannels, s.InChannels, s.Groups}
		if m := back.winogradMethod(prepareCost); m != methodDirect && back.cost(m) < s.cost(methodDirect) {
			return back, m
		}
	}
	return *s, methodDirect
}

func (s *Shape) filterGradientMethod() Method {
	if s.Height.Window != 3 || s.Height.Dilation*s.Width.Dilation > 1 || s.Depth != Flat || s.OutChannels < minWinogradChannels {
		return methodDirect
	}
	return s.winogradMethod(prepareCost)
}

// cost estimates the time that a gradient takes by a method, in multiplications.
func (s *Shape) cost(m Method) float64 {
	const transformCost = 20 // of one number in a plane
	in, out := float64(s.terms()), float64(s.OutChannels)
	if m == methodDirect {
		return float64(s.Batch*s.outPixels()) * float64(s.filterRows()) * (out + transformCost/2)
	}
	return float64(m.tiles(s)*m.planes()) * (in*out + transformCost*(in+out))
}

// winogradInputGradient computes the convolution back. It reports false if the filter calls for the direct method.
func winogradInputGradient(stop team.Stop, back *Shape, m Method, dx, w, dy []float32) bool {
	size, taps := back.InChannels*back.OutChannels, back.taps()
	mirrored, buffer := scratch.Get[float32](taps * size)
	defer buffer.Release()
	for tap := range taps {
		from := gemm.RowMajor(w[(taps-1-tap)*size:], back.OutChannels, back.InChannels)
		gemm.Copy(mirrored[tap*size:], back.OutChannels, from.Transposed())
	}
	return forwardOnce(stop, m, back, dx, dy, mirrored, gemm.Epilogue[float32]{})
}

// The filter's gradient sums over whole images, so no tile can be judged by itself. Instead the result is: where a tile
// brought in terms that a tap does not have, the last transform has to cancel them.

const (
	// A tap is summed again directly if the magnitudes of its own terms may add up to less than this share of those that
	// its last transform added up. They do not if the tap itself is as large, or if some of them are.
	leastShare = 0x1p-13

	// So many of a tap's terms are looked at for that.
	maxWitnesses = 512

	// When more than one tap in so many is, the direct method is quicker for all.
	redoCost = 64
)

// winogradFilterGradient sums the gradient of each plane's matrix over the tiles, and transforms the sums to taps. It
// reports false if the operands call for the direct method.
func winogradFilterGradient(stop team.Stop, s *Shape, m Method, dw, x, dy []float32) bool {
	if haveCoarseChannels(x, dy, s.InChannels, s.OutChannels) {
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
	doubtful := toTaps(stop, m, dw, memory, size, func(index int, least float32) bool {
		return hasTerms(s, x, dy, index, least)
	})
	if len(doubtful) > len(dw)/redoCost {
		return false
	}
	if len(doubtful) > 0 {
		redoTaps(stop, s, dw, x, dy, doubtful)
	}
	return true
}

// digits collects the binary digits that occur in each channel of an image.
type digits struct {
	rest []float32
	seen []uint32 // for a strip of pixels
	all  []uint32 // for each channel
}

// fine is the digits that a coarse number lacks, which leaves it 16.
const fine = 1<<8 - 1

var orKernel = sync.OnceValue(func() vec.Kernel { return vec.OpOr.Kernel(dense.Uint32) })

// read takes in so many more strips, and reports whether every channel has shown fine digits.
func (d *digits) read(strips int) bool {
	for or := orKernel(); strips > 0 && len(d.rest) > 0; strips-- {
		n := min(len(d.seen), len(d.rest))
		or(pointer(d.seen), pointer(d.seen), pointer(d.rest), nil, n, 0)
		d.rest = d.rest[n:]
	}
	for strip := d.seen; len(strip) > 0; strip = strip[len(d.all):] {
		for c := range d.all {
			d.all[c] |= strip[c]
		}
	}
	return !slices.ContainsFunc(d.all, func(bits uint32) bool { return bits&fine == 0 })
}

// haveCoarseChannels reports whether both images have a channel, other than one of zeros, that holds only numbers of so
// few binary digits that sums of their products may be exact. A channel of zeros has to be read to its end, so the
// images take turns, until one of them is known to have none.
func haveCoarseChannels(x, dy []float32, in, out int) bool {
	newDigits := func(image []float32, channels int) digits {
		memory := make([]uint32, (1+ints.CeilDiv(512, channels))*channels)
		return digits{image, memory[channels:], memory[:channels]}
	}
	a, b := newDigits(x, in), newDigits(dy, out)
	for strips := 1; len(a.rest)+len(b.rest) > 0; strips *= 4 {
		if a.read(strips) || b.read(strips) {
			return false
		}
	}
	coarse := func(bits uint32) bool { return bits&fine == 0 && bits<<1 != 0 }
	return slices.ContainsFunc(a.all, coarse) && slices.ContainsFunc(b.all, coarse)
}

// toTaps transforms planes of the given size to dw, and returns the indexes of the taps that are not finite, or that
// cancelled so much that they need terms of some least size, and are not known to have them.
func toTaps(stop team.Stop, m Method, dw, planes []float32, size int, has func(index int, least float32) bool) []int {
	const strip = 256
	transform, shares := m.matrices().filter.Transposed(), m.matrices().filter.Transposed()
	shares.Data = make([]float32, len(transform.Data))
	vec.Abs(shares.Data, transform.Data)
	vec.MulScalar(shares.Data, shares.Data, leastShare)
	doubtful := make([][]int, team.Tiles(size, strip))
	stop.For(size, strip, func(lo, hi int) {
		n := hi - lo
		memory, buffer := scratch.Get[float32]((m.planes() + 9) * n)
		defer buffer.Release()
		least, magnitudes := memory[:9*n], memory[9*n:]
		p := gemm.Product[float32]{
			C: gemm.Matrix[float32]{Data: dw[lo:], Rows: 9, Cols: n, RowStride: size, ColStride: 1}, A: transform,
			B: gemm.RowMajor(magnitudes, m.planes(), n), Serial: true,
		}
		for i := range m.planes() {
			copy(magnitudes[i*n:][:n], planes[i*size+lo:])
		}
		p.Run()
		vec.Abs(magnitudes, magnitudes)
		p.C, p.A = gemm.RowMajor(least, 9, n), shares
		p.Run()
		var room [strip]bool
		for tap := range 9 {
			taps, bounds, sure := magnitudes[:n], least[tap*n:][:n], scratch.OnStack(&room)[:n]
			vec.Abs(taps, dw[tap*size+lo:])
			vec.LessEqual(sure, bounds, taps)
			finite := vec.Max(taps) <= math.MaxFloat32
			for i := 0; i < n; i++ {
				if finite {
					if i += indexOfFalse(sure[i:]); i == n {
						break
					}
				}
				if index := tap*size + lo + i; !(taps[i] <= math.MaxFloat32) || !sure[i] && !has(index, bounds[i]) {
					doubtful[lo/strip] = append(doubtful[lo/strip], index)
				}
			}
		}
	})
	return slices.Concat(doubtful...)
}

// indexOfFalse returns len(s) if there is none.
func indexOfFalse(s []bool) int {
	if i := bytes.IndexByte(unsafe.Slice((*byte)(pointer(s)), len(s)), 0); i >= 0 {
		return i
	}
	return len(s)
}

// hasTerms reports whether it finds terms of an element of dw whose magnitudes add up to least. It takes rows from all
// over the batch.
func hasTerms(s *Shape, x, dy []float32, index int, least float32) bool {
	const hop = 97 // a prime, so that no row comes twice unless it divides their number
	h, w, in, out := &s.Height, &s.Width, s.InChannels, s.OutChannels
	tap, c, o := index/out/in, index/out%in, index%out
	left, right := w.readers(0, w.Out, tap%3)
	rows, step, total := s.Batch*h.Out, hop, float32(0)
	if rows%hop == 0 {
		step = 1
	}
	for i, row := 0, rows/2; i < min(rows, ints.CeilDiv(maxWitnesses, w.Out)); i, row = i+1, (row+step)%rows {
		above := h.input(row%h.Out, tap/3)
		for j := left; j < right && 0 <= above && above < h.In; j++ {
			term := x[((row/h.Out*h.In+above)*w.In+w.input(j, tap%3))*in+c] * dy[(row*w.Out+j)*out+o]
			if total += max(term, -term); total >= least {
				return true
			}
		}
	}
	return false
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
