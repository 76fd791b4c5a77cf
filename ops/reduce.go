package ops

import (
	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/ops/raw"
)

// ReduceOption configures a reduction. With none, it reduces every axis to a scalar.
type ReduceOption func(*reduction)

type reduction struct {
	axes *runnel.Tensor
	keep bool
}

// Along reduces only the given axes.
func Along(axes ...int) ReduceOption { return func(r *reduction) { r.axes = ints(axes...) } }

// KeepDims leaves each reduced axis in the shape, with size 1.
func KeepDims() ReduceOption { return func(r *reduction) { r.keep = true } }

type reducer struct{ dropping, keeping eager.Op }

func newReducer(name string) *reducer {
	return &reducer{eager.Op{Name: name}, eager.Op{Name: name, Attrs: op.Attrs{"keep_dims": true}}}
}

var (
	opSum, opMean, opProd = newReducer("Sum"), newReducer("Mean"), newReducer("Prod")
	opMax, opMin          = newReducer("Max"), newReducer("Min")
	opAll, opAny          = newReducer("All"), newReducer("Any")

	opArgMax = eager.Op{Name: "ArgMax"}
	opArgMin = eager.Op{Name: "ArgMin"}
	opCumsum = eager.Op{Name: "Cumsum"}
	opAddN   = eager.Op{Name: "AddN"}
)

func reduce[A Operand](s *runnel.Scope, o *reducer, x A, options []ReduceOption) *runnel.Tensor {
	if len(options) == 0 {
		return unary(s, &o.dropping, x, allAxes(s, x))
	}
	var r reduction
	if err := status.Apply(&r, options); err != nil {
		return runnel.Poison(err)
	}
	if r.axes == nil {
		r.axes = allAxes(s, x)
	}
	if r.keep {
		return unary(s, &o.keeping, x, r.axes)
	}
	return unary(s, &o.dropping, x, r.axes)
}

func allAxes[A Operand](s *runnel.Scope, x A) *runnel.Tensor {
	rank := rankOf(x)
	if rank == op.Unknown {
		return raw.Range(s, integer(0), raw.Rank(s, tensorOf(s, x)), integer(1))
	}
	axes := make([]int, 0, 8)
	for i := range rank {
		axes = append(axes, i)
	}
	return ints(axes...)
}

// Sum adds up the elements of x.
func Sum[A Operand](s *runnel.Scope, x A, options ...ReduceOption) *runnel.Tensor {
	return reduce(s, opSum, x, options)
}

// Mean averages the elements of x.
func Mean[A Operand](s *runnel.Scope, x A, options ...ReduceOption) *runnel.Tensor {
	return reduce(s, opMean, x, options)
}

// Prod multiplies the elements of x.
func Prod[A Operand](s *runnel.Scope, x A, options ...ReduceOption) *runnel.Tensor {
	return reduce(s, opProd, x, options)
}

// Max returns the largest element of x.
func Max[A Operand](s *runnel.Scope, x A, options ...ReduceOption) *runnel.Tensor {
	return reduce(s, opMax, x, options)
}

// Min returns the smallest element of x.
func Min[A Operand](s *runnel.Scope, x A, options ...ReduceOption) *runnel.Tensor {
	return reduce(s, opMin, x, options)
}

// All returns whether every element of x is true.
func All[A Operand](s *runnel.Scope, x A, options ...ReduceOption) *runnel.Tensor {
	return reduce(s, opAll, x, options)
}

// Any returns whether some element of x is true.
func Any[A Operand](s *runnel.Scope, x A, options ...ReduceOption) *runnel.Tensor {
	return reduce(s, opAny, x, options)
}

// ArgMax returns the int64 index of the first largest element along an axis.
func ArgMax[A Operand](s *runnel.Scope, x A, axis int) *runnel.Tensor {
	return unary(s, &opArgMax, x, integer(axis))
}

// ArgMin returns the int64 index of the first smallest element along an axis.
func ArgMin[A Operand](s *runnel.Scope, x A, axis int) *runnel.Tensor {
	return unary(s, &opArgMin, x, integer(axis))
}

// Cumsum returns the running sum along an axis.
func Cumsum[A Operand](s *runnel.Scope, x A, axis int) *runnel.Tensor {
	return unary(s, &opCumsum, x, integer(axis))
}

// TopK returns the k largest elements along the last axis, largest first, and their int32 indices.
func TopK[A Operand](s *runnel.Scope, x A, k int) (values, indices *runnel.Tensor) {
	return raw.TopKV2(s, tensorOf(s, x), integer(k))
}

// AddN returns the sum of tensors of one shape.
func AddN(s *runnel.Scope, list ...*runnel.Tensor) *runnel.Tensor { return issue(s, &opAddN, list...) }
