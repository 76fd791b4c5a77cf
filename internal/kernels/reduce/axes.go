package reduce

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// axisSet is a set of axes below dense.MaxRank.
type axisSet [4]uint64

var everyAxis = axisSet{1<<64 - 1, 1<<64 - 1, 1<<64 - 1, 1<<64 - 1}

func (s *axisSet) has(axis int) bool { return s[axis>>6]>>(axis&63)&1 != 0 }
func (s *axisSet) toggle(axis int)   { s[axis>>6] ^= 1 << (axis & 63) }

// parseAxes returns the axes that the elements of t name in a tensor of the given rank.
func parseAxes(t dense.Tensor, rank int) (axes axisSet, err error) {
	if rank > dense.MaxRank {
		return axes, status.Invalidf("rank %d is above the limit of %d", rank, dense.MaxRank)
	}
	for i := range t.Len() {
		axis, err := op.Axis(t.Int(i), rank)
		if err != nil {
			return axes, err
		}
		if axes.has(axis) {
			return axes, status.Invalidf("the axes %v name axis %d twice", t.Ints(), axis)
		}
		axes.toggle(axis)
	}
	return axes, nil
}

// appendReduced appends shape without the axes, or with them as 1.
func (s *axisSet) appendReduced(dst, shape []int, keep bool) []int {
	for axis, d := range shape {
		if !s.has(axis) {
			dst = append(dst, d)
		} else if keep {
			dst = append(dst, 1)
		}
	}
	return dst
}

func reductionShape(s *op.Infer) error {
	shape, keep := s.Dims(0), s.Bool("keep_dims")
	if s.HasValue(1) {
		axes, err := parseAxes(s.Value(1), len(shape))
		s.Set(0, axes.appendReduced(nil, shape, keep)...)
		return err
	}
	if keep {
		s.Set(0, op.UnknownDims(len(shape))...)
	} else if n := dense.Count(s.Dims(1)); n >= 0 && n <= len(shape) {
		s.Set(0, op.UnknownDims(len(shape)-n)...)
	}
	return nil
}

// split returns the number of elements before, along and after an axis.
func split(shape []int, axis int) (outer, n, inner int) {
	return dense.Count(shape[:axis]), shape[axis], dense.Count(shape[axis+1:])
}
