package fft

import (
	"math/bits"
	"math/cmplx"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// folded fills the lanes with parts of one line. It takes the line for a matrix, transforms its columns, transposes and
// twiddles it, and transforms its columns again.
type folded[T Float] struct {
	down, across *passes[T]
	twiddles     []T // laid out as the transposed matrix
}

func newFolded[T Float](stop team.Stop, k *laneKernels, n int) *folded[T] {
	height := 1
	for side := 2; side*side <= n; side++ {
		if n%side == 0 {
			height = side
		}
	}
	return &folded[T]{
		newPasses[T](stop, k, height), newPasses[T](stop, k, n/height),
		table[T](stop, n, func(i int) complex128 { return root(i/height*(i%height), n) }),
	}
}

func (f *folded[T]) Group() int { return 1 }

func (f *folded[T]) Rows(stop team.Stop, dst, x lines[T], count int, d direction[T]) {
	n := len(f.twiddles) / 2
	stop.For(count, team.Grain(8*n), func(lo, hi int) {
		matrix, buffer := scratch.Get[T](2 * n)
		defer buffer.Release()
		for i := lo; i < hi; i++ {
			f.line(stop, dst.row(i)[:2*n], x.row(i), matrix, d)
		}
	})
}

func (f *folded[T]) line(stop team.Stop, dst, x, matrix []T, d direction[T]) {
	height, width := f.down.n, f.across.n
	f.down.eachRows(stop, width, func(w panels[T], at, count int) {
		w.loadColumns(w.splitInOrder, lines[T]{x[2*at:], 2 * width}, count, height)
		f.down.transform(&w, direction[T]{d.inverse, 1})
		part := matrix[2*at*height:][:2*count*height]
		w.storeRows(lines[T]{part, 2 * height}, count, 2*height, 1)
		multiply(w.laneKernels, part, part, f.twiddles[2*at*height:], d.inverse)
	})
	f.across.eachRows(stop, height, func(w panels[T], at, count int) {
		w.loadColumns(w.split, lines[T]{matrix[2*at:], 2 * height}, count, width)
		f.across.transform(&w, d)
		w.storeColumns(lines[T]{dst[2*at:], 2 * height}, count, width)
	})
}

// multiply sets dst to the products of the complex numbers in x and those in y, or their conjugates.
func multiply[T Float](k *laneKernels, dst, x, y []T, conjugate bool) {
	const piece = 1 << 16 // bounds the time in assembly
	for len(dst) > 0 {
		if len(dst) < 2*k.lanes {
			k = kernelsOf[T](portable)
		}
		count := min(len(dst), piece) / (2 * k.lanes)
		n, kernel := 2*k.lanes*count, k.multiply
		if conjugate {
			kernel = k.multiplyConjugate
		}
		kernel(scratch.OnStack(&productArgs{first(dst, n), first(x, n), first(y, n), count}))
		dst, x, y = dst[n:], x[n:], y[n:]
	}
}

// chirp transforms a line of any length, as a convolution with a chirp at a length that has butterflies (Bluestein's
// algorithm).
type chirp[T Float] struct {
	*laneKernels
	padded        rowPlan[T]
	chirp, filter []T
}

func newChirp[T Float](stop team.Stop, k *laneKernels, n int, few bool) *chirp[T] {
	whole := 1 << bits.Len(uint(2*n-2))
	sizes := []int{whole / 8 * 5, whole / 4 * 3, whole}
	size := sizes[slices.IndexFunc(sizes, func(size int) bool { return size >= 2*n-1 })]
	wave := func(i int) complex128 { return root(int(int64(i)*int64(i)%int64(2*n)), 2*n) }

	// The filter is transformed in double precision, so that it adds one rounding to the error.
	filter := lines[float64]{data: table[float64](stop, size, func(i int) complex128 {
		if i = min(i, size-i); i < n {
			return cmplx.Conj(wave(i))
		}
		return 0
	})}
	newRowPlan[float64](stop, &kernels.float64, size, true).
		Rows(stop, filter, filter, 1, direction[float64]{false, 1 / float64(size)})
	return &chirp[T]{
		k, newRowPlan[T](stop, k, size, few), table[T](stop, n, wave),
		table[T](stop, size, func(i int) complex128 { return complex(filter.data[2*i], filter.data[2*i+1]) }),
	}
}

func (c *chirp[T]) Group() int { return c.padded.Group() }

// The filter is symmetric, so its conjugate and the chirp's give the inverse.
func (c *chirp[T]) Rows(stop team.Stop, dst, x lines[T], count int, d direction[T]) {
	width := len(c.chirp)
	eachGroup(stop, count, c.Group(), len(c.filter), func(padded lines[T], at, count int) {
		for i := range count {
			multiply(c.laneKernels, padded.row(i)[:width], x.row(at+i), c.chirp, d.inverse)
			clear(padded.row(i)[width:padded.stride])
		}
		c.padded.Rows(stop, padded, padded, count, direction[T]{false, 1})
		for i := range count {
			multiply(c.laneKernels, padded.row(i)[:padded.stride], padded.row(i), c.filter, d.inverse)
		}
		c.padded.Rows(stop, padded, padded, count, direction[T]{true, d.scale})
		for i := range count {
			multiply(c.laneKernels, dst.row(at + i)[:width], padded.row(i), c.chirp, d.inverse)
		}
	})
}

// eachGroup calls body in parallel for each group of count lines, with room for so many lines of width numbers.
func eachGroup[T Float](stop team.Stop, count, group, width int, body func(room lines[T], at, count int)) {
	stop.For(count, group*team.Grain(4*group*width), func(lo, hi int) {
		room, buffer := scratch.Get[T](min(group, count) * width)
		defer buffer.Release()
		for at := lo; at < hi; at += group {
			body(lines[T]{room, width}, at, min(group, hi-at))
		}
	})
}
