package dense

import (
	"slices"
	"unsafe"
)

// CellBytes is the most bytes of elements that a tensor in a Cell has. Up to there, copying them costs less than
// counting references to them.
const CellBytes = 1 << 10

// Cell is room for the small tensors and the shapes of one op. Its owner copies out what is to last, and then resets
// it. It holds no pointer, so the collector has no work with it. The nil Cell is always full.
type Cell struct {
	data  [4 * CellBytes / alignment][alignment / 8]uint64
	dims  [64]int
	lines uint // of data that are taken
	axes  int  // of dims
}

// Reset makes all of the room free.
func (c *Cell) Reset() { c.lines, c.axes = 0, 0 }

// Dims returns a copy of dims inside the cell, or false if there is no room.
func (c *Cell) Dims(dims []int) ([]int, bool) {
	if c == nil || len(dims) > min(maxCellRank, len(c.dims)-c.axes) {
		return nil, false
	}
	kept := c.dims[c.axes:][:len(dims):len(dims)]
	for i, d := range dims { //nolint:staticcheck // for a few words, a call of copy costs more
		kept[i] = d
	}
	c.axes += len(dims)
	return kept, true
}

// maxCellRank keeps the number of elements of a small shape from overflowing.
const maxCellRank = 5

// New returns an unfilled tensor inside the cell, with a copy of shape, or false if it does not fit.
func (c *Cell) New(dtype DType, shape []int) (Tensor, bool) {
	if c == nil || len(shape) > maxCellRank || c.axes > len(c.dims)-maxCellRank || dtype.IsBoxed() {
		return Tensor{}, false
	}
	n, kept := 1, c.dims[c.axes:][:len(shape)]
	for i, d := range shape {
		if uint(d) > CellBytes {
			return Tensor{}, false
		}
		kept[i] = d
		n *= d
	}
	size, first := uint(n*dtype.Size()), c.lines
	if size > CellBytes || first+size/alignment >= uint(len(c.data)) {
		return Tensor{}, false
	}
	c.lines, c.axes = first+size/alignment+1, c.axes+len(shape)
	return At(dtype, unsafe.Pointer(&c.data[first]), kept, n), true
}

// Detach returns t, whose elements are not in the cell, with a shape that is not either.
func (c *Cell) Detach(t Tensor) Tensor {
	if c == nil || uintptr(unsafe.Pointer(t.dims))-uintptr(unsafe.Pointer(&c.dims)) >= unsafe.Sizeof(c.dims) {
		return t
	}
	return t.view(t.DType(), slices.Clone(t.Shape()), t.Len())
}
