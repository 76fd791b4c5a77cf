package conv

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

// A depthwiseGradient runs kernels on bands of rows of dy. Its image has a channel for each output channel.
type depthwiseGradient[T Number] struct {
	*Shape
	kernels  *[maxTaps]func(*tapArgs)
	square   func(*tapArgs) // if there is one, and the shape suits it
	x, dy, w []T
}

// gradientBand is how many elements of dy stay in the cache, beside the image's, while every tap is applied to them.
const gradientBand = 8 << 10

const (
	// squareRows is the least height of a band whose taps are taken in squares, which read it less often.
	squareRows = 8

	// maxSquareVectors bounds a pixel for that. Squares take few channels at a time, and wider pixels leave the cache.
	maxSquareVectors = 16
)

func (s *Shape) bandRows() int {
	return min(s.Height.Out, max(1, gradientBand/(s.Width.Out*s.OutChannels)))
}

// band covers the taps that read image n, for its rows [top, bottom) of dy.
func (d *depthwiseGradient[T]) band(stop team.Stop, n, top, bottom int) {
	h, w, channels := &d.Height, &d.Width, d.OutChannels
	pixel, piece := channels*dense.SizeOf[T](), max(16, gradientBand/channels)
	a := tapArgs{
		xStep: w.Stride * pixel, xRowStep: h.Stride * w.In * pixel, tapStep: w.Dilation * pixel,
		dyStep: pixel, dyRowStep: w.Out * pixel, channels: channels,
		tapRowStep: h.Dilation * w.In * pixel, wRowStep: w.Window * pixel,
	}
	image, dy := d.x[n*d.inPixels()*channels:][:d.inPixels()*channels], d.dy[n*d.outSize():][:d.outSize()]
	most := 1
	if d.square != nil {
		most = maxTaps
	}
	for from := 0; from < w.Out; from += piece {
		h.eachRun(top, bottom, most, func(tapRow, tapRows, row, rows int) {
			w.eachRun(from, min(from+piece, w.Out), maxTaps, func(tap, taps, o, count int) {
				kernel, calls := d.kernels[taps-1], tapRows
				if min(tapRows, taps, count) == maxTaps {
					kernel, calls = d.square, 1
				}
				a.dy, a.rows, a.pixels = pointer(dy[(row*w.Out+o)*channels:]), rows, count
				for i := tapRow; i < tapRow+calls; i++ {
					a.x = pointer(image[(h.input(row, i)*w.In+w.input(o, tap))*channels:])
					a.w = pointer(d.w[(i*w.Window+tap)*channels:][:taps*channels])
					kernel(scratch.OnStack(&a))
					stop.Check()
				}
			})
		})
	}
}

func depthwiseFilterGradient[T Number](stop team.Stop, s *Shape, dw, x, dy []T) {
	var square func(*tapArgs)
	rows := s.bandRows()
	if min(s.Height.Window, s.Width.Window) >= maxTaps && s.Width.Stride == s.Width.Dilation &&
		s.OutChannels*dense.SizeOf[T]() <= maxSquareVectors*gradients.vector*4 {
		square, rows = tapKernelsOf[T]().square, min(s.Height.Out, max(rows, squareRows))
	}
	bands, chunk := ints.CeilDiv(s.Height.Out, rows), team.Grain(rows*s.Width.Out*s.OutChannels*s.taps()/16)
	add := func(dw, x, dy []T, lo, hi int) {
		d := depthwiseGradient[T]{s, &tapKernelsOf[T]().collect, square, x, dy, dw}
		for band := lo; band < hi; band++ {
			d.band(stop, band/bands, band%bands*rows, min((band%bands+1)*rows, s.Height.Out))
		}
	}
	if s.OutChannels == s.InChannels {
		sum(stop, dw, s.Batch*bands, chunk, func(dw []T, lo, hi int) { add(dw, x, dy, lo, hi) })
	} else {
		sum(stop, dw, s.Batch, 1, func(dw []T, n, _ int) {
			image, buffer := repeatChannels(s, x[n*s.inSize():][:s.inSize()])
			defer buffer.Release()
			add(dw, image, dy[n*s.outSize():], 0, bands)
		})
	}
	if s.padded() && slices.ContainsFunc(dw, func(v T) bool { return v-v != 0 }) {
		addPadding(stop, s, dw, dy)
	}
}

// addPadding adds to the gradient of a depthwise filter the products of dy with the padding, which are zero or NaN.
func addPadding[T Number](stop team.Stop, s *Shape, dw, dy []T) {
	h, w, channels := &s.Height, &s.Width, s.OutChannels
	for pixel := range s.Batch * s.outPixels() {
		top, bottom := h.taps(pixel / w.Out % h.Out)
		left, right := w.taps(pixel % w.Out)
		for tap := range s.taps() {
			if i, j := tap/w.Window, tap%w.Window; i < top || i >= bottom || j < left || j >= right {
				stop.Check()
				for c, v := range dy[pixel*channels:][:channels] {
					dw[tap*channels+c] += 0 * v
				}
			}
		}
	}
}

func depthwiseInputGradient[T Number](stop team.Stop, s *Shape, dx, w, dy []T) {
	multiplier := s.OutChannels / s.InChannels
	if multiplier == 1 {
		depthwiseImages(stop, s, s.Batch, dx, w, dy)
		return
	}
	stop.For(s.Batch, 1, func(n, _ int) {
		wide, buffer := scratch.Get[T](multiplier * s.inSize())
		defer buffer.Release()
		depthwiseImages(stop, s, 1, wide, w, dy[n*s.outSize():])
		for i := range s.inSize() {
			var total T
			for _, v := range wide[i*multiplier:][:multiplier] {
				total += v
			}
			dx[n*s.inSize()+i] = total
		}
	})
}

// depthwiseImages sets dx, which has a channel for each output channel, to the gradient of so many images. Without
// strides that is a convolution of dy with the reversed filter. With them, each pixel of dy is added to its window.
func depthwiseImages[T Number](stop team.Stop, s *Shape, batch int, dx, w, dy []T) {
	channels, h := s.OutChannels, &s.Height
	if h.Stride*s.Width.Stride == 1 && as32(dx) != nil {
		reversed, buffer := scratch.Get[T](len(w))
		defer buffer.Release()
		for i := 0; i < len(w); i += channels {
			copy(reversed[i:i+channels], w[len(w)-i-channels:])
		}
		back := Shape{batch, Flat, h.mirrored(), s.Width.mirrored(), channels, channels, channels}
		depthwise(stop, &back, dx, dy, reversed, gemm.Epilogue[T]{})
		return
	}
	rowSize, rows := s.Width.In*channels, s.bandRows()
	stop.For(batch, team.Grain(h.In*rowSize), func(lo, hi int) {
		d := depthwiseGradient[T]{s, &tapKernelsOf[T]().scatter, nil, dx, dy, w}
		cleared := lo * h.In // rows are cleared just before their first use, so that they are in the cache
		for n := lo; n < hi; n++ {
			for top := 0; top < h.Out; top += rows {
				bottom := min(top+rows, h.Out)
				needed := n*h.In + min(max(h.input(bottom-1, h.Window-1)+1, 0), h.In)
				clear(dx[cleared*rowSize : needed*rowSize])
				cleared = needed
				d.band(stop, n, top, bottom)
			}
		}
		clear(dx[cleared*rowSize : hi*h.In*rowSize])
	})
}
