package plan

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// Foreign is the content of a resource or variant that another runtime made and keeps. A native kernel refuses it as
// an object of the wrong kind, before doing anything, and the op then runs through this instead.
type Foreign interface{ Kernel(c *op.Call) error }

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

// retry runs a call that failed with err again, if it has a Foreign input.
func retry(c *op.Call, err error) error {
	if f := ForeignIn(c.In); f != nil {
		return c.Run(f.Kernel)
	}
	return err
}
