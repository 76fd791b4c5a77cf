package ops

import (
	"slices"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/ops/raw"
)

var (
	opIdentity     = eager.Op{Name: "Identity"}
	opStopGradient = eager.Op{Name: "StopGradient"}
	opShape        = eager.Op{Name: "Shape"}
	opZerosLike    = eager.Op{Name: "ZerosLike"}
	opOnesLike     = eager.Op{Name: "OnesLike"}
	opFill         = eager.Op{Name: "Fill"}
	opRange        = eager.Op{Name: "Range"}
	opReshape      = eager.Op{Name: "Reshape"}
	opExpandDims   = eager.Op{Name: "ExpandDims"}
	opTranspose    = eager.Op{Name: "Transpose"}
	opBroadcastTo  = eager.Op{Name: "BroadcastTo"}
	opTile         = eager.Op{Name: "Tile"}
	opPad          = eager.Op{Name: "Pad"}
	opSlice        = eager.Op{Name: "Slice"}
	opGatherV2     = eager.Op{Name: "GatherV2"}
	opConcatV2     = eager.Op{Name: "ConcatV2"}
	opOneHot       = eager.Op{Name: "OneHot"}
	opSqueezeAll   = eager.Op{Name: "Squeeze"}

	casts      = eager.ByAttr[dense.DType]("Cast", "DstT")
	rowGathers = eager.ByAttr[dense.DType]("ResourceGather", "dtype")
	packs      = eager.ByAttr[int]("Pack", "axis")
	splits     = eager.ByAttr[int]("Split", "num_split")
	squeezes   = eager.Variants[int]{Name: "Squeeze", Attrs: func(axis int) op.Attrs {
		return op.Attrs{"squeeze_dims": []int{axis}}
	}}
	unpacks = eager.Variants[[2]int]{Name: "Unpack", Attrs: func(key [2]int) op.Attrs {
		return op.Attrs{"axis": key[0], "num": key[1]}
	}}
)

// Identity returns x as a tensor on the scope's device.
func Identity[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opIdentity, x) }

// StopGradient returns x as a constant to every gradient.
func StopGradient[A Operand](s *runnel.Scope, x A) *runnel.Tensor {
	return unary(s, &opStopGradient, x)
}

// Cast converts x to another dtype. A float becomes an integer by rounding towards zero.
func Cast[A Operand](s *runnel.Scope, x A, to runnel.DType) *runnel.Tensor {
	if dtypeOf(x) == dense.DType(to) {
		return Identity(s, x)
	}
	return unary(s, casts.Of(dense.DType(to)), x)
}

// Shape returns the shape of x as an int32 vector, which has a value even where a trace leaves sizes open.
func Shape[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opShape, x) }

// ZerosLike returns zeros with the dtype and shape of x.
func ZerosLike[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opZerosLike, x) }

// OnesLike returns ones with the dtype and shape of x.
func OnesLike[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opOnesLike, x) }

// Fill returns a tensor of the given shape with a scalar in every place.
func Fill[A Operand](s *runnel.Scope, scalar A, shape ...int) *runnel.Tensor {
	return apply(s, &opFill, ints(shape...), []operand{examine(scalar)})
}

// Range returns the vector that counts from start by step, up to but without limit.
func Range[A, B, C Operand](s *runnel.Scope, start A, limit B, step C) *runnel.Tensor {
	return apply(s, &opRange, nil, []operand{examine(start), examine(limit), examine(step)})
}

// Reshape returns the elements of x in another shape, of which one size may be -1 for whatever fits.
func Reshape[A Operand](s *runnel.Scope, x A, shape ...int) *runnel.Tensor {
	return unary(s, &opReshape, x, ints(shape...))
}

// ExpandDims inserts an axis of size 1.
func ExpandDims[A Operand](s *runnel.Scope, x A, axis int) *runnel.Tensor {
	return unary(s, &opExpandDims, x, integer(axis))
}

// Squeeze removes the given axes, which have size 1, or else all such axes.
func Squeeze[A Operand](s *runnel.Scope, x A, axes ...int) *runnel.Tensor {
	switch len(axes) {
	case 0:
		return unary(s, &opSqueezeAll, x)
	case 1:
		return unary(s, squeezes.Of(axes[0]), x)
	}
	return unary(s, with("Squeeze", op.Attrs{"squeeze_dims": slices.Clone(axes)}), x)
}

// Transpose makes axis order[i] of x its axis i. With no order it reverses the axes.
func Transpose[A Operand](s *runnel.Scope, x A, order ...int) *runnel.Tensor {
	axes := append(make([]int, 0, 8), order...)
	for i, axis := range axes {
		if axis < 0 {
			axes[i] += len(axes)
		}
	}
	if order == nil {
		rank := rankOf(x)
		if rank == op.Unknown {
			return unary(s, &opTranspose, x, raw.ReverseV2(s, allAxes(s, x), ints(0)))
		}
		for i := range rank {
			axes = append(axes, rank-1-i)
		}
	}
	return unary(s, &opTranspose, x, ints(axes...))
}

// BroadcastTo repeats x along new axes, and along those of size 1, to the given shape.
func BroadcastTo[A Operand](s *runnel.Scope, x A, shape ...int) *runnel.Tensor {
	return unary(s, &opBroadcastTo, x, ints(shape...))
}

// Tile repeats the whole of x the given number of times along each axis.
func Tile[A Operand](s *runnel.Scope, x A, times ...int) *runnel.Tensor {
	return unary(s, &opTile, x, ints(times...))
}

// Pad surrounds x with zeros: for each axis, so many before and so many after.
func Pad[A Operand](s *runnel.Scope, x A, widths ...[2]int) *runnel.Tensor {
	flat := make([]int, 0, 16)
	for _, w := range widths {
		flat = append(flat, w[:]...)
	}
	return unary(s, &opPad, x, literal(flat, []int{len(widths), 2}))
}

// Slice returns the block of x that starts at begin and has the given size, where -1 means the rest of an axis.
func Slice[A Operand](s *runnel.Scope, x A, begin, size []int) *runnel.Tensor {
	return unary(s, &opSlice, x, ints(begin...), ints(size...))
}

// Gather picks from x, along an axis, the parts that an integer scalar or tensor names. Along axis 0 its gradient is
// sparse, and it reads only those rows of a variable.
func Gather[A, I Operand](s *runnel.Scope, x A, indices I, axis int) *runnel.Tensor {
	if v, ok := any(x).(*runnel.Variable); ok && axis == 0 {
		return issue(s, rowGathers.Of(dense.DType(v.DType())), v.Handle(), tensorOf(s, indices))
	}
	return unary(s, &opGatherV2, x, tensorOf(s, indices), integer(axis))
}

// OneHot adds a last axis of the given depth, with a one at each index and zeros elsewhere.
func OneHot[A Operand](s *runnel.Scope, indices A, depth int, dtype runnel.DType) *runnel.Tensor {
	return issue(s, &opOneHot, tensorOf(s, indices), integer(depth), castInteger(s, 1, dtype), castInteger(s, 0, dtype))
}

// castInteger is Cast for a small integer, with no op where the dtype is a common one.
func castInteger(s *runnel.Scope, n int, dtype runnel.DType) *runnel.Tensor {
	x := examine(n)
	if h := x.quickly(dense.DType(dtype)); h != nil {
		return (*runnel.Tensor)(h)
	}
	return Cast(s, n, dtype)
}

// Concat joins tensors along an axis.
func Concat(s *runnel.Scope, axis int, list ...*runnel.Tensor) *runnel.Tensor {
	if len(list) == 1 {
		return Identity(s, list[0])
	}
	return issue(s, &opConcatV2, append(append(make([]*runnel.Tensor, 0, 8), list...), integer(axis))...)
}

// Stack joins tensors of one shape along a new axis.
func Stack(s *runnel.Scope, axis int, list ...*runnel.Tensor) *runnel.Tensor {
	return issue(s, packs.Of(axis), list...)
}

// Split cuts x into n equal parts along an axis.
func Split[A Operand](s *runnel.Scope, x A, axis, n int) []*runnel.Tensor {
	return issueMany(s, splits.Of(n), n, integer(axis), tensorOf(s, x))
}

// Unstack undoes [Stack] for an axis of size n.
func Unstack[A Operand](s *runnel.Scope, x A, axis, n int) []*runnel.Tensor {
	return issueMany(s, unpacks.Of([2]int{axis, n}), n, tensorOf(s, x))
}
