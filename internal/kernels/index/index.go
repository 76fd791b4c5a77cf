// Package index defines the ops that read or write elements at positions given by a tensor: gathers, scatters,
// stitches and one-hot encodings. It exports what the same ops on variables need.
package index

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

// Int64s returns the elements of an integer tensor, which last until the kernel returns and must not be changed.
func Int64s(c *op.Call, t dense.Tensor) []int64 { return dense.Data[int64](c.Convert(t, dense.Int64)) }

// Rows is Int64s for indices that must lie in [0, limit).
func Rows(c *op.Call, indices dense.Tensor, limit int) ([]int64, error) {
	rows := Int64s(c, indices)
	if i := Outside(rows, limit); i >= 0 {
		return nil, status.Invalidf("index %d, at %s, is not in [0, %d)", rows[i], position(i, indices.Shape()), limit)
	}
	return rows, nil
}

// Outside returns the position of the first index that is not in [0, limit), or -1 if there is none.
func Outside(indices []int64, limit int) int {
	if len(indices) > 32 && fold.All(fold.Max, dense.Data[uint64](move.FlatOf(indices))) < uint64(limit) {
		return -1
	}
	for i, index := range indices {
		if uint64(index) >= uint64(limit) {
			return i
		}
	}
	return -1
}

// position spells a flat index as coordinates.
func position(flat int, shape []int) string {
	at := make([]int, len(shape))
	for i := len(shape) - 1; i >= 0; i-- {
		at[i], flat = flat%shape[i], flat/shape[i]
	}
	return dense.FormatShape(at)
}

// Trailing returns the dimensions of input data that follow those of input indices, and fails unless they begin so.
func Trailing(s *op.Infer, data, indices int) []int {
	dims, leading := s.Dims(data), s.Dims(indices)
	if len(dims) < len(leading) || !slices.EqualFunc(dims[:len(leading)], leading, op.CompatibleDims) {
		op.Failf("the shape %s of %s must begin with the shape %s of %s",
			s.Input(data), s.InputName(data), s.Input(indices), s.InputName(indices))
	}
	return dims[len(leading):]
}

// wide returns indices as int32 or int64, which every op takes.
func wide(g *op.Backward, indices op.Value) op.Value {
	if indices.DType() == dense.Int64 {
		return indices
	}
	return g.Cast(indices, dense.Int32)
}
