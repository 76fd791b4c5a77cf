// Package variables finds, checks and locks the variables that a kernel's inputs are handles of.
package variables

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// Of returns the variable in an input, which must have the dtype unless that is Invalid.
func Of(c *op.Call, input int, dtype dense.DType) *op.Variable {
	v := op.Must(op.VariableOf(c.In[input]))
	if dtype != dense.Invalid && dtype != v.DType {
		op.Failf("the op is for dtype %s, but got %s", dtype, v)
	}
	return v
}

// CheckSameShape fails unless other has the shape of the value of v.
func CheckSameShape(v *op.Variable, value dense.Tensor, what string, other dense.Tensor) error {
	if !slices.Equal(value.Shape(), other.Shape()) {
		return status.Invalidf("variable %q is %s, but %s is %s", v.Name, value.Type(), what, other.Type())
	}
	return nil
}

// UpdateAll calls change with every variable locked and its value in values. It locks in the order of addresses, so
// that ops which name the same variables in different orders, or one variable twice, cannot deadlock.
func UpdateAll(c *op.Call, variables []*op.Variable, rows dense.Tensor, values []dense.Tensor,
	change func() error,
) error {
	var next *op.Variable
	for i, v := range variables {
		if !values[i].Valid() && (next == nil || cmp.Less(uintptr(unsafe.Pointer(v)), uintptr(unsafe.Pointer(next)))) {
			next = v
		}
	}
	if next == nil {
		return change()
	}
	return c.UpdateRows(next, rows, func(value dense.Tensor) error {
		for i, v := range variables {
			if v == next {
				values[i] = value
			}
		}
		return UpdateAll(c, variables, rows, values, change)
	})
}
