package norm

import "unsafe"

// The generator in tools/asmgen/norm reads this file.

// rowArgs asks a kernel for rows > 0 consecutive rows of width > 0 float32s. The twins in portable.go say what each
// kernel does, and so which operands it takes.
type rowArgs struct {
	dst, x, dy, gate unsafe.Pointer // have all the rows; dst may be one of the others

	// These have one row.
	center, scale, shift, gain unsafe.Pointer
	sums, products             unsafe.Pointer

	rows, width int
}
