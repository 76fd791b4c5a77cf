package plan

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// Foreign is the content of a resource or variant that another runtime made and keeps. An op that is given one runs
// through it, instead of its native kernel.
type Foreign interface{ Kernel(c *op.Call) error }

// MayTakeForeign reports whether an input of the op could be a Foreign.
func MayTakeForeign(n *op.Node) bool {
	return slices.Contains(n.InTypes, dense.Resource) || slices.Contains(n.InTypes, dense.Variant)
}

// ForeignIn returns the first Foreign among the inputs of an op, or nil.
func ForeignIn(inputs []dense.Tensor) Foreign {
	for _, t := range inputs {
		if (t.DType() == dense.Resource || t.DType() == dense.Variant) && t.Len() == 1 {
			if f, ok := dense.Data[any](t)[0].(Foreign); ok {
				return f
			}
		}
	}
	return nil
}

// unlessForeign returns a kernel that looks at its inputs first, and runs native if none is a Foreign.
func unlessForeign(native op.Kernel) op.Kernel {
	return func(c *op.Call) error {
		if f := ForeignIn(c.In); f != nil {
			return f.Kernel(c)
		}
		return native(c)
	}
}
