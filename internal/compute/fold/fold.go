// Package fold combines many numbers into few: along rows, down columns, or by lists of indices. It knows slices, not
// tensors, and serves every real type, with generated assembly where that pays and with plain Go elsewhere.
//
// The order of a sum depends on the sizes and the instruction set alone. Integers wrap around. Assembly cannot be
// preempted, so unless a function says otherwise its caller keeps each call short.
package fold

import (
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

//go:generate go -C ../../../tools run ./asmgen/fold

// An Op combines two numbers.
type Op uint8

// The ops. Those after PairProd are for [Scatter] alone.
const (
	Sum Op = iota
	Prod
	Max
	Min
	Squares  // adds the square of the second
	PairProd // multiplies complex numbers, which are pairs of floats in a row; it is for columns alone
	Minus
	Over
	MaxOrNew
	MinOrNew
	ops
)

// Merging returns the op that combines results of op.
func (op Op) Merging() Op {
	if op == Squares {
		return Sum
	}
	return op
}

// Identity returns the result of a reduction over no numbers.
func Identity[T dense.Real](op Op) T {
	switch k := kindOf[T](); {
	case op == Sum || op == Squares:
		return 0
	case op == Prod:
		return 1
	case k < kindInt8 && op == Max:
		return T(math.Inf(-1))
	case k < kindInt8:
		return T(math.Inf(1))
	}
	least := uint64(0)
	if kindOf[T]() < kindUint8 {
		least = 1 << (8*dense.SizeOf[T]() - 1)
	}
	if op == Max {
		return T(least)
	}
	return T(^least)
}

// A kind is the type of an element.
type kind uint8

const (
	kindFloat32 kind = iota
	kindFloat64
	kindInt8
	kindInt16
	kindInt32
	kindInt64
	kindUint8
	kindUint16
	kindUint32
	kindUint64
	kindFloat16
	kindBFloat16
	kinds
)

// kindOf is a constant in each instance.
func kindOf[T dense.Real]() kind {
	var zero T
	size := kind(unsafe.Sizeof(zero))
	switch {
	case (zero+1)/2 != 0:
		return kindFloat32 + size/8
	case zero-1 < 0:
		return kindInt8 + size/2 - size/8
	}
	return kindUint8 + size/2 - size/8
}

// first returns the address of x[0], after checking that x has n > 0 elements.
func first[T any](x []T, n int) *byte {
	_ = x[n-1]
	return (*byte)(unsafe.Pointer(&x[0]))
}

// Kernels trust their operands. Their counts are positive; steps and sizes are in bytes.
type (
	rowsKernel    func(dst, x *byte, count, n int)
	columnsKernel func(dst, seed, x *byte, width, n, step int) // starts from the row at seed
	argKernel     func(dst, x *byte, width, n, step int)       // gives unsigned integers of the size of an element
	// A skipKernel returns a number of bytes at the start of x in which no element is beyond the value.
	skipKernel func(x, value *byte, size int) int
	bagKernel  func(dst, table *byte, rows *int64, weights *byte, weightStep, n, width, size int)
	// A scatterKernel has the limit rows of the table from row first on, and skips the others.
	scatterKernel func(table, x *byte, rows *int64, step, n, width, size, first, limit int)
)

// A table has nil where plain Go serves.
type table[Kernel any] [ops][kinds]Kernel

func (t *table[Kernel]) find(op Op, k kind) Kernel {
	if k >= kindUint8 && k <= kindUint64 && (op <= Prod || op == Squares || op == Minus) {
		k -= kindUint8 - kindInt8
	}
	return t[op][k]
}

// kernels is one implementation of the package.
type kernels struct {
	cpu.Features // that it needs

	rows       table[rowsKernel]
	columns    table[columnsKernel]
	running    table[columnsKernel] // writes a row of dst for each of x
	argColumns table[argKernel]
	skip       table[skipKernel]
	bag        table[bagKernel]
	scatter    table[scatterKernel]
}

var portable kernels

// runnable lists the implementations that this processor runs, best first.
func runnable() []*kernels { return cpu.Runnable(append(simdKernels, &portable)) }

var active = runnable()[0]

// Vectors reports whether this processor has kernels in assembly.
func Vectors() bool { return active != &portable }

// maxCall is the most elements that a function for slices of any length gives a kernel.
const maxCall = 1 << 16
