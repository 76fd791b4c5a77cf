package conv

import "unsafe"

// The generator in tools/asmgen/convgrad reads this file. Every distance is in bytes.

// maxTaps is the most neighbouring taps that a kernel takes.
const maxTaps = 3

// tapArgs asks for rows > 0 runs of pixels > 0 pixels of dy, and for some taps of the window of each. x is the first tap
// of the first window, in the image or in its gradient, and w the first tap in the filter or in its gradient.
type tapArgs struct {
	x, dy, w               unsafe.Pointer
	xStep, dyStep          int // between pixels; the taps of w are dyStep apart too
	tapStep                int // in x
	xRowStep, dyRowStep    int
	rows, pixels, channels int
	tapRowStep, wRowStep   int // between the rows of a square of taps, in x and in w
}

// maxVectors is the width of the widest sparse kernel.
const maxVectors = 8

// sparseArgs asks for rowCount > 0 sums of some vectors each. A row adds to the vectors at its offset from dst the sum of
// its terms, which follow those of the row before.
type sparseArgs struct {
	dst, src unsafe.Pointer
	rows     *sparseRow
	terms    *sparseTerm
	rowCount int
}

type sparseRow struct{ offset, terms int } // terms > 0

// A sparseTerm is value times the vectors at an offset from src.
type sparseTerm struct {
	offset int
	value  float32
	_      float32
}
