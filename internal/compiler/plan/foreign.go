package plan

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// Foreign is the content of a resource or variant that another runtime made and keeps. An op whose first resource or
// variant is one runs through it, instead of its native kernel. A later one may just be stored, as in a native list.
type Foreign interface{ Kernel(c *op.Call) error }

// MayTakeForeign reports whether the op could have to run through a Foreign. One that only passes it on never does.
func MayTakeForeign(n *op.Node) bool {
	passesOn := n.Op == "Identity" || n.Op == "IdentityN" || n.Calls()
	return !passesOn && slices.ContainsFunc(n.InTypes, dense.DType.IsOpaque)
}

// ForeignIn returns the Foreign that an op with these inputs runs through, or nil.
func ForeignIn(inputs []dense.Tensor) Foreign {
	for _, t := range inputs {
		if t.DType().IsOpaque() {
			f, _ := op.ObjectIn(t).(Foreign)
			return f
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
