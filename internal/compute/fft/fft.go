// Package fft computes discrete Fourier transforms of any length. A complex number is a real and an imaginary part, one
// after the other, and strides count such parts. No count or length may be zero.
//
// Each lane of a vector holds another line, so butterflies need no shuffles. A line that is long or alone is folded into
// a matrix, whose columns fill the lanes.
package fft

import "github.com/runnel-ml/runnel/internal/base/team"

//go:generate go -C ../../../tools run ./asmgen/fft

// Float is the type of a part, in which the transform is computed.
type Float interface{ float32 | float64 }

// Rows sets count lines of n complex numbers in dst to scale times the transforms of those in x, which may be dst.
func Rows[T Float](stop team.Stop, dst, x []T, count, n int, inverse bool, scale T) {
	k := kernelsOf[T](kernels)
	key := planKey{k, complexRows, n, few(k, count)}
	p, home := borrow(key, func() rowPlan[T] { return newRowPlan[T](stop, k, n, key.few) })
	defer home.Put(p)
	p.Rows(stop, lines[T]{dst, 2 * n}, lines[T]{x, 2 * n}, count, direction[T]{inverse, scale})
}

// Columns replaces the columns of count matrices of n by width complex numbers with their transforms.
func Columns[T Float](stop team.Stop, data []T, count, n, width int, inverse bool) {
	const longestColumn = 16 * longestRow
	k, d := kernelsOf[T](kernels), direction[T]{inverse, 1}
	if smooth(n) && n <= longestColumn && (n <= shortRow || !few(k, width)) {
		p, home := borrow(planKey{k, complexColumns, n, false}, func() *passes[T] { return newPasses[T](stop, k, n) })
		defer home.Put(p)
		p.columns(stop, data, count, width, d)
		return
	}
	key := planKey{k, complexRows, n, few(k, count*width)}
	p, home := borrow(key, func() rowPlan[T] { return newRowPlan[T](stop, k, n, key.few) })
	defer home.Put(p)
	eachGroup(stop, count*width, p.Group(), 2*n, func(room lines[T], at, count int) {
		rows := pairs[T](first(room.data, 2*count*n), count*n)
		column := func(i int) []pair[T] {
			return pairs[T](first(data[2*(i/width*n*width+i%width):], 2*(n-1)*width+2), (n-1)*width+1)
		}
		for i := range count {
			for j, x := 0, column(at+i); j < n; j++ {
				rows[i*n+j] = x[j*width]
			}
		}
		p.Rows(stop, room, room, count, d)
		for i := range count {
			for j, x := 0, column(at+i); j < n; j++ {
				x[j*width] = rows[i*n+j]
			}
		}
	})
}

// Real sets count lines of n/2+1 complex numbers in dst to the first coefficients of lines of n real numbers in x, which
// start stride apart.
func Real[T Float](stop team.Stop, dst, x []T, count, n, stride int) {
	k := kernelsOf[T](kernels)
	key := planKey{k, realRows, n, few(k, count)}
	p, home := borrow(key, func() *realPlan[T] { return newRealPlan[T](stop, k, n, key.few) })
	defer home.Put(p)
	p.forward(stop, lines[T]{dst, n/2*2 + 2}, lines[T]{x, stride}, count)
}

// InverseReal sets count lines of n real numbers in dst to scale times the inverse transforms of lines of n/2+1
// coefficients in x, which start stride apart. It ignores the imaginary parts that a real line's transform cannot have.
func InverseReal[T Float](stop team.Stop, dst, x []T, count, n, stride int, scale T) {
	k := kernelsOf[T](kernels)
	key := planKey{k, realRows, n, few(k, count)}
	p, home := borrow(key, func() *realPlan[T] { return newRealPlan[T](stop, k, n, key.few) })
	defer home.Put(p)
	p.inverse(stop, lines[T]{dst, n}, lines[T]{x, stride}, count, direction[T]{true, scale})
}
