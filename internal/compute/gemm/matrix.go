package gemm

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// Number is an element type. Callers widen the others to one of these.
type Number interface {
	float32 | float64 | int32 | int64 | complex64 | complex128
}

// SizeOf returns the size of a T in bytes.
func SizeOf[T Number]() int { return int(unsafe.Sizeof(T(0))) }

// Matrix is a view whose element (i, j) is Data[i*RowStride+j*ColStride]. Strides are not negative.
type Matrix[T Number] struct {
	Data                 []T
	Rows, Cols           int
	RowStride, ColStride int
}

// RowMajor views data as a dense matrix.
func RowMajor[T Number](data []T, rows, cols int) Matrix[T] {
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

// window returns rows [top, bottom) and columns [left, right) of m.
func (m *Matrix[T]) window(top, bottom, left, right int) Matrix[T] {
	return Matrix[T]{m.Data[top*m.RowStride+left*m.ColStride:], bottom - top, right - left, m.RowStride, m.ColStride}
}

// Add adds the first len(dst) elements of x to dst.
func Add[T Number](dst, x []T) {
	if fast, ok := any(dst).([]float32); ok {
		other, _ := any(x).([]float32)
		vec.Add(fast, fast, other)
		return
	}
	for i, v := range x[:len(dst)] {
		dst[i] += v
	}
}

// Copy copies m to rows of dst that lie stride apart.
func Copy[T Number](dst []T, stride int, m Matrix[T]) {
	if fast, ok := any(dst).([]float32); ok && m.RowStride == 1 && m.ColStride >= m.Rows {
		data, _ := any(m.Data).([]float32)
		vec.Transpose(fast, data, m.Cols, m.Rows, stride, m.ColStride)
		return
	}
	const block = 16 // keeps the lines of a transposed matrix in cache until they are used up
	for j := 0; j < m.Cols; j += block {
		for i := range m.Rows {
			row, from := dst[i*stride+j:][:min(block, m.Cols-j)], i*m.RowStride+j*m.ColStride
			for x := range row {
				row[x] = m.Data[from+x*m.ColStride]
			}
		}
	}
}
