package reduce

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// number leaves out complex64, which is widened.
type number interface{ dense.Real | complex128 }

// shortRow is the length below which a plain loop beats a call of a vector kernel.
const shortRow = 16

// byVector returns rows that uses the kernel for all but short rows.
func byVector(kernel func([]float32) float32, short func(dst, x []float32, n int)) func(dst, x []float32, n int) {
	return func(dst, x []float32, n int) {
		if n < shortRow {
			short(dst, x, n)
			return
		}
		for i := range dst {
			dst[i] = kernel(x[i*n:][:n])
		}
	}
}

func sumRows32(dst, x []float32, n int) {
	if n < shortRow/2 {
		sumRows(dst, x, n)
	} else {
		vec.RowSums(dst, x, n)
	}
}

func sumColumns32(dst, x []float32, n, stride int) {
	// Sums held in registers walk down the columns, which suits only rows that are short or already cached.
	if stride <= 128 || n*stride <= 1<<13 {
		vec.SumWindow(dst, x, vec.Window{Rows: 1, Cols: n, ColStride: stride}, 1)
		return
	}
	copy(dst, x)
	if n > 1 {
		vec.AddRows(dst, x[stride:], n-1, stride)
	}
}

// byRows returns columns that combines one row after another into dst.
func byRows[T any](combine func(dst, x, y []T)) func(dst, x []T, n, stride int) {
	return func(dst, x []T, n, stride int) {
		copy(dst, x)
		for i := 1; i < n; i++ {
			combine(dst, dst, x[i*stride:][:len(dst)])
		}
	}
}

func sumRows[T number](dst, x []T, n int) {
	for i := range dst {
		acc := x[i*n]
		for _, v := range x[i*n+1 : (i+1)*n] {
			acc += v
		}
		dst[i] = acc
	}
}

func productRows[T number](dst, x []T, n int) {
	for i := range dst {
		acc := x[i*n]
		for _, v := range x[i*n+1 : (i+1)*n] {
			acc *= v
		}
		dst[i] = acc
	}
}

func maxRows[T dense.Real](dst, x []T, n int) {
	for i := range dst {
		acc := x[i*n]
		for _, v := range x[i*n+1 : (i+1)*n] {
			acc = max(acc, v)
		}
		dst[i] = acc
	}
}

func minRows[T dense.Real](dst, x []T, n int) {
	for i := range dst {
		acc := x[i*n]
		for _, v := range x[i*n+1 : (i+1)*n] {
			acc = min(acc, v)
		}
		dst[i] = acc
	}
}
