package conv

import (
	"math"
	"sync"

	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

// winogradMatrices define a Winograd method in one dimension: output·((filter·w) ⊙ (input·x)) convolves x with w.
// Assembly kernels have the input and output matrices built in.
type winogradMatrices struct {
	input, output gemm.Matrix[float32]
	// filter is for two dimensions, from the nine taps to every plane.
	filter gemm.Matrix[float32]
}

var (
	matrices2 = sync.OnceValue(func() *winogradMatrices { return interpolate(0, 1, -1) })
	matrices4 = sync.OnceValue(func() *winogradMatrices {
		return interpolate(0, nearPoint, -nearPoint, farPoint, -farPoint)
	})
)

func (m Method) matrices() *winogradMatrices {
	if m == methodWinograd2 {
		return matrices2()
	}
	return matrices4()
}

// interpolate derives the matrices by Lagrange interpolation at the points and at infinity.
func interpolate(points ...float64) *winogradMatrices {
	n := len(points) + 1
	zeros := func(rows, cols int) gemm.Matrix[float32] {
		return gemm.RowMajor(make([]float32, rows*cols), rows, cols)
	}
	m := &winogradMatrices{zeros(n, n), zeros(n-2, n), zeros(n*n, 9)}
	filter := make([][3]float64, n)
	for i := range n {
		basis, scale := m.input.Data[i*n:][:n], 1.0 // the polynomial that vanishes at the other points
		basis[0] = 1
		for j, q := range points {
			if j == i {
				continue
			}
			for k := n - 1; k > 0; k-- {
				basis[k] = basis[k-1] - float32(q)*basis[k]
			}
			basis[0] *= float32(-q)
			if i < len(points) {
				scale /= points[i] - q
			}
		}
		if i < len(points) {
			filter[i] = [3]float64{scale, scale * points[i], scale * points[i] * points[i]}
			for k := range n - 2 {
				m.output.Data[k*n+i] = float32(math.Pow(points[i], float64(k)))
			}
		}
	}
	filter[n-1][2], m.output.Data[(n-2)*n-1] = 1, 1
	for plane := range n * n {
		for tap := range 9 {
			m.filter.Data[plane*9+tap] = float32(filter[plane/n][tap/3] * filter[plane%n][tap%3])
		}
	}
	return m
}
