// Package loop runs element-wise loops over operands that broadcast, one at a time or as a [Chain].
//
// An op supplies only a Loop over contiguous slices for each dtype, or one from [Vector] for many:
//
//	loop.Define("Lgamma", loop.Op{
//		Loops: loop.Unary(vmath.Lgamma, 8),
//		Grad:  loop.FromInput(func(g *op.Backward, dy, x op.Value) op.Value { ... }),
//	})
//
// A program is a sequence of loops, and a sweep runs it over blocks of the output that are small enough for the first
// cache, copying out a broadcast operand where a block needs it. A single op is a program of one step.
package loop

import (
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// Loop computes an op on contiguous elements of one dtype. Its destination may be any operand of the same width. Its
// kernels know no element types, which lets one copy of the broadcasting code serve them all.
type Loop struct {
	dtype   dense.DType // of the last operand
	width   int         // of a conversion's result
	cost    int         // of an element, where an addition costs 1
	run     vec.Kernel
	one     vec.Kernel  // optional: quicker than run on one element
	scalars vec.Scalars // the operands that run can take as scalars

	byRow func(dst, x, y []float32)  // optional: a commutative float32 loop whose operand y repeats along x
	check func(y dense.Tensor) error // see Checking

	find func(dense.DType) *Loop // if set, the loop only stands for those that this makes
}

// slowCost is the cost of a call into package math.
const slowCost = 32

// Loops holds an op's loop for each dtype.
type Loops []Loop

// Find returns the loop for a dtype, or nil.
func (ls Loops) Find(dtype dense.DType) *Loop {
	for i := range ls {
		if ls[i].dtype == dtype {
			return &ls[i]
		}
	}
	for i := range ls {
		if ls[i].find != nil {
			if l := ls[i].find(dtype); l != nil {
				return l
			}
		}
	}
	return nil
}

// names reports whether there is a loop for just that dtype.
func (ls Loops) names(dtype dense.DType) bool {
	return slices.ContainsFunc(ls, func(l Loop) bool { return l.dtype == dtype })
}

func (l *Loop) call(dst, x, y, z unsafe.Pointer, n int, scalars vec.Scalars) {
	if n == 1 && l.one != nil {
		l.one(dst, x, y, z, n, scalars)
	} else {
		l.run(dst, x, y, z, n, scalars)
	}
}

// widest returns the size of the largest element that the loop reads or writes.
func (l *Loop) widest() int { return max(l.dtype.Size(), l.width) }

func slice[T any](p unsafe.Pointer, n int) []T { return unsafe.Slice((*T)(p), n) }

// Constructors of loops are not inlined: the compiler would copy their closures to each caller, and inline nothing into
// the copies.

// Map1 returns the loop of a unary op. All the slices that f gets have one length.
//
//go:noinline
func Map1[T dense.Element, U any](f func(dst []U, x []T)) Loop {
	return Loop{dtype: dense.DTypeOf[T](), cost: 1, run: func(dst, x, _, _ unsafe.Pointer, n int, _ vec.Scalars) {
		f(slice[U](dst, n), slice[T](x, n))
	}}
}

// Map2 returns the loop of a binary op.
//
//go:noinline
func Map2[T dense.Element, U any](f func(dst []U, x, y []T)) Loop {
	return Loop{dtype: dense.DTypeOf[T](), cost: 1, run: func(dst, x, y, _ unsafe.Pointer, n int, _ vec.Scalars) {
		f(slice[U](dst, n), slice[T](x, n), slice[T](y, n))
	}}
}

// Map3 returns the loop of a ternary op.
//
//go:noinline
func Map3[T dense.Element](f func(dst, x, y, z []T)) Loop {
	return Loop{dtype: dense.DTypeOf[T](), cost: 1, run: func(dst, x, y, z unsafe.Pointer, n int, _ vec.Scalars) {
		f(slice[T](dst, n), slice[T](x, n), slice[T](y, n), slice[T](z, n))
	}}
}

// Costing returns l with the cost of an element, where an addition costs 1.
func (l Loop) Costing(cost int) Loop {
	l.cost = cost
	return l
}

// For returns l as the loop for another dtype of the same width.
func (l Loop) For(dtype dense.DType) Loop {
	l.dtype = dtype
	return l
}

// Checking returns a binary loop with a check of its right operand, which is made unless the result is empty.
func (l Loop) Checking(check func(y dense.Tensor) error) Loop {
	l.check = check
	return l
}

// ByScalar returns a binary loop with a form whose right operand is the scalar s.
//
//go:noinline
func ByScalar[T any](l Loop, right func(dst, x []T, s T)) Loop {
	run := l.run
	l.scalars, l.run = 0b10, func(dst, x, y, z unsafe.Pointer, n int, scalars vec.Scalars) {
		if scalars != 0 {
			right(slice[T](dst, n), slice[T](x, n), *(*T)(y))
		} else {
			run(dst, x, y, z, n, 0)
		}
	}
	return l
}

// Masked returns the loop of an op on a mask and two operands.
//
//go:noinline
func Masked[T any](f func(dst []T, mask []bool, x, y []T)) Loop {
	return Loop{cost: 2, run: func(dst, mask, x, y unsafe.Pointer, n int, _ vec.Scalars) {
		f(slice[T](dst, n), slice[bool](mask, n), slice[T](x, n), slice[T](y, n))
	}}
}

// Each2 returns a loop that calls f for each pair of elements. It is for functions that cost much more than a call.
//
//go:noinline
func Each2[T dense.Element](f func(x, y T) T) Loop {
	return Map2(func(dst, x, y []T) {
		for i, v := range x {
			dst[i] = f(v, y[i])
		}
	}).Costing(slowCost)
}

// Activate returns the loop of an activation.
func Activate(a vec.Activation) Loop {
	if a.Kind <= vec.KindLeakyRelu {
		return Map1(a.Apply)
	}
	return Map1(a.Apply).Costing(2)
}
