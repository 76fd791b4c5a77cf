package dct

import "github.com/runnel-ml/runnel/internal/base/scratch"

// Enlarge sets two samples of dst for each of near. Along each axis, a sample takes three parts of the nearest one and
// one of the next, which across rows is in far. The biases round the even and the odd samples, in sixteenths.
func Enlarge(dst, near, far []byte, evenBias, oddBias int) {
	last := len(near) - 1
	sum := func(x int) int { return 3*int(near[x]) + int(far[x]) }
	one := func(x int) {
		dst[2*x] = byte((3*sum(x) + sum(max(x-1, 0)) + evenBias) >> 4)
		dst[2*x+1] = byte((3*sum(x) + sum(min(x+1, last)) + oddBias) >> 4)
	}
	one(0)
	one(last)
	if cover(last-1, kernels.lanes, func(at, count int) {
		n := count * kernels.lanes
		kernels.enlarge(scratch.OnStack(&rowArgs{
			dst: first(dst[2*at+2:], 2*n), a: first(near[at:], n+2), b: first(far[at:], n+2), count: count,
			numbers: [4]int16{int16(evenBias), int16(oddBias)},
		}))
	}) {
		return
	}
	for x := 1; x < last; x++ {
		one(x)
	}
}

// Double repeats each sample of x in dst.
func Double(dst, x []byte) {
	if cover(len(x), kernels.lanes, func(at, count int) {
		n := count * kernels.lanes
		kernels.double(scratch.OnStack(&rowArgs{dst: first(dst[2*at:], 2*n), a: first(x[at:], n), count: count}))
	}) {
		return
	}
	for i, v := range x {
		dst[2*i], dst[2*i+1] = v, v
	}
}

// Halve sets dst, whose length is even, to the means of squares of four samples. Halves round down and up by turns.
func Halve(dst, upper, lower []byte) {
	if cover(len(dst), kernels.lanes, func(at, count int) {
		n := count * kernels.lanes
		kernels.halve(scratch.OnStack(&rowArgs{
			dst: first(dst[at:], n), a: first(upper[2*at:], 2*n), b: first(lower[2*at:], 2*n), count: count,
		}))
	}) {
		return
	}
	for x := range dst {
		dst[x] = byte((int(upper[2*x]) + int(upper[2*x+1]) + int(lower[2*x]) + int(lower[2*x+1]) + 1 + x%2) >> 2)
	}
}

const half = 1 << 15

// ToRGB sets a pixel of dst for each sample of luma.
func ToRGB(dst, luma, cb, cr []byte) {
	if cover(len(luma), kernels.lanes, func(at, count int) {
		n := count * kernels.lanes
		kernels.toRGB(scratch.OnStack(&rowArgs{
			dst: first(dst[3*at:], 3*n), a: first(luma[at:], n), b: first(cb[at:], n), c: first(cr[at:], n), count: count,
		}))
	}) {
		return
	}
	for x, y := range luma {
		blue, red, pixel := int32(cb[x])-128, int32(cr[x])-128, dst[3*x:3*x+3]
		pixel[0] = level(int32(y) + (redFromCr*red+half)>>16)
		pixel[1] = level(int32(y) + (greenFromCb*blue+greenFromCr*red+half)>>16)
		pixel[2] = level(int32(y) + (blueFromCb*blue+half)>>16)
	}
}

// colourWeights give Y, Cb and Cr from red, green, blue and 1, with 16 fractional bits.
var colourWeights = [3][4]int32{
	{19595, 38470, 7471, half},
	{-11059, -21709, 32768, 128<<16 + half - 1},
	{32768, -27439, -5329, 128<<16 + half - 1},
}

// FromRGB sets dst to component 0, 1 or 2 of pixels: Y, Cb or Cr.
func FromRGB(dst, pixels []byte, component int) {
	w := colourWeights[component]
	if cover(len(dst), kernels.lanes, func(at, count int) {
		n := count * kernels.lanes
		kernels.weigh(scratch.OnStack(&rowArgs{
			dst: first(dst[at:], n), a: first(pixels[3*at:], 3*n), count: count, bias: w[3],
			numbers: [4]int16{int16(-w[0]), int16(-w[1] / 2), int16(-w[2]), int16(w[1]/2 - w[1])}, // negated, green in two
		}))
	}) {
		return
	}
	for x := range dst {
		dst[x] = byte((w[0]*int32(pixels[3*x]) + w[1]*int32(pixels[3*x+1]) + w[2]*int32(pixels[3*x+2]) + w[3]) >> 16)
	}
}
