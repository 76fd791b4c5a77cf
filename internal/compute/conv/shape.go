// Package conv computes convolutions and their gradients. It knows slices, not tensors.
//
// Images have their channels last, and filters are [window..., input channels of a group, output channels], as in
// TensorFlow. Callers check sizes, and handle empty operands themselves. docs/internals/kernels.md explains the
// methods.
package conv

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

//go:generate go -C ../../../tools run ./asmgen/conv

// Number is an element type.
type Number interface {
	float32 | float64 | int32 | int64
}

// Axis is one spatial dimension: tap t of output o reads input o*Stride+t*Dilation-Pad, or zero if there is none.
type Axis struct{ In, Out, Window, Stride, Dilation, Pad int }

// Flat is the depth of a two-dimensional convolution.
var Flat = Axis{In: 1, Out: 1, Window: 1, Stride: 1, Dilation: 1}

// reach returns how far the windows extend from the start of the padding.
func (a Axis) reach() int { return (a.Out-1)*a.Stride + (a.Window-1)*a.Dilation + 1 }

func (a Axis) padded() bool { return a.Pad != 0 || a.reach() > a.In }

// taps returns the range of the taps of output o that read the image.
func (a Axis) taps(o int) (lo, hi int) {
	first := o*a.Stride - a.Pad
	if a.Dilation == 1 {
		return max(0, -first), min(a.Window, a.In-first)
	}
	return ints.CeilDiv(max(0, -first), a.Dilation), min(a.Window, ints.CeilDiv(max(0, a.In-first), a.Dilation))
}

// mirrored returns the axis of stride 1 that maps outputs back to inputs, given a reversed window.
func (a Axis) mirrored() Axis {
	return Axis{(a.Out-1)*a.Stride + 1, a.In, a.Window, 1, a.Dilation, (a.Window-1)*a.Dilation - a.Pad}
}

// Shape is the geometry of a convolution. A depthwise one has as many groups as input channels.
type Shape struct {
	Batch                           int
	Depth, Height, Width            Axis
	InChannels, OutChannels, Groups int
}

func (s *Shape) inPixels() int   { return s.Depth.In * s.Height.In * s.Width.In }
func (s *Shape) outPixels() int  { return s.Depth.Out * s.Height.Out * s.Width.Out }
func (s *Shape) taps() int       { return s.Depth.Window * s.Height.Window * s.Width.Window }
func (s *Shape) inSize() int     { return s.inPixels() * s.InChannels }
func (s *Shape) outSize() int    { return s.outPixels() * s.OutChannels }
func (s *Shape) filterRows() int { return s.taps() * s.InChannels / s.Groups }

func (s *Shape) padded() bool { return s.Depth.padded() || s.Height.padded() || s.Width.padded() }

// pointwise reports whether each output pixel reads just the input pixel in its place.
func (s *Shape) pointwise() bool {
	return s.taps() == 1 && !s.padded() && s.inPixels() == s.outPixels()
}

// IsDepthwise reports whether each output channel reads one of several input channels. Its epilogue then has no scale.
func (s *Shape) IsDepthwise() bool {
	return s.Groups == s.InChannels && s.Groups > 1 && s.Depth == Flat
}

// PaddedSize returns the number of elements in one image with its padding, which a convolution may hold in memory.
func (s *Shape) PaddedSize() float64 {
	return float64(s.Depth.reach()) * float64(s.Height.reach()) * float64(s.Width.reach()) * float64(s.InChannels)
}

// group returns the columns of the row-major matrix data that belong to group g.
func group[T Number](s *Shape, data []T, rows, cols, g int) gemm.Matrix[T] {
	n := cols / s.Groups
	return gemm.Matrix[T]{Data: data[g*n:], Rows: rows, Cols: n, RowStride: cols, ColStride: 1}
}

// imageCache is the number of input elements worth working on at a time.
const imageCache = 64 << 10

// images returns s and x for the images [lo, hi), with the padding made part of the image. Release the buffer after.
func images[T Number](stop team.Stop, s *Shape, x []T, lo, hi int) (Shape, []T, *scratch.Buffer) {
	from := *s
	from.Batch, x = hi-lo, x[lo*s.inSize():hi*s.inSize()]
	if !s.padded() {
		return from, x, nil
	}
	to := from
	for _, a := range []*Axis{&to.Depth, &to.Height, &to.Width} {
		a.In, a.Pad = a.reach(), 0
	}
	padded, buffer := scratch.Get[T](to.Batch * to.inSize())
	rows, rowSize := to.Batch*to.Depth.In*to.Height.In, to.Width.In*to.InChannels
	args := padArgs{from, bytesOf(padded), bytesOf(x), s.InChannels * dense.SizeOf[T]()}
	padLoop.Run(stop, rows, team.Grain(rowSize), args)
	return to, padded, buffer
}

type padArgs struct {
	Shape
	dst, src []byte
	pixel    int // bytes
}

var padLoop = team.Loop[padArgs]{Body: func(a *padArgs, lo, hi int) {
	depth, height, size := a.Depth.reach(), a.Height.reach(), a.Width.reach()*a.pixel
	for r := lo; r < hi; r++ {
		row := a.dst[r*size:][:size]
		n, d, h := r/height/depth, r/height%depth-a.Depth.Pad, r%height-a.Height.Pad
		if 0 <= d && d < a.Depth.In && 0 <= h && h < a.Height.In {
			left := min(a.Width.Pad*a.pixel, size)
			clear(row[:left])
			src := a.src[((n*a.Depth.In+d)*a.Height.In+h)*a.Width.In*a.pixel:][:a.Width.In*a.pixel]
			row = row[left+copy(row[left:], src):]
		}
		clear(row)
	}
}}

func bytesOf[T Number](s []T) []byte {
	return unsafe.Slice((*byte)(pointer(s)), len(s)*dense.SizeOf[T]())
}

func pointer[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

// from returns s[i:], or nil if s is nil.
func from[T any](s []T, i int) []T {
	if s == nil {
		return nil
	}
	return s[i:]
}
