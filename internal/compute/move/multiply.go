package move

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
)

// This file has the products and quotients of a scatter for which package fold has no vector kernels.

// vectorWidth is the least width of a row that repays a call of vmath.
const vectorWidth = 16

// FirstZero returns the index of the first zero in a tensor of integers, or -1.
func FirstZero(t dense.Tensor) int {
	return [...]func(dense.Tensor) int{
		1: firstZeroOf[uint8], 2: firstZeroOf[uint16], 4: firstZeroOf[uint32], 8: firstZeroOf[uint64],
	}[t.DType().Size()](t)
}

func firstZeroOf[T uint8 | uint16 | uint32 | uint64](t dense.Tensor) int {
	if x := dense.Data[T](t); len(x) > 0 && fold.All(fold.Min, x) == 0 {
		return fold.Beyond(fold.Min, x, 1)
	}
	return -1
}

// divideIntegers is scatter for Div.
func divideIntegers(dst, src dense.Tensor, from int, p fold.Placement) {
	switch dst.DType().Storage() {
	case dense.Int32:
		zipRows(dst, src, from, p, vmath.DivInt.Narrow)
	case dense.Int64:
		zipRows(dst, src, from, p, vmath.DivInt.Wide)
	case dense.Uint32:
		zipRows(dst, src, from, p, vmath.DivUint.Narrow)
	case dense.Uint64:
		zipRows(dst, src, from, p, vmath.DivUint.Wide)
	case dense.Int8, dense.Uint8:
		divideNarrow[uint8](dst, src, from, p)
	default:
		divideNarrow[uint16](dst, src, from, p)
	}
}

// divideNarrow divides integers of the size of T as int32.
func divideNarrow[T any](dst, src dense.Tensor, from int, p fold.Placement) {
	dtype, block := dst.DType().Storage(), min(p.Width, team.Grain(16))
	room, buffer := scratch.Get[int32](2 * block)
	defer buffer.Release()
	x, y := room[:block], room[block:]
	eachRow(dst, src, from, p, func(dst, src []T) {
		for at := 0; at < len(dst); at += block {
			n := min(block, len(dst)-at)
			dense.ConvertAt(unsafe.Pointer(&x[0]), unsafe.Pointer(&dst[at]), dense.Int32, dtype, n)
			dense.ConvertAt(unsafe.Pointer(&y[0]), unsafe.Pointer(&src[at]), dense.Int32, dtype, n)
			vmath.DivInt.Narrow(x[:n], x, y)
			dense.ConvertAt(unsafe.Pointer(&dst[at]), unsafe.Pointer(&x[0]), dtype, dense.Int32, n)
		}
	})
}

// scaleComplexes is scatter for Mul and Div.
func scaleComplexes(how Update, dst, src dense.Tensor, from int, p fold.Placement) {
	f := vmath.ComplexMul
	if how == Div {
		f = vmath.ComplexDiv
	}
	if dst.DType() == dense.Complex64 {
		zipRows(dst, src, from, p, f.Narrow)
	} else {
		zipRows(dst, src, from, p, f.Wide)
	}
}

func zipRows[T any](dst, src dense.Tensor, from int, p fold.Placement, f func(dst, x, y []T)) {
	eachRow(dst, src, from, p, func(dst, src []T) { f(dst, dst, src) })
}
