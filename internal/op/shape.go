package op

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Unknown is the size of a dimension that is not known until run time.
const Unknown = -1

// Shape is what is known of a tensor's shape. The zero Shape knows nothing, not even the rank.
type Shape struct {
	Ranked bool
	Dims   []int // immutable; may hold Unknown
}

// Dims returns the shape with the given dimensions, which it keeps.
func Dims(dims ...int) Shape { return Shape{Ranked: true, Dims: dims} }

// UnknownDims returns rank unknown dimensions.
func UnknownDims(rank int) []int { return slices.Repeat([]int{Unknown}, rank) }

// Rank returns the number of dimensions, or Unknown.
func (s Shape) Rank() int {
	if !s.Ranked {
		return Unknown
	}
	return len(s.Dims)
}

// Known reports whether every dimension is known.
func (s Shape) Known() bool { return s.Ranked && !slices.Contains(s.Dims, Unknown) }

// Equal reports whether s and t say exactly the same.
func (s Shape) Equal(t Shape) bool { return s.Ranked == t.Ranked && slices.Equal(s.Dims, t.Dims) }

// Compatible reports whether some tensor could have both shapes.
func (s Shape) Compatible(t Shape) bool {
	return !s.Ranked || !t.Ranked || slices.EqualFunc(s.Dims, t.Dims, CompatibleDims)
}

// CompatibleDims reports whether two sizes could be the same.
func CompatibleDims(a, b int) bool { return a == b || a == Unknown || b == Unknown }

// Merge returns all that two compatible shapes say together. If their ranks differ, it returns s.
func (s Shape) Merge(t Shape) Shape {
	if s.Ranked && len(s.Dims) != len(t.Dims) {
		return s
	}
	if !s.Ranked || t.Known() {
		return t
	}
	if !t.Ranked || s.Known() {
		return s
	}
	dims := slices.Clone(s.Dims)
	for i, d := range t.Dims {
		dims[i] = max(dims[i], d)
	}
	return Dims(dims...)
}

// Relax returns the most that can be said of a tensor that has either shape.
func (s Shape) Relax(t Shape) Shape {
	if !s.Ranked || s.Rank() != t.Rank() {
		return Shape{}
	}
	dims := slices.Clone(s.Dims)
	for i, d := range t.Dims {
		if dims[i] != d {
			dims[i] = Unknown
		}
	}
	return Dims(dims...)
}

func (s Shape) String() string {
	if !s.Ranked {
		return "[...]"
	}
	return dense.FormatShape(s.Dims)
}

// Broadcast appends to dst the shape that a and b broadcast to. They may hold Unknown.
func Broadcast(dst, a, b []int) ([]int, error) {
	rank := max(len(a), len(b))
	for i := rank; i > 0; i-- {
		x, y := 1, 1
		if i <= len(a) {
			x = a[len(a)-i]
		}
		if i <= len(b) {
			y = b[len(b)-i]
		}
		switch {
		case x == y || y == 1 || (y == Unknown && x != 1):
			dst = append(dst, x)
		case x == 1 || x == Unknown:
			dst = append(dst, y)
		default:
			return nil, status.Invalidf("shapes %s and %s do not broadcast", dense.FormatShape(a), dense.FormatShape(b))
		}
	}
	return dst, nil
}

// Axis returns axis as an index into rank dimensions, where a negative one counts from the end.
func Axis(axis, rank int) (int, error) {
	if axis < -rank || axis >= rank {
		return 0, status.Invalidf("axis %d is out of the range [%d, %d)", axis, -rank, rank)
	}
	if axis < 0 {
		axis += rank
	}
	return axis, nil
}
