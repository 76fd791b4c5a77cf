package conv

import "unsafe"

// The generator in tools/asmgen/conv reads this file. Every distance is in bytes, and every kernel covers a multiple
// of its set's lanes of channels.

// spanPixels is the number of neighbouring output pixels that a depthwise kernel keeps in registers.
const spanPixels = 8

// spanArgs asks a depthwise kernel for count spans of output pixels. For each channel, pixel p of a span is the sum
// over r < rows and t < taps of input column p*stride+t of row r, times weight t of row r.
type spanArgs struct {
	x                      unsafe.Pointer
	xStart                 int // of the first span's column 0 from x; negative in the padding
	xRowStep, xStep, xNext int // between rows, columns and spans
	columns                int // has bit i set if column i exists; the others are not read

	w               unsafe.Pointer
	wRowStep, wStep int

	y, residual  unsafe.Pointer // laid out alike; residual may be nil
	yStep, yNext int            // between pixels and spans
	pixels       int            // that are stored of each span

	bias         unsafe.Pointer // may be nil
	channelBytes int
	rows, count  int // rows may be 0
	taps, stride int // which assembly kernels have built in
	clamp        int // if not 0, limit a float32 result to [lo, hi]
	lo, hi       float32
}

// The points at which the Winograd transforms of 6x6 patches interpolate, besides 0 and infinity, with both signs.
// They round several times less than the usual 1 and 2.
const (
	nearPoint = 0.625
	farPoint  = 1.5
)

// patchArgs asks for a Winograd transform between a square of pixels and its planes, which are in row-major order.
type patchArgs struct {
	image               unsafe.Pointer
	start               int // of the square's first pixel from image; negative in the padding
	rowStep, columnStep int
	present             [6]int // for each column, has bit i set if row i exists; the others count as zeros, or are not stored

	planes       unsafe.Pointer
	planeStep    int
	channelBytes int

	// The kernel that weighs a patch of input pixels touches no planes. It sets peak to the largest |x|*upper in the
	// patch, and windows, in column-major order, to the sum of |x|*lower in the window of each output pixel.
	upper, lower unsafe.Pointer // one number for each channel
	peak         float32        // may miss a NaN
	windows      [16]float32
	_            [12]float32 // which a vector that is stored to the last windows overwrites

	// Only the transform to output pixels uses the rest.
	bias     unsafe.Pointer // not nil
	residual unsafe.Pointer // laid out as image is; may be nil
	clamp    int
	lo, hi   float32
}

// gatherArgs asks for y = clamp((x-mean)*scale+shift)*share+y on pixels > 0 pixels, with each step rounded. A kernel has
// built in which of the optional steps it takes.
type gatherArgs struct {
	x, y               unsafe.Pointer
	xStep, yStep       int
	pixels             int
	channelBytes       int
	mean, scale, shift unsafe.Pointer // one number for each channel
	lo, hi, share      float32
}

// The optional steps of a gather.
const (
	gatherMean = 1 << iota
	gatherScale
	gatherShift
	gatherAdd
	gatherForms // counts their combinations
)
