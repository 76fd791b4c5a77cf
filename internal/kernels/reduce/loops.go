package reduce

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
)

// Loops combine elements with one associative operation.
type Loops[T any] struct {
	Identity T
	// Rows sets dst[i] to the combination of the n > 0 elements from x[i*n].
	Rows func(dst, x []T, n int)
	// Columns sets dst[i] to the combination of x[i], x[stride+i], ..., n > 0 in all.
	Columns func(dst, x []T, n, stride int)
}

// RealLoops returns the loops of Sum, Prod, Max or Min, also for kernels that reduce as they go.
func RealLoops[T dense.Real](how fold.Op) Loops[T] {
	short := max(fold.ShortRow, 32/sizeOf[T]())
	return Loops[T]{
		Identity: fold.Identity[T](how),
		Rows: func(dst, x []T, n int) {
			if n >= short || len(dst) < manyRows {
				fold.Rows(how, dst, x, n)
				return
			}
			asColumns(x, len(dst), n, func(lo, hi int, columns []T, stride int) {
				fold.Columns(how, dst[lo:hi], columns, n, stride)
			})
		},
		Columns: func(dst, x []T, n, stride int) { fold.Columns(how, dst, x, n, stride) },
	}
}

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// manyRows is the fewest short rows that repay transposing them.
const manyRows = 32

// asColumns transposes the rows of n elements in x, a few at a time, and shows f those from lo to hi.
func asColumns[T dense.Real](x []T, rows, n int, f func(lo, hi int, columns []T, stride int)) {
	const blockBytes = 1 << 14
	wide := max(n, 16/sizeOf[T]()) // reading on into the next row lets vectors transpose even the shortest
	block := max(blockBytes/(wide*sizeOf[T]())&^63, 64)
	stride := block + 64/sizeOf[T]()
	columns, buffer := scratch.Get[T](wide * stride)
	defer buffer.Release()
	for lo := 0; lo < rows; lo += block {
		hi := min(lo+block, rows)
		safe := min(max((len(x)-wide)/n+1, lo), hi)
		move.Transpose(columns, x[lo*n:], safe-lo, wide, stride, n)
		move.Transpose(columns[safe-lo:], x[safe*n:], hi-safe, n, stride, n)
		f(lo, hi, columns, stride)
	}
}

// parts returns the real and imaginary parts of x, in turn.
func parts[F dense.Float, C dense.Complex](x []C) []F {
	return unsafe.Slice((*F)(unsafe.Pointer(unsafe.SliceData(x))), 2*len(x))
}

func complexSums[C dense.Complex, F dense.Float]() Loops[C] {
	return Loops[C]{
		Rows: func(dst, x []C, n int) {
			for i := range dst {
				fold.Columns(fold.Sum, parts[F](dst[i:i+1]), parts[F](x[i*n:][:n]), n, 2)
			}
		},
		Columns: func(dst, x []C, n, stride int) { fold.Columns(fold.Sum, parts[F](dst), parts[F](x), n, 2*stride) },
	}
}

func complexProducts() Loops[complex128] {
	return Loops[complex128]{
		Identity: 1,
		Rows: func(dst, x []complex128, n int) {
			for i := range dst {
				acc := x[i*n]
				for _, v := range x[i*n+1 : (i+1)*n] {
					acc *= v
				}
				dst[i] = acc
			}
		},
		Columns: func(dst, x []complex128, n, stride int) {
			copy(dst, x)
			for i := 1; i < n; i++ {
				fold.Arithmetic(fold.Prod, dst, x[i*stride:])
			}
		},
	}
}
