package pool

import "unsafe"

// The generator in tools/asmgen/pool reads this file. Every distance is in bytes.

// runArgs asks a kernel for count > 0 output pixels, whose windows have the same shape.
type runArgs struct {
	x, dx unsafe.Pointer // the first tap of the first window, in the image and in its gradient
	y, dy unsafe.Pointer // the first output pixel, and its gradient
	w     unsafe.Pointer // the filter of a dilation
	which unsafe.Pointer // laid out as y is, but of int32: the numbers of the greatest taps

	taps     *tap
	tapCount int // only the kernels that do not search for a tap take 0
	divisor  int // of a mean

	count, xStep, yStep int
	channels            int // positive
	ahead               int // of a window that is worth fetching early; it need not exist, and 0 asks for none
}

// maxSlide is the height of the highest window that has sliding kernels. Their outputs lie below each other, and their
// taps are those of one row of a window.
const maxSlide = 5

// A tap is one pixel of a window, by its distance from x and from w.
type tap struct{ x, w int }

// nearness is how far from its window's result a value may be, and still get the gradient in routeNear.
const nearness = 1e-5
