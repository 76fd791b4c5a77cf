// Package pool computes poolings, morphological dilations and their gradients. It knows slices, not tensors.
//
// Images have up to three spatial axes, and their channels last. Callers check sizes.
package pool

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
)

//go:generate go -C ../../../tools run ./asmgen/pool

// Number is an element type.
type Number interface {
	Float | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
}

// Float is an element type that can be averaged.
type Float interface{ float32 | float64 }

// Axis is one spatial dimension: tap t of output o reads input o*Stride+t*Dilation-Pad, if there is one.
type Axis struct{ In, Out, Window, Stride, Dilation, Pad int }

// Flat is an axis that an image lacks.
var Flat = Axis{In: 1, Out: 1, Window: 1, Stride: 1, Dilation: 1}

// Shape is the geometry of a pooling.
type Shape struct {
	Images               int
	Depth, Height, Width Axis
	Channels             int
}

// InSize returns the number of elements in one image.
func (s *Shape) InSize() int { return s.Depth.In * s.Height.In * s.Width.In * s.Channels }

// OutSize returns the number of elements in one result.
func (s *Shape) OutSize() int { return s.Depth.Out * s.Height.Out * s.Width.Out * s.Channels }

// Max sets y to the greatest value under each window. It passes over NaN, and gives at least the lowest finite value.
func Max[T Number](stop team.Stop, s *Shape, y, x []T) {
	fold(stop, s, kindMax, y, x)
}

// Mean sets y to the mean of the values under each window, which does not count the padding.
func Mean[T Float](stop team.Stop, s *Shape, y, x []T) {
	fold(stop, s, kindMean, y, x)
}

func fold[T Number](stop team.Stop, s *Shape, k kind, y, x []T) {
	j := newJob[T](stop, s, k)
	j.x, j.y, j.folds = image(s, x), result(s, y), true
	if _, single := any(T(0)).(float32); single && j.canSlide() {
		j.slide = active.slides[k][s.Height.Window]
	}
	j.forward()
}

// MeanGradient sets dx to the gradient of [Mean].
func MeanGradient[T Float](stop team.Stop, s *Shape, dx, dy []T) {
	j := newJob[T](stop, s, kindSpread)
	j.dx, j.dy = image(s, dx), result(s, dy)
	j.backward()
}

// MaxGradient sets dx to the gradient of [Max], which goes to the first greatest value of a window. A NaN counts only
// as the very first tap, where it wins. If finish is not nil, it is called for each range of dx as soon as that is
// complete: in order within an image, and in whole rows.
func MaxGradient[T Number](stop team.Stop, s *Shape, dx, x, dy []T, finish func(lo, hi int)) {
	j := newJob[T](stop, s, kindRoute)
	j.x, j.dx, j.dy, j.finish = image(s, x), image(s, dx), result(s, dy), finish
	j.backward()
}

// NearMaxGradient is [MaxGradient], but gives the whole gradient to every value within 1e-5 of its window's y.
func NearMaxGradient[T Float](stop team.Stop, s *Shape, dx, x, y, dy []T) {
	j := newJob[T](stop, s, kindRouteNear)
	j.x, j.dx, j.y, j.dy = image(s, x), image(s, dx), result(s, y), result(s, dy)
	j.backward()
}

// MaxSecondGradient sets ddy to ddx at the first value of each window that equals y, or to zero if none does.
func MaxSecondGradient[T Number](stop team.Stop, s *Shape, ddy, x, y, ddx []T) {
	j := newJob[T](stop, s, kindPick)
	j.x, j.dx, j.y, j.dy = image(s, x), image(s, ddx), result(s, y), result(s, ddy)
	j.forward()
}

// Argmax sets y to the values that [MaxGradient] picks, and indices to where they are in the batch, or else in their
// own images. No window may be empty.
func Argmax[T Number](stop team.Stop, s *Shape, y []T, indices []int64, x []T, inBatch bool) {
	j, size := newJob[T](stop, s, kindArgmax), s.InSize()
	j.x, j.y = image(s, x), result(s, y)
	j.found = func(in, out, _ int, which []int32, taps []tap) {
		if !inBatch {
			in %= size
		}
		for c, t := range which {
			indices[out+c] = int64(in + c + taps[t].x/dense.SizeOf[T]())
		}
	}
	j.forward()
}

// Dilate is [Max] of the sums of x and a filter, which has a pixel for each tap.
func Dilate[T Number](stop team.Stop, s *Shape, y, x, w []T) {
	j := newJob[T](stop, s, kindDilate)
	j.x, j.y, j.w = image(s, x), result(s, y), filter(s, w)
	j.forward()
}

// DilateInputGradient sets dx to the gradient of [Dilate], which goes to the first greatest sum of a window, or to the
// first tap if no sum exceeds the lowest finite value.
func DilateInputGradient[T Number](stop team.Stop, s *Shape, dx, x, w, dy []T) {
	j := newJob[T](stop, s, kindDilateArgmax)
	j.x, j.dx, j.w = image(s, x), image(s, dx), filter(s, w)
	j.found = func(in, out, _ int, which []int32, taps []tap) {
		for c, t := range which {
			dx[in+c+taps[t].x/dense.SizeOf[T]()] += dy[out+c]
		}
	}
	j.backward()
}

// DilateFilterGradient is [DilateInputGradient] for the filter.
func DilateFilterGradient[T Number](stop team.Stop, s *Shape, dw, x, w, dy []T) {
	clear(dw)
	j := newJob[T](stop, s, kindDilateArgmax)
	j.x, j.w = image(s, x), filter(s, w)
	j.found = func(_, out, channel int, which []int32, taps []tap) {
		for c, t := range which {
			dw[channel+c+taps[t].w/dense.SizeOf[T]()] += dy[out+c]
		}
	}
	if s.OutSize() > 0 {
		j.rows(0, s.Images*j.rowsInImage())
	}
}

// image, result and filter check the length of an operand, which kernels do not.

func image[T any](s *Shape, x []T) []byte  { return bytesOf(x[:s.Images*s.InSize()]) }
func result[T any](s *Shape, y []T) []byte { return bytesOf(y[:s.Images*s.OutSize()]) }

func filter[T any](s *Shape, w []T) []byte {
	return bytesOf(w[:s.Depth.Window*s.Height.Window*s.Width.Window*s.Channels])
}

func bytesOf[T any](s []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(s))), len(s)*dense.SizeOf[T]())
}
