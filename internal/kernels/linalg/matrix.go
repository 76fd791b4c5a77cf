package linalg

import (
	"math"
	"math/cmplx"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

// number is what every dtype is computed in.
type number interface{ float64 | complex128 }

func conj[T number](x T) T {
	if z, ok := any(&x).(*complex128); ok {
		*z = cmplx.Conj(*z)
	}
	return x
}

// parts returns the real and imaginary parts of x.
func parts[T number](x T) (re, im float64) {
	if z, ok := any(&x).(*complex128); ok {
		return real(*z), imag(*z)
	}
	return *any(&x).(*float64), 0
}

func realPart[T number](x T) float64 {
	re, _ := parts(x)
	return re
}

func abs[T number](x T) float64 {
	re, im := parts(x)
	if im == 0 {
		return math.Abs(re)
	}
	return math.Hypot(re, im)
}

func ofReal[T number](x float64) (y T) {
	if z, ok := any(&y).(*complex128); ok {
		*z = complex(x, 0)
	} else {
		*any(&y).(*float64) = x
	}
	return y
}

// vectorsFrom is the length from which a call of gonum's assembly pays.
const vectorsFrom = 12

// axpy adds a*x to y.
func axpy[T number](y []T, a T, x []T) {
	if reals, ok := any(&y).(*[]float64); ok && len(y) >= vectorsFrom {
		floats.AddScaled(*reals, realPart(a), (*any(&x).(*[]float64))[:len(y)])
		return
	}
	for i, v := range x[:len(y)] {
		y[i] += T(a * v) // not fused, so that the same real matrices are singular on every processor
	}
}

// dot does not conjugate.
func dot[T number](x, y []T) T {
	if reals, ok := any(&x).(*[]float64); ok && len(x) >= vectorsFrom {
		return ofReal[T](floats.Dot(*reals, (*any(&y).(*[]float64))[:len(x)]))
	}
	var sum T
	for i, v := range x {
		sum += v * y[i]
	}
	return sum
}

func scale[T number](x []T, by T) {
	for i := range x {
		x[i] *= by
	}
}

func divide[T number](x []T, by T) {
	for i := range x {
		x[i] /= by
	}
}

func conjugated[T number](x []T) []T {
	y := make([]T, len(x))
	for i, v := range x {
		y[i] = conj(v)
	}
	return y
}

// norm returns the Euclidean length of x, without overflow on the way. It is not finite unless all of x is.
func norm[T number](x []T) float64 {
	most, sum := 0.0, 0.0
	for _, v := range x {
		most = max(most, abs(v))
	}
	if most == 0 {
		return 0
	}
	for _, v := range x {
		re, im := parts(v)
		sum += re/most*(re/most) + im/most*(im/most)
	}
	return most * math.Sqrt(sum)
}

// matrix is a row-major matrix. It carries the kernel's Stop to the loops that work on it, and to its offspring.
type matrix[T number] struct {
	rows, cols int
	data       []T
	stop       team.Stop
}

// zeros obeys the limit on the size of a tensor.
func zeros[T number](stop team.Stop, rows, cols int) matrix[T] {
	return matrix[T]{rows, cols, dense.Data[T](dense.New(dense.DTypeOf[T](), rows, cols)), stop}
}

func identity[T number](stop team.Stop, rows, cols int) matrix[T] {
	m := zeros[T](stop, rows, cols)
	m.addDiagonal(1)
	return m
}

func (m matrix[T]) row(i int) []T     { return m.data[i*m.cols : (i+1)*m.cols] }
func (m matrix[T]) at(i, j int) T     { return m.data[i*m.cols+j] }
func (m matrix[T]) set(i, j int, v T) { m.data[i*m.cols+j] = v }
func (m matrix[T]) clone() matrix[T]  { return matrix[T]{m.rows, m.cols, slices.Clone(m.data), m.stop} }
func (m matrix[T]) finite() bool      { return norm(m.data) <= math.MaxFloat64 }

// column returns a copy of column j, from row i down.
func (m matrix[T]) column(i, j int) []T {
	x := make([]T, m.rows-i)
	for k := range x {
		x[k] = m.at(i+k, j)
	}
	return x
}

func (m matrix[T]) swapRows(i, j int) {
	a, b := m.row(i), m.row(j)
	for k := range a {
		a[k], b[k] = b[k], a[k]
	}
}

func (m matrix[T]) addDiagonal(v T) {
	for i := range min(m.rows, m.cols) {
		m.data[i*m.cols+i] += v
	}
}

// clearUpper zeroes what lies above the diagonal of a square matrix.
func (m matrix[T]) clearUpper() {
	for i := range m.rows {
		clear(m.row(i)[i+1:])
	}
}

func (m matrix[T]) fillNaN() {
	for i := range m.data {
		m.data[i] = ofReal[T](math.NaN())
	}
}

func (m matrix[T]) adjoint() matrix[T] {
	a := zeros[T](m.stop, m.cols, m.rows)
	for i := range m.rows {
		for j, v := range m.row(i) {
			a.set(j, i, conj(v))
		}
	}
	return a
}

func (m matrix[T]) times(other matrix[T]) matrix[T] {
	product := zeros[T](m.stop, m.rows, other.cols)
	if len(product.data) > 0 && m.cols > 0 {
		gemm.Mul(m.stop, product.view(), m.view(), other.view())
	}
	return product
}

func (m matrix[T]) view() gemm.Matrix[T] { return gemm.RowMajor(m.data, m.rows, m.cols) }
