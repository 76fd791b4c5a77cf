package factor

import "unsafe"

// The generator in tools/asmgen/factor reads this file for the layout of the kernels' arguments.

// MaxOrder is the most rows that [Substitute] takes.
const MaxOrder = 12

// Strip is the length of the rows that [Rotate] takes.
const Strip = 32

// substituteArgs asks for forward substitution in 1 to MaxOrder rows of cols > 0 numbers. Steps are in bytes, and may
// be negative.
type substituteArgs struct {
	x, triangle      unsafe.Pointer
	rows, cols       int
	xStep            int
	rowStep, colStep int // of the triangle
	divide           int // 0 takes its diagonal for ones

	// The assembly for complex numbers counts their parts in cols, and multiplies by these instead of dividing.
	reciprocals unsafe.Pointer
}

// rotateArgs asks for count > 0 rotations. See [Rotate].
type rotateArgs struct {
	rows, turns unsafe.Pointer
	count       int
}

// A Turn is a rotation of two complex numbers.
type Turn struct {
	C float64
	S complex128
}

// turnArgs asks for a rotation of n > 0 pairs of complex numbers, where n is a multiple of turnUnit. See [Turn].
type turnArgs struct {
	x, y unsafe.Pointer
	n    int
	turn Turn
}

const turnUnit = 4

// sweepArgs asks for count > 0 turns along each of SweepRows rows. See [Sweep].
type sweepArgs struct {
	rows  [SweepRows]unsafe.Pointer
	turns unsafe.Pointer
	count int
}

// SweepRows is how many rows [Sweep] takes.
const SweepRows = 8

// Lanes is how many matrices share a [Cell].
const Lanes = 16

// cellArgs is the operands of a kernel for cells: x and y are runs of n > 0 of them, and a and b are single ones.
type cellArgs struct {
	x, y, a, b unsafe.Pointer
	n          int
}

// pivotArgs asks for a [Pivot] among count > 1 rows of width cells, which lie step bytes apart.
type pivotArgs struct {
	rows, column, chosen unsafe.Pointer
	count, width, step   int
}
