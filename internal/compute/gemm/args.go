package gemm

import "unsafe"

// The generator in tools/asmgen/gemm reads this file for the layout of the kernels' arguments.

// tileArgs asks a kernel for count tiles of C, all of the kernel's own shape. Every distance is in bytes.
//
// Row i of a tile's A is the concatenation of runCount runs, each of runLength numbers that lie aStep apart, where run
// r begins at a + rows[i] + runs[r]. That describes a matrix, its transpose, and the windows of a convolution. Row k
// of its B begins at b + k*bStep, and goes on at every panelStep if the tile is wider than a panel.
type tileArgs struct {
	a, rows, b, c, bias                     unsafe.Pointer // of the first tile; bias may be nil
	aNext, rowsNext, bNext, cNext, biasNext int            // from one tile to the next
	count                                   int

	runs                *int
	runCount, runLength int
	aStep, bStep, cStep int
	panelStep           int
	biasStep            int // between the rows of bias, from which the sums begin; 0 gives every row the same

	height, width int // the tile's shape, which assembly kernels have built in
	tail          int // lanes of the last vector, for a kernel that masks it

	// If scale is not nil, each column's sums are multiplied by its scale, and then its shift, if any, is added. Both
	// move from tile to tile as bias does.
	scale, shift unsafe.Pointer

	residual unsafe.Pointer // if not nil, it is laid out as C is, and added
	subtract int            // if not 0, the sums are subtracted from the residual instead
	clamp    int            // if not 0, limit the result to [lo, hi]
	lo, hi   float32

	order unsafe.Pointer // for a narrow kernel, quadOrder

	// The kernel asks the second-level cache for the memory at ahead, which it advances by aheadStep for every four
	// rows of B. It need not be a valid address.
	ahead     uintptr
	aheadStep int
}

// packArgs asks for a copy of rows > 0 rows, srcStep bytes apart, to panels > 0 panels, panelStep bytes apart.
type packArgs struct {
	dst, src           unsafe.Pointer
	rows, panels       int
	srcStep, panelStep int
}

// quadArgs asks for count > 0 times four rows of cols numbers, srcStep bytes apart, as the B of a narrow kernel: a quad
// for each column, in whole vectors. order is quadOrder.
type quadArgs struct {
	dst, src, order      unsafe.Pointer
	srcStep, count, cols int
}

// pairArgs asks for n > 0 pairs, each of a number from first and one from second.
type pairArgs struct {
	dst, first, second unsafe.Pointer
	n                  int
}

// dotArgs asks for the products of several rows with x, each of n > 0 numbers.
type dotArgs struct {
	rows [dotRows]unsafe.Pointer
	x    unsafe.Pointer
	n    int
	sums [2 * dotRows]uint64 // room for dotRows sums of any type
}

const dotRows = 8
