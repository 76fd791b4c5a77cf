package gemm

import (
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// Number is an element type. Callers widen the others to one of these.
type Number interface {
	float32 | float64 | int32 | int64 | complex64 | complex128
}

// Element is what a matrix holds: a Number, or the bits of a half.
type Element interface{ Number | uint16 }

// Matrix is a view whose element (i, j) is Data[i*RowStride+j*ColStride]. Strides are not negative.
type Matrix[T Element] struct {
	Data                 []T
	Rows, Cols           int
	RowStride, ColStride int
}

// RowMajor views data as a dense matrix.
func RowMajor[T Element](data []T, rows, cols int) Matrix[T] {
	return Matrix[T]{data, rows, cols, cols, 1}
}

// Transposed returns the transposed view.
func (m Matrix[T]) Transposed() Matrix[T] {
	return Matrix[T]{m.Data, m.Cols, m.Rows, m.ColStride, m.RowStride}
}

// extent returns the number of elements from the first to the last.
func (m *Matrix[T]) extent() int {
	if m.Rows == 0 || m.Cols == 0 {
		return 0
	}
	return (m.Rows-1)*m.RowStride + (m.Cols-1)*m.ColStride + 1
}

func (m *Matrix[T]) hasContiguousRows() bool { return m.ColStride == 1 || m.Cols == 1 }

// hasLongRows reports whether a striped matrix is best read by rows.
func (m *Matrix[T]) hasLongRows() bool {
	return m.hasContiguousRows() && (m.Cols > 1 || m.RowStride != 1)
}

// IsStriped reports whether the rows or the columns of m are contiguous.
func (m *Matrix[T]) IsStriped() bool { return m.hasContiguousRows() || m.RowStride == 1 || m.Rows == 1 }

// window returns rows [top, bottom) and columns [left, right) of m.
func (m *Matrix[T]) window(top, bottom, left, right int) Matrix[T] {
	return Matrix[T]{m.Data[top*m.RowStride+left*m.ColStride:], bottom - top, right - left, m.RowStride, m.ColStride}
}

// Add adds the first len(dst) elements of x to dst.
func Add[T Number](dst, x []T) {
	switch sums := any(dst).(type) {
	case []float32:
		vec.Add(sums, sums, *any(&x).(*[]float32))
	case []float64:
		fold.Accumulate(fold.Sum, sums, *any(&x).(*[]float64), 1, 0)
	case []int32:
		fold.Accumulate(fold.Sum, sums, *any(&x).(*[]int32), 1, 0)
	default:
		for i, v := range x[:len(dst)] {
			dst[i] += v
		}
	}
}

// Copy copies m to rows of dst that lie stride apart.
func Copy[T Number](dst []T, stride int, m Matrix[T]) {
	switch {
	case m.hasContiguousRows() && m.Cols >= 8:
		for i := range m.Rows {
			copy(dst[i*stride:][:m.Cols], m.Data[i*m.RowStride:])
		}
	case m.RowStride == 1 && m.Rows > 1:
		move.Transpose(dst, m.Data, m.Cols, m.Rows, stride, m.ColStride)
	default:
		for i := range m.Rows {
			row := dst[i*stride:][:m.Cols]
			for j := range row {
				row[j] = m.Data[i*m.RowStride+j*m.ColStride]
			}
		}
	}
}
