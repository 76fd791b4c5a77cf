package fft

import "unsafe"

// The generator in tools/asmgen/fft reads this file. Every distance is in bytes, and every count is at least 1.
//
// A panel holds one line of complex numbers in each lane. An element of it is a vector of real parts and then one of
// imaginary parts. Tables hold pairs of a real and an imaginary part, which serve all lanes.

// largestRadix bounds the prime factors that have butterflies, and unrolled those that have a kernel of their own.
const largestRadix, unrolled = 127, 8

// passArgs asks for the butterflies of one radix over a panel, which is a run of groups.
type passArgs struct {
	x      unsafe.Pointer
	groups int

	// roots holds exp(2πijk/radix) for each k and then each j, from 1 to half, which is radix/2.
	roots       unsafe.Pointer
	radix, half int
	span        int // radix-1 steps

	// In an inner pass, a group is radix parts of step bytes. A butterfly replaces one element of each part, and all
	// but the first of a group multiply all but their first output by the next twiddles. A group has at least two.
	step     int
	twiddles unsafe.Pointer

	// In the last pass, a group is the inputs of one butterfly, and lies at x plus its entry in places. Its outputs are
	// multiplied by scale, and go step bytes apart from y on, which then moves by yStep.
	y, places, scale unsafe.Pointer
	yStep            int
}

// twistArgs asks to replace count elements a, from low up, and b, from high down. With s and d the sum and difference
// of a and conj(b), and u the next factor, a becomes s+u*d and b becomes conj(s-u*d).
type twistArgs struct {
	low, high, factors unsafe.Pointer
	count              int
}

// moveArgs asks for count moves, each of which starts a step after the one before.
type moveArgs struct {
	dst, x         unsafe.Pointer
	dstStep, xStep int
	count          int
	dstRow, xRow   int // between the rows of a square that is transposed
}

// productArgs asks for count products of as many neighbouring complex numbers as there are lanes.
type productArgs struct {
	dst, x, y unsafe.Pointer
	count     int
}
