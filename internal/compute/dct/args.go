package dct

import "unsafe"

// The generator in tools/asmgen/dct reads this file. Distances are in bytes. A kernel takes a count of at least 1
// steps, each of as many samples as its set has lanes, or of an eighth as many blocks.

const (
	extraBits    = 2  // that are kept between the two passes of a transform
	accurateBits = 13 // of the fractions in the accurate transforms

	// The factors of the fast transform, with 8 fractional bits.
	fastRoot2, fastShared, fastOuter, fastInner = 362, 473, 277, 669

	// What Cb and Cr add to each colour, with 16 fractional bits.
	redFromCr, greenFromCb, greenFromCr, blueFromCb = 91881, -22554, -46802, 116130
)

// blockArgs asks for a transform between blocks and a row of squares of 8 by 8 samples.
type blockArgs struct {
	blocks, samples unsafe.Pointer
	stride          int
	count           int // The accurate inverse stops at coefficients that may overflow, and leaves here the steps undone.

	// quant holds 64 factors: int16 for an inverse, and float32 for the forward transform.
	quant unsafe.Pointer

	// An accurate transform multiplies twice by a matrix of int16, which it is given negated so that 1<<15 fits. After
	// each product it adds a bias and shifts right.
	matrix        unsafe.Pointer
	biases, drops [2]int32
}

// rowArgs asks for a row of samples or pixels to be made from others.
type rowArgs struct {
	dst, a, b, c unsafe.Pointer
	count        int
	numbers      [4]int16 // biases or weights
	bias         int32
}
