package runnel

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/attrconv"
)

// Shape lists the sizes of a tensor's axes. A scalar has the empty Shape{}.
//
// Under a trace and in a declaration, a size may be [Open], and the nil Shape leaves even the rank open.
type Shape []int

// Open stands for a size or a rank that is not known.
const Open = -1

// Rank returns the number of axes, or [Open] for the nil Shape.
func (s Shape) Rank() int { return s.internal().Rank() }

// Dim returns the size of an axis; a negative axis counts from the end. It returns [Open] if there is no such axis.
func (s Shape) Dim(axis int) int {
	if axis < 0 {
		axis += len(s)
	}
	if axis < 0 || axis >= len(s) {
		return Open
	}
	return s[axis]
}

// Size returns the number of elements, or [Open] if any part of the shape is.
func (s Shape) Size() int {
	if s == nil {
		return Open
	}
	return dense.Count(s)
}

// String prints the shape as [2,?,3], and the nil Shape as [...].
func (s Shape) String() string { return s.internal().String() }

func (s Shape) internal() op.Shape { return attrconv.InternalShape(s) }

func shapeOf(s op.Shape) Shape { return attrconv.PublicShape[Shape](s) }
