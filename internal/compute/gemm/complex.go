package gemm

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// A complex product is one real product with four times the multiplications, so it needs no kernels of its own. One
// operand is read in place, as a real matrix with twice the columns, and the other is rewritten to match. In this file R
// is the type of the parts of a T.

// multiplyComplex picks the form that moves fewer numbers.
func multiplyComplex[R float32 | float64, T complex64 | complex128](product *Product[T]) {
	product.check(nil)
	switch m, k, n := product.C.Rows, product.A.Cols, product.C.Cols; {
	case k == 0:
		product.epilogueOfZeros()
		return
	case m*n == 1 || m*(k+1)*n <= tinyComplex:
		sumByElements[R](product)
		return
	}
	p := *product
	if p.Bias == nil && p.C.Rows == 1 && !p.B.hasContiguousRows() {
		p.transpose()
	}
	m, k, n := p.C.Rows, p.A.Cols, p.C.Cols
	expanding, splitting := 2*k*n, m*k+2*m*n
	if !p.A.hasContiguousRows() {
		expanding += m * k
	}
	if !p.B.hasContiguousRows() {
		splitting += k * n
	}
	if expanding <= splitting {
		expandRight[R](&p)
	} else {
		splitLeft[R](&p)
	}
}

// tinyComplex is the most multiplications that take less time one by one than the rewriting of an operand.
const tinyComplex = 150

// sumByElements computes each sum by itself.
func sumByElements[R float32 | float64, T complex64 | complex128](p *Product[T]) {
	const run = 1 << 12
	a, b, aStep, bStep := partsOf[R](p.A.Data), partsOf[R](p.B.Data), 2*p.A.ColStride, 2*p.B.RowStride
	signA, signB := imaginarySign[R](p.ConjugateA), imaginarySign[R](p.ConjugateB)
	var sums [tinyComplex / 2]T
	row := partsOf[R](sums[:p.C.Cols])
	for i := range p.C.Rows {
		clear(row)
		for j := range p.C.Cols {
			x, y := 2*i*p.A.RowStride, 2*j*p.B.ColStride
			for left := p.A.Cols; left > 0; left -= run {
				if left > run {
					p.Stop.Check()
				}
				var reRe, reIm, imRe, imIm R
				for range min(left, run) {
					reRe, reIm, imRe, imIm = reRe+a[x]*b[y], reIm+a[x]*b[y+1], imRe+a[x+1]*b[y], imIm+a[x+1]*b[y+1]
					x, y = x+aStep, y+bStep
				}
				row[2*j], row[2*j+1] = row[2*j]+(reRe-signA*signB*imIm), row[2*j+1]+(signB*reIm+signA*imRe)
			}
		}
		p.finishAcross(i, 0, sums[:p.C.Cols])
	}
}

func partsOf[R float32 | float64, T complex64 | complex128](s []T) []R {
	return unsafe.Slice((*R)(unsafe.Pointer(unsafe.SliceData(s))), 2*len(s))
}

// realView returns m with each number as two columns. If that takes a copy, the caller releases the buffer.
func realView[R float32 | float64, T complex64 | complex128](m Matrix[T]) (Matrix[R], *scratch.Buffer) {
	var buffer *scratch.Buffer
	if !m.hasContiguousRows() {
		var data []T
		data, buffer = scratch.Get[T](m.Rows * m.Cols)
		Copy(data, m.Cols, m)
		m = RowMajor(data, m.Rows, m.Cols)
	}
	return Matrix[R]{partsOf[R](m.Data), m.Rows, 2 * m.Cols, 2 * m.RowStride, 1}, buffer
}

// imaginarySign returns what conjugating, or not, multiplies an imaginary part by.
func imaginarySign[R float32 | float64](conjugate bool) R { return R(1 - 2*flag(conjugate)) }

// expandRight follows each row of B with i times that row, for the imaginary parts in A to multiply.
func expandRight[R float32 | float64, T complex64 | complex128](p *Product[T]) {
	k, n := p.B.Rows, p.B.Cols
	data, buffer := scratch.Get[R](4 * k * n)
	defer buffer.Release()
	q := Product[R]{B: RowMajor(data, 2*k, 2*n), Subtract: p.Subtract, Serial: p.Serial, Stop: p.Stop}
	if 2*n <= maxDotCols && k >= minDotLength {
		q.B = RowMajor(data, 2*n, 2*k).Transposed()
	}
	b, signA, signB := partsOf[R](p.B.Data), imaginarySign[R](p.ConjugateA), imaginarySign[R](p.ConjugateB)
	down, across, step, meter := q.B.RowStride, q.B.ColStride, 2*p.B.ColStride, p.Stop.Meter()
	for i := range k {
		meter.Add(n)
		from, to := 2*i*p.B.RowStride, 2*i*down
		for range n {
			re, im := b[from], signB*b[from+1]
			data[to], data[to+across], data[to+down], data[to+down+across] = re, im, -signA*im, signA*re
			from, to = from+step, to+2*across
		}
	}
	var copied *scratch.Buffer
	q.A, copied = realView[R](p.A)
	defer copied.Release()
	q.C, _ = realView[R](p.C)
	q.Bias, q.Residual = partsOf[R](p.Bias), partsOf[R](p.Residual)
	q.Run()
}

// splitLeft multiplies B by the real and the imaginary parts of each row of A, and then joins the two results.
func splitLeft[R float32 | float64, T complex64 | complex128](p *Product[T]) {
	m, k, n := p.C.Rows, p.A.Cols, p.C.Cols
	data, buffer := scratch.Get[R](4*m*n + 2*m*k)
	defer buffer.Release()
	sums, split := data[:4*m*n], data[4*m*n:]
	a, step, meter := partsOf[R](p.A.Data), 2*p.A.ColStride, p.Stop.Meter()
	signA, signB := imaginarySign[R](p.ConjugateA), imaginarySign[R](p.ConjugateB)
	for i := range m {
		meter.Add(k)
		re, im, from := split[2*i*k:][:k], split[(2*i+1)*k:][:k], 2*i*p.A.RowStride
		for j := range re {
			re[j], im[j] = a[from+j*step], signA*a[from+j*step+1]
		}
	}
	q := Product[R]{C: RowMajor(sums, 2*m, 2*n), A: RowMajor(split, 2*m, k), Serial: p.Serial, Stop: p.Stop}
	var copied *scratch.Buffer
	q.B, copied = realView[R](p.B)
	defer copied.Release()
	q.Run()
	for i := range m {
		meter.Add(n)
		x, y := sums[4*i*n:][:2*n], sums[(4*i+2)*n:][:2*n]
		for j := 1; j < len(x); j += 2 {
			x[j-1], x[j] = x[j-1]-signB*y[j], signB*x[j]+y[j-1]
		}
		p.finishAcross(i, 0, unsafe.Slice((*T)(unsafe.Pointer(&x[0])), n))
	}
}
