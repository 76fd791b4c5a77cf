package raster

import "unsafe"

// The generator in tools/asmgen/raster reads this file. Distances are in elements, and every count is at least 1.

// mixArgs asks for count runs of dst, of at least a vector each. A run is the sum of so many of the next taps as its
// entry in counts says.
type mixArgs struct {
	dst, x, taps, counts unsafe.Pointer
	length, count        int
}

// bilinearArgs asks for a pixel of dst for each of count spans.
type bilinearArgs struct {
	dst, top, bottom, spans unsafe.Pointer
	channels, count         int
	down                    float32
}

// colourArgs asks for count times as many pixels as there are lanes.
type colourArgs struct {
	dst, x, amount unsafe.Pointer
	count          int
}
