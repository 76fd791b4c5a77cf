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

	y, residual unsafe.Pointer // laid out alike; residual may be nil
	yStep       int
	pixels      int // that are stored of each span

	bias         unsafe.Pointer // may be nil
	channelBytes int
	rows, count  int // rows may be 0
	taps, stride int // which assembly kernels have built in
	clamp        int // if not 0, limit the result to [lo, hi]
	lo, hi       float32
}

// The points at which the Winograd transforms of 4x4 tiles interpolate, besides 0 and infinity, with both signs.
// They round several times less than the usual 1 and 2.
const (
	nearPoint = 0.625
	farPoint  = 1.5
)

// patchArgs asks for a Winograd transform between a square of pixels and its planes. Both are in row-major order.
type patchArgs struct {
	pixels       [36]unsafe.Pointer
	planes       unsafe.Pointer
	planeStep    int
	channelBytes int

	// The kernel that weighs a patch of input pixels touches no planes. It sets peak to the largest |x|*upper in the
	// patch, and windows, in row-major order, to the sum of |x|*lower in each square of 3x3 pixels.
	upper, lower unsafe.Pointer // one number for each channel
	peak         float32        // may miss a NaN
	windows      [16]float32

	// Only the transform to output pixels uses the rest.
	bias      unsafe.Pointer // not nil
	add       int            // if not 0, add residuals
	residuals [16]unsafe.Pointer
	clamp     int
	lo, hi    float32
}
