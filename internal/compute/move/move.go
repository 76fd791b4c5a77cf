// Package move rearranges the elements of tensors: strided copies, and gathers and scatters of rows. Copies and gathers
// go by the width of an element, so they serve every dtype. Nothing here allocates, and large jobs use the thread team.
//
// Callers check user input first: an index out of range is a bug, and panics.
package move

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
)

// mover holds the loops for elements of one width.
type mover interface {
	copyRows(j *copyJob, lo, hi int)
	gatherRows(j *gatherJob, lo, hi int)
}

type elements[T any] struct{}

func moverOf(dtype dense.DType) mover {
	switch {
	case dtype.Size() == 4:
		return elements[uint32]{}
	case dtype.Size() == 8:
		return elements[uint64]{}
	case dtype.Size() == 2:
		return elements[uint16]{}
	case dtype.Size() == 1:
		return elements[uint8]{}
	case dtype == dense.String:
		return elements[string]{}
	case dtype.IsBoxed():
		return elements[any]{}
	}
	return elements[[2]uint64]{}
}
