package linalg

import (
	"math"

	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

// matrix is a row-major matrix, or a part of one. It carries its space to the loops that work on it.
type matrix[T number] struct {
	data               []T
	rows, cols, stride int
	*space[T]
}

// A view reads a matrix, perhaps transposed or conjugated.
type view[T number] struct {
	gemm.Matrix[T]
	conjugated bool
}

func (m *matrix[T]) row(i int) []T     { return m.data[i*m.stride:][:m.cols] }
func (m *matrix[T]) at(i, j int) T     { return m.data[i*m.stride+j] }
func (m *matrix[T]) set(i, j int, v T) { m.data[i*m.stride+j] = v }

// part returns rows [top, bottom) and columns [left, right).
func (m *matrix[T]) part(top, bottom, left, right int) matrix[T] {
	return matrix[T]{m.data[min(top*m.stride+left, len(m.data)):], bottom - top, right - left, m.stride, m.space}
}

// from returns the part whose first element is (top, left).
func (m *matrix[T]) from(top, left int) matrix[T] { return m.part(top, m.rows, left, m.cols) }

func (m matrix[T]) view() view[T] {
	return view[T]{Matrix: gemm.Matrix[T]{Data: m.data, Rows: m.rows, Cols: m.cols, RowStride: m.stride, ColStride: 1}}
}

func (m matrix[T]) transposed() view[T] {
	return view[T]{Matrix: gemm.Matrix[T]{Data: m.data, Rows: m.cols, Cols: m.rows, RowStride: 1, ColStride: m.stride}}
}

func (m matrix[T]) adjoint() view[T] { return m.transposed().conjugate() }

func asRow[T number](x []T) view[T]    { return view[T]{Matrix: gemm.RowMajor(x, 1, len(x))} }
func asColumn[T number](x []T) view[T] { return view[T]{Matrix: gemm.RowMajor(x, len(x), 1)} }

func (v view[T]) conjugate() view[T] { return view[T]{v.Matrix, !v.conjugated} }
func (v view[T]) adjoint() view[T]   { return view[T]{v.Transposed(), !v.conjugated} }

func (v view[T]) part(top, bottom, left, right int) view[T] {
	v.Data, v.Rows, v.Cols = v.Data[min(top*v.RowStride+left*v.ColStride, len(v.Data)):], bottom-top, right-left
	return v
}

// assign copies v, which has the size of m.
func (m matrix[T]) assign(v view[T]) {
	switch {
	case m.rows*m.cols <= 64:
		for i := range m.rows {
			for j := range m.cols {
				m.data[i*m.stride+j] = v.Data[i*v.RowStride+j*v.ColStride]
			}
		}
	case v.ColStride == 1:
		for i := range m.rows {
			copy(m.row(i), v.Data[i*v.RowStride:])
		}
	default:
		m.stop.Check()
		gemm.Copy(m.data, m.stride, v.Matrix)
	}
	if v.conjugated {
		m.conjugate()
	}
}

func (m *matrix[T]) conjugate() {
	for i := 0; isComplex(T(0)) && i < m.rows; i++ {
		conjugate(m.row(i))
	}
}

func (m matrix[T]) clone() matrix[T] { return m.copyOf(m.view()) }

func (m *matrix[T]) swapRows(i, j int) {
	a, b := m.row(i), m.row(j)
	for len(a) >= 32 {
		var spare [256]T
		n := copy(spare[:], a)
		copy(a, b[:n])
		copy(b, spare[:n])
		a, b = a[n:], b[n:]
	}
	for k := range a {
		a[k], b[k] = b[k], a[k]
	}
}

func (m *matrix[T]) negateColumn(j int) {
	for i := range m.rows {
		m.set(i, j, -m.at(i, j))
	}
}

func (m matrix[T]) addDiagonal(v T) {
	for i := range min(m.rows, m.cols) {
		m.data[i*m.stride+i] += v
	}
}

// clearUpper zeroes what lies above the diagonal of a square matrix.
func (m matrix[T]) clearUpper() {
	for i := range m.rows {
		clear(m.row(i)[i+1:])
	}
}

// mirrorLower makes m self-adjoint from its lower triangle.
func (m matrix[T]) mirrorLower() {
	const band = 16
	for lo := 0; lo < m.rows; lo += band {
		hi := min(lo+band, m.rows)
		for i := lo; i < hi; i++ {
			for j := lo; j < i; j++ {
				m.set(j, i, conj(m.at(i, j)))
			}
			m.set(i, i, ofReal[T](realPart(m.at(i, i))))
		}
		m.part(lo, hi, hi, m.cols).assign(m.part(hi, m.rows, lo, hi).adjoint())
	}
}

func (m matrix[T]) fillNaN() {
	for i := range m.rows {
		for j := range m.cols {
			m.set(i, j, ofReal[T](math.NaN()))
		}
	}
}

// norm is that of Frobenius.
func (m matrix[T]) norm() (length float64) {
	if m.stride == m.cols {
		return norm(m.data[:m.rows*m.cols])
	}
	for i := range m.rows {
		length = hypot(length, norm(m.row(i)))
	}
	return length
}

// shrink scales a matrix of that norm so that reflections cannot overflow float32, and returns what undoes that.
func (m matrix[T]) shrink(norm float64) (unit float64) {
	if !isSingle(T(0)) || norm < 0x1p100 {
		return 1
	}
	for i := range m.rows {
		scale(m.row(i), 0x1p-64)
	}
	return 0x1p64
}

// setProduct sets m to a·b.
func (m matrix[T]) setProduct(a, b view[T]) { m.multiply(&a, &b, false) }

// subtractProduct subtracts a·b from m.
func (m matrix[T]) subtractProduct(a, b view[T]) {
	if a.Cols > 0 {
		m.multiply(&a, &b, true)
	}
}

// product returns a·b.
func (s *space[T]) product(a, b view[T]) matrix[T] {
	m := s.empty(a.Rows, b.Cols)
	m.multiply(&a, &b, false)
	return m
}

// smallProduct is the most multiplications that take less time than a call of package gemm.
const smallProduct = 32

func (m *matrix[T]) multiply(a, b *view[T], subtract bool) {
	if work := m.rows * m.cols * (a.Cols + 1); work > smallProduct {
		p := gemm.Product[T]{Subtract: subtract, ConjugateA: a.conjugated, ConjugateB: b.conjugated, Stop: m.stop}
		p.C, p.A, p.B = m.view().Matrix, a.Matrix, b.Matrix
		if subtract {
			p.Residual = m.data
		}
		p.Run()
		return
	}
	for i := range m.rows {
		for j := range m.cols {
			var sum T
			for k := range a.Cols {
				x, y := a.Data[i*a.RowStride+k*a.ColStride], b.Data[k*b.RowStride+j*b.ColStride]
				if a.conjugated {
					x = conj(x)
				}
				if b.conjugated {
					y = conj(y)
				}
				sum += T(x * y) // not fused, as in axpy
			}
			if subtract {
				sum = m.at(i, j) - sum
			}
			m.set(i, j, sum)
		}
	}
}
