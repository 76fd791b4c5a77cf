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
	// filter is for two dimensions, from the taps to every plane.
	filter gemm.Matrix[float32]
}

// A tiling is the sizes of a Winograd method.
type tiling struct {
	side, window int // of a tile of output, and of the filter
}

var tilings = [...]tiling{{2, 3}, {4, 3}, {2, 5}}

func (m Method) side() int   { return tilings[m-methodWinograd2].side }
func (m Method) window() int { return tilings[m-methodWinograd2].window }
func (m Method) taps() int   { return m.window() * m.window() }

// patch returns the side of the input that a tile reads.
func (m Method) patch() int  { return m.side() + m.window() - 1 }
func (m Method) planes() int { return m.patch() * m.patch() }

var allMatrices = sync.OnceValue(func() [len(tilings)]*winogradMatrices {
	five := []float64{0, nearPoint, -nearPoint, farPoint, -farPoint}
	return [...]*winogradMatrices{tilings[0].interpolate(0, 1, -1), tilings[1].interpolate(five...), tilings[2].interpolate(five...)}
})

func (m Method) matrices() *winogradMatrices { return allMatrices()[m-methodWinograd2] }

// interpolate derives the matrices by Lagrange interpolation at the points and at infinity.
func (t tiling) interpolate(points ...float64) *winogradMatrices {
	taps := t.window * t.window
	n := len(points) + 1
	zeros := func(rows, cols int) gemm.Matrix[float32] {
		return gemm.RowMajor(make([]float32, rows*cols), rows, cols)
	}
	m := &winogradMatrices{zeros(n, n), zeros(t.side, n), zeros(n*n, taps)}
	filter := make([][5]float64, n)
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
			for k := range t.window {
				filter[i][k] = scale * math.Pow(points[i], float64(k))
			}
			for k := range t.side {
				m.output.Data[k*n+i] = float32(math.Pow(points[i], float64(k)))
			}
		}
	}
	filter[n-1][t.window-1], m.output.Data[t.side*n-1] = 1, 1
	for plane := range n * n {
		for tap := range taps {
			m.filter.Data[plane*taps+tap] = float32(filter[plane/n][tap/t.window] * filter[plane%n][tap%t.window])
		}
	}
	return m
}
