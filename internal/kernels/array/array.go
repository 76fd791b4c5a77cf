// Package array defines the ops that make, reshape, slice, join, pad and reorder tensors without arithmetic.
//
// An op whose result is a run of its input returns a view. The ops that recurrent loops and shape computations use are
// self-checking: their kernel and their shape function share one function of plain dimensions, which appends to room
// on the caller's stack.
package array

import (
	"fmt"
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

// Room on the stack for the dimensions and axes of tensors of any usual rank.
type (
	dimsRoom [move.MaxAxes]int
	axesRoom [move.MaxAxes]move.Axis
)

// setView makes output i the elements of x in another shape.
func setView(c *op.Call, i int, x dense.Tensor, dims []int) {
	c.SetOutput(i, x.Reshape(c.KeepDims(i, dims)))
}

// setStrided makes output i, of shape dims, the elements of x that the axes visit from offset. It sets their Dst.
func setStrided(c *op.Call, i int, dims []int, x dense.Tensor, offset int, axes []move.Axis) {
	if !slices.Contains(dims, 0) && move.Contiguous(axes) {
		c.SetOutput(i, x.Slice(offset, c.KeepDims(i, dims)))
		return
	}
	move.PackDst(axes)
	move.Expand(c.Stop(), c.NewOutput(i, dims...), 0, x, offset, axes)
}

// oneInt returns the only element of an integer input.
func oneInt(c *op.Call, i int) int {
	if c.In[i].Len() != 1 {
		op.Failf("%s must be one number, but is %s", c.Node.InputName(i), c.In[i].Type())
	}
	return c.In[i].Int(0)
}

// atMostVector fails unless an input that spells a shape is a vector, or the scalar that old graphs use for one.
func atMostVector(name string, shape op.Shape) {
	if shape.Rank() > 1 {
		op.Failf("%s must be a vector, but has shape %s", name, shape)
	}
}

// perAxis is for an op with an input that has n entries, one for each axis of input 0. It returns the dimensions of
// that, and of an output of the same rank for the caller to fill in. Both are nil if the rank is unknown.
func perAxis(s *op.Infer, input string, n int) (from, to []int) {
	rank := s.Input(0).Rank()
	if !op.CompatibleDims(rank, n) || n > dense.MaxRank {
		op.Failf("%s must have an entry for each axis of %s, but has %d", input, s.Input(0), n)
	}
	if rank = max(rank, n); rank == op.Unknown {
		return nil, nil
	}
	to = op.UnknownDims(rank)
	s.Set(0, to...)
	return s.WithRank(0, rank), to
}

// times multiplies sizes that may be unknown, and fails if the product overflows.
func times(a, b int) int {
	switch {
	case a == 0 || b == 0:
		return 0
	case a < 0 || b < 0:
		return op.Unknown
	case a > math.MaxInt/b:
		op.Failf("a size of %d times %d is too large", a, b)
	}
	return a * b
}

// plus adds sizes that may be unknown, and fails if the sum overflows.
func plus(a, b int) int {
	switch {
	case a < 0 || b < 0:
		return op.Unknown
	case a > math.MaxInt-b:
		op.Failf("a size of %d plus %d is too large", a, b)
	}
	return a + b
}

// divide divides a size that may be unknown by a positive number, and fails if something is left over.
func divide(what string, size, by int) int {
	if size < 0 || by < 0 {
		return op.Unknown
	}
	if size%by != 0 {
		op.Failf("%s is %d, which is not a multiple of %d", what, size, by)
	}
	return size / by
}

// spell formats numbers for an error, and leaves them on the caller's stack.
func spell(values []int) string { return fmt.Sprint(append([]int(nil), values...)) }

// int32Of returns an integer input of the forward op as int32, the dtype of shapes in gradients.
func int32Of(g *op.Backward, i int) op.Value { return g.Cast(g.Input(i), dense.Int32) }
