// Package loop runs element-wise loops over operands that broadcast, one at a time or as a [Chain].
//
// An op supplies only a Loop over contiguous slices for each dtype:
//
//	loop.Define("Lgamma", loop.Op{
//		Loops: loop.Func1(lgamma),
//		Grad:  loop.FromInput(func(g *op.Backward, dy, x op.Value) op.Value { ... }),
//	})
//
// A program is a sequence of loops, and a sweep runs it over blocks of the output that are small enough for the first
// cache, copying out a broadcast operand where a block needs it. A single op is a program of one step.
package loop

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// Loop computes an op on contiguous elements of one dtype. Its destination may be any of its operands.
type Loop struct {
	dtype dense.DType // the value of the attribute T that it serves
	cost  int         // of an element, where an addition costs 1
	run   erased
	tiny  erased // optional: quicker than run on fewer than tinyLength elements

	// right and left, if set, are a binary float32 loop whose right or left operand is the scalar s.
	right, left func(dst, x []float32, s float32)
	byRow       func(dst, x, y []float32)  // see Repeating
	check       func(y dense.Tensor) error // see Checking
}

// erased is a loop without its element types, which lets one copy of the broadcasting code serve them all.
type erased func(dst, x, y, z unsafe.Pointer, n int)

// tinyLength is the length below which a plain loop beats the masked loads and stores of a vector kernel.
const tinyLength = 8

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
	return nil
}

func (l *Loop) call(dst, x, y, z unsafe.Pointer, n int) {
	if n < tinyLength && l.tiny != nil {
		l.tiny(dst, x, y, z, n)
	} else {
		l.run(dst, x, y, z, n)
	}
}

func slice[T any](p unsafe.Pointer, n int) []T { return unsafe.Slice((*T)(p), n) }

// Constructors of loops are not inlined: the compiler would copy their closures to each caller, and inline nothing into
// the copies.

// Map1 returns the loop of a unary op. All the slices that f gets have one length.
//
//go:noinline
func Map1[T dense.Element, U any](f func(dst []U, x []T)) Loop {
	return Loop{dtype: dense.DTypeOf[T](), cost: 1, run: func(dst, x, _, _ unsafe.Pointer, n int) {
		f(slice[U](dst, n), slice[T](x, n))
	}}
}

// Map2 returns the loop of a binary op.
//
//go:noinline
func Map2[T dense.Element, U any](f func(dst []U, x, y []T)) Loop {
	return Loop{dtype: dense.DTypeOf[T](), cost: 1, run: func(dst, x, y, _ unsafe.Pointer, n int) {
		f(slice[U](dst, n), slice[T](x, n), slice[T](y, n))
	}}
}

// Map3 returns the loop of a ternary op.
//
//go:noinline
func Map3[T dense.Element](f func(dst, x, y, z []T)) Loop {
	return Loop{dtype: dense.DTypeOf[T](), cost: 1, run: func(dst, x, y, z unsafe.Pointer, n int) {
		f(slice[T](dst, n), slice[T](x, n), slice[T](y, n), slice[T](z, n))
	}}
}

// Costing returns l with the cost of an element, where an addition costs 1.
func (l Loop) Costing(cost int) Loop {
	l.cost = cost
	return l
}

// Repeating returns a commutative float32 loop with a form whose operand y repeats along x.
func (l Loop) Repeating(byRow func(dst, x, y []float32)) Loop {
	l.byRow = byRow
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

// ByScalar returns a binary float32 loop with a form whose right operand is the scalar s.
func (l Loop) ByScalar(right func(dst, x []float32, s float32)) Loop {
	l.right = right
	return l
}

// Mirrored returns a binary loop with its operands exchanged.
func (l Loop) Mirrored() Loop {
	return Loop{dtype: l.dtype, cost: l.cost, run: func(dst, x, y, z unsafe.Pointer, n int) { l.run(dst, y, x, z, n) }}
}

// Masked returns the loop of an op on a mask and two operands.
//
//go:noinline
func Masked[T any](f func(dst []T, mask []bool, x, y []T)) Loop {
	return Loop{cost: 2, run: func(dst, mask, x, y unsafe.Pointer, n int) {
		f(slice[T](dst, n), slice[bool](mask, n), slice[T](x, n), slice[T](y, n))
	}}
}

// Vectorized returns the float32 loop of a binary op that package vec has.
func Vectorized(plain, vector func(dst, x, y []float32), right, left func(dst, x []float32, s float32)) Loop {
	l := Map2(vector)
	l.tiny, l.right, l.left = Map2(plain).run, right, left
	return l
}

// Func1 returns float32 and float64 loops that call f for each element. It is for functions that cost much more than a
// call.
func Func1(f func(x float64) float64) Loops { return Loops{real1[float32](f), real1[float64](f)} }

// Func2 is Func1 for a binary op.
func Func2(f func(x, y float64) float64) Loops { return Loops{Real2[float32](f), Real2[float64](f)} }

// Func3 is Func1 for a ternary op.
func Func3(f func(x, y, z float64) float64) Loops { return Loops{real3[float32](f), real3[float64](f)} }

//go:noinline
func real1[T dense.Float](f func(float64) float64) Loop {
	return Map1(func(dst, x []T) {
		for i, v := range x {
			dst[i] = T(f(float64(v)))
		}
	}).Costing(slowCost)
}

// Real2 is one of the loops of Func2.
//
//go:noinline
func Real2[T dense.Float](f func(x, y float64) float64) Loop {
	return Map2(func(dst, x, y []T) {
		for i, v := range x {
			dst[i] = T(f(float64(v), float64(y[i])))
		}
	}).Costing(slowCost)
}

//go:noinline
func real3[T dense.Float](f func(x, y, z float64) float64) Loop {
	return Map3(func(dst, x, y, z []T) {
		for i, v := range x {
			dst[i] = T(f(float64(v), float64(y[i]), float64(z[i])))
		}
	}).Costing(slowCost)
}

// Each1 returns a loop that calls f for each element.
//
//go:noinline
func Each1[T dense.Element, U any](f func(T) U) Loop {
	return Map1(func(dst []U, x []T) {
		for i, v := range x {
			dst[i] = f(v)
		}
	}).Costing(slowCost)
}

// Each2 is Each1 for a binary op.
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
