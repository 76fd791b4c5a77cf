package special

import (
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
)

const batchLength = 256

// A batch is some elements of a function whose sums run element by element, but whose logarithms and exponentials are
// taken in vectors.
type batch struct {
	n         int
	tolerance float64                 // the relative size of a term that no longer matters
	in        [3][]float64            // the operands
	room      [8][batchLength]float64 // for those, and then for apply
	used      int
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// take returns room for a number for each element.
func (b *batch) take() []float64 {
	b.used++
	return b.room[b.used-1][:b.n]
}

// of returns a function of each element of x, in new room.
func (b *batch) of(f vmath.Unary, x []float64) []float64 {
	y := b.take()
	f.Wide(y, x)
	return y
}

// batched returns the loops of a function of two or three operands.
func batched(operands int, f func(b *batch) []float64) loop.Loops {
	return loop.Loops{batchedLoop[float32](operands, 0x1p-32, f), batchedLoop[float64](operands, epsilon, f)}
}

func batchedLoop[T dense.Float](operands int, tolerance float64, f func(b *batch) []float64) loop.Loop {
	dtype := dense.DTypeOf[T]()
	run := func(dst, x, y, z []T) {
		b := batches.Get().(*batch)
		for at := 0; at < len(dst); at += batchLength {
			b.n, b.tolerance, b.used = min(batchLength, len(dst)-at), tolerance, 0
			for i, operand := range [][]T{x, y, z}[:operands] {
				b.in[i] = b.take()
				dense.ConvertAt(unsafe.Pointer(&b.in[i][0]), unsafe.Pointer(&operand[at]), dense.Float64, dtype, b.n)
			}
			dense.ConvertAt(unsafe.Pointer(&dst[at]), unsafe.Pointer(&f(b)[0]), dtype, dense.Float64, b.n)
		}
		batches.Put(b)
	}
	const cost = 64
	if operands == 2 {
		return loop.Map2(func(dst, x, y []T) { run(dst, x, y, nil) }).Costing(cost)
	}
	return loop.Map3(run).Costing(cost)
}
