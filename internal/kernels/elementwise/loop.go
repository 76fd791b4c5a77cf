// Package elementwise defines the ops that compute each element of their output from the matching elements of their
// inputs, and the machinery that broadcasts those inputs.
//
// An op supplies only a Loop over contiguous slices for each dtype:
//
//	elementwise.Define("Lgamma", elementwise.Op{
//		Loops: elementwise.Func1(lgamma),
//		Grad:  elementwise.FromInput(func(g *op.Backward, dy, x op.Value) op.Value { ... }),
//	})
//
// A program is a sequence of loops, and a sweep runs it over blocks of the output that are small enough for the first
// cache, copying out a broadcast operand where a block needs it. A single op is a program of one step.
package elementwise

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// Loop computes an op on contiguous elements of one dtype. Its destination may be any of its operands.
type Loop struct {
	dtype dense.DType // the value of the attribute T that it serves
	cost  int         // of an element, where an addition costs 1
	run   erased
	tiny  erased // optional: quicker than run on fewer than tinyLength elements

	// right and left, if set, are a binary float32 loop whose right or left operand is the scalar s.
	right, left func(dst, x []float32, s float32)

	// byRow, if set, is a commutative float32 loop whose operand y repeats along x.
	byRow func(dst, x, y []float32)

	// check, if set, vets the right operand of an op whose result is not empty.
	check func(y dense.Tensor) error
}

// erased is a loop without its element types, which lets one copy of the broadcasting code serve them all.
type erased func(dst, x, y, z unsafe.Pointer, n int)

// tinyLength is the length below which a plain loop beats the masked loads and stores of a vector kernel.
const tinyLength = 8

// slowCost is the cost of a call into package math.
const slowCost = 32

// Loops holds an op's loop for each dtype.
type Loops []Loop

func (ls Loops) find(dtype dense.DType) *Loop {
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

func (l Loop) costing(cost int) Loop {
	l.cost = cost
	return l
}

func (l Loop) repeating(byRow func(dst, x, y []float32)) Loop {
	l.byRow = byRow
	return l
}

// vectorized returns the float32 loop of a binary op that package vec has.
func vectorized(plain, vector func(dst, x, y []float32), right, left func(dst, x []float32, s float32)) Loop {
	l := Map2(vector)
	l.tiny, l.right, l.left = Map2(plain).run, right, left
	return l
}

// Func1 returns float32 and float64 loops that call f for each element. It is for functions that cost much more than a
// call.
func Func1(f func(x float64) float64) Loops { return Loops{real1[float32](f), real1[float64](f)} }

// Func2 is Func1 for a binary op.
func Func2(f func(x, y float64) float64) Loops { return Loops{real2[float32](f), real2[float64](f)} }

// Func3 is Func1 for a ternary op.
func Func3(f func(x, y, z float64) float64) Loops { return Loops{real3[float32](f), real3[float64](f)} }

//go:noinline
func real1[T dense.Float](f func(float64) float64) Loop {
	return Map1(func(dst, x []T) {
		for i, v := range x {
			dst[i] = T(f(float64(v)))
		}
	}).costing(slowCost)
}

//go:noinline
func real2[T dense.Float](f func(x, y float64) float64) Loop {
	return Map2(func(dst, x, y []T) {
		for i, v := range x {
			dst[i] = T(f(float64(v), float64(y[i])))
		}
	}).costing(slowCost)
}

//go:noinline
func real3[T dense.Float](f func(x, y, z float64) float64) Loop {
	return Map3(func(dst, x, y, z []T) {
		for i, v := range x {
			dst[i] = T(f(float64(v), float64(y[i]), float64(z[i])))
		}
	}).costing(slowCost)
}

// each1 and each2 return loops that call f for each element.
//
//go:noinline
func each1[T dense.Element, U any](f func(T) U) Loop {
	return Map1(func(dst []U, x []T) {
		for i, v := range x {
			dst[i] = f(v)
		}
	}).costing(slowCost)
}

//go:noinline
func each2[T dense.Element](f func(x, y T) T) Loop {
	return Map2(func(dst, x, y []T) {
		for i, v := range x {
			dst[i] = f(v, y[i])
		}
	}).costing(slowCost)
}
