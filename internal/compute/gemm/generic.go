package gemm

import (
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// genericCols is the width of the strip of B that a plain product sweeps at a time.
const genericCols = 256

// runGeneric computes a product without its activation, on plain loops.
func runGeneric[T Number](product *Product[T]) {
	p := *product
	if p.B.ColStride != 1 && p.B.Cols > 1 {
		data, buffer := scratch.Get[T](p.B.Rows * p.B.Cols)
		defer buffer.Release()
		Copy(data, p.B.Cols, p.B)
		p.B = RowMajor(data, p.B.Rows, p.B.Cols)
	}
	if p.Serial {
		p.plainRows(0, p.C.Rows)
		return
	}
	p.Stop.For(p.C.Rows, max(4, team.Grain(p.A.Cols*p.C.Cols)), p.plainRows)
}

// plainRows computes rows [lo, hi) of C.
func (p *Product[T]) plainRows(lo, hi int) {
	var buffer [genericCols]T
	runs := p.Windows.Runs
	if runs == nil {
		runs = oneRun[:]
	}
	length := p.A.Cols / max(1, len(runs))
	for j := 0; j < p.C.Cols; j += genericCols {
		sums := buffer[:min(genericCols, p.C.Cols-j)]
		for i := lo; i < hi; i++ {
			p.Stop.Check()
			clear(sums)
			row := i * p.A.RowStride
			if p.Windows.Rows != nil {
				row = p.Windows.Rows[i] / SizeOf[T]()
			}
			for r, run := range runs {
				if length > 0 {
					a, b := p.A.Data[row+run/SizeOf[T]():], p.B.Data[r*length*p.B.RowStride+j:]
					addRows(sums, a, b, length, p.A.ColStride, p.B.RowStride)
				}
			}
			if p.Bias != nil {
				Add(sums, p.Bias[j:])
			}
			if p.Residual != nil {
				Add(sums, p.Residual[i*p.C.RowStride+j:])
			}
			copy(p.C.Data[i*p.C.RowStride+j:], sums)
		}
	}
}

// addRows adds to sums the first n rows of b, each times its element of a.
func addRows[T Number](sums, a, b []T, n, aStep, bStep int) {
	row := func(k int) (T, []T) { return a[k*aStep], b[k*bStep:][:len(sums)] }
	k := 0
	for ; k+4 <= n; k += 4 {
		x0, b0 := row(k)
		x1, b1 := row(k + 1)
		x2, b2 := row(k + 2)
		x3, b3 := row(k + 3)
		for j := range sums {
			sums[j] += x0*b0[j] + x1*b1[j] + (x2*b2[j] + x3*b3[j])
		}
	}
	for ; k < n; k++ {
		x, y := row(k)
		for j := range sums {
			sums[j] += x * y[j]
		}
	}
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
