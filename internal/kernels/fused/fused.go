// Package fused defines the ops that the optimizer emits in place of several standard ones. Their names start with "_".
// They compute in float32, and have no gradients, since those are taken first.
package fused

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// float32s returns an argument of that dtype for each name.
func float32s(names ...string) []op.Arg {
	return xslices.Map(names, func(name string) op.Arg { return op.Arg{Name: name, Type: dense.Float32} })
}

// list returns an argument of as many float32 tensors as an attribute says.
func list(name, length string) op.Arg {
	return op.Arg{Name: name, Type: dense.Float32, NumberAttr: length}
}

func data(t dense.Tensor) []float32 { return dense.Data[float32](t) }

// structAttr declares an attribute of the type T, which is a struct or a slice of them.
func structAttr[T any](name string) op.AttrDef {
	return op.AttrDef{Name: name, Kind: "struct", Default: *new(T)}
}

// isPermutation reports whether the numbers are 0, 1, 2 and 3 in some order.
func isPermutation(numbers []int) bool {
	return slices.Equal(slices.Sorted(slices.Values(numbers)), []int{0, 1, 2, 3})
}
