package reduce

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// Loops combine elements with one associative operation.
type Loops[T any] struct {
	Identity T
	// Rows sets dst[i] to the combination of the n > 0 elements from x[i*n].
	Rows func(dst, x []T, n int)
	// Columns sets dst[i] to the combination of x[i], x[stride+i], ..., n > 0 in all.
	Columns func(dst, x []T, n, stride int)
}

// RealLoops returns the loops of a reduction, also for kernels that reduce as they go.
func RealLoops[T dense.Real](how fold.Op) Loops[T] {
	short := max(fold.ShortRow, 32/dense.SizeOf[T]())
	return Loops[T]{
		Identity: fold.Identity[T](how),
		Rows: func(dst, x []T, n int) {
			if n >= short || len(dst) < manyRows {
				fold.Rows(how, dst, x, n)
				return
			}
			move.AsColumns(x, len(dst), n, func(lo, hi int, columns []T, stride int) {
				fold.Columns(how, dst[lo:hi], columns, n, stride)
			})
		},
		Columns: func(dst, x []T, n, stride int) { fold.Columns(how, dst, x, n, stride) },
	}
}

// manyRows is the fewest short rows that repay transposing them.
const manyRows = 32

// Parts returns the real and imaginary parts of x, in turn.
func Parts[F dense.Float, C dense.Complex](x []C) []F {
	return unsafe.Slice((*F)(unsafe.Pointer(unsafe.SliceData(x))), 2*len(x))
}

// ComplexLoops returns the loops of Prod, or else those of Sum or Squares for each of the parts, of type F.
func ComplexLoops[C dense.Complex, F dense.Float](how fold.Op) (l Loops[C]) {
	const short = 64
	if how == fold.Prod {
		how, l.Identity = fold.PairProd, 1
	}
	columns := func(dst, x []C, n, stride int) { fold.Columns(how, Parts[F](dst), Parts[F](x), n, 2*stride) }
	l.Columns, l.Rows = columns, func(dst, x []C, n int) {
		if n < short && len(dst) >= manyRows {
			move.AsColumns(x, len(dst), n, func(lo, hi int, x []C, stride int) { columns(dst[lo:hi], x, n, stride) })
			return
		}
		for i := range dst {
			columns(dst[i:i+1], x[i*n:][:n], n, 1)
		}
	}
	return l
}

// Divide divides each element of x by a number.
func Divide[T dense.Real](x []T, by T) {
	if dtype := dense.DTypeOf[T](); len(x) >= 8 && dtype.IsFloat() {
		vec.WithScalar(vec.OpDiv.Kernel(dtype), x, x, by)
		return
	}
	for i := range x {
		x[i] /= by
	}
}
