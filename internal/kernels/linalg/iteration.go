package linalg

import (
	"math"
	"slices"
	"sync/atomic"

	"gonum.org/v1/gonum/blas"
	blasgonum "gonum.org/v1/gonum/blas/gonum"
	"gonum.org/v1/gonum/lapack/gonum"
)

// These are the iterations that end a decomposition, once reflections have left two or three real diagonals. Their
// work is cubic, and a call of LAPACK's routines for it cannot be stopped.

// diagonalizeTridiagonal replaces the diagonal of a symmetric matrix by its eigenvalues, in rising order, and reports
// whether they converged. It rotates the rows of vectors, which turns an identity into the eigenvectors, as rows. It is
// the implicit QR algorithm with Wilkinson's shift, and destroys below.
func diagonalizeTridiagonal(diagonal, below []float64, vectors matrix[float64]) bool {
	const mostSweeps = 30 // for each eigenvalue
	n, largest := len(diagonal), 0.0
	for i := range n {
		largest = max(largest, math.Abs(diagonal[i]), math.Abs(below[i]))
	}
	_, exponent := math.Frexp(largest)
	for i := range n {
		diagonal[i], below[i] = math.Ldexp(diagonal[i], -exponent), math.Ldexp(below[i], -exponent)
	}
	negligible := func(i int) bool {
		return below[i]*below[i] <= 0x1p-106*math.Abs(diagonal[i]*diagonal[i+1])+0x1p-1022
	}
	for last, sweeps := n-1, 0; last > 0; {
		first := last
		for first > 0 && !negligible(first-1) {
			first--
		}
		if first > 0 {
			below[first-1] = 0
		}
		if first == last {
			last--
			continue
		}
		if sweeps++; sweeps > mostSweeps*n {
			return false
		}
		vectors.stop.Check()
		sweep(diagonal, below, vectors, first, last)
	}
	for i := range n {
		least := i + slices.Index(diagonal[i:], slices.Min(diagonal[i:]))
		diagonal[least], diagonal[i] = diagonal[i], math.Ldexp(diagonal[least], exponent)
		vectors.swapRows(i, least)
	}
	return true
}

// sweep is one step of QR on the block from first to last: it chases a bulge down the diagonal.
func sweep(d, e []float64, vectors matrix[float64], first, last int) {
	gap, corner := (d[last-1]-d[last])/2, e[last-1]
	shift := d[last] - corner*(corner/(gap+math.Copysign(math.Hypot(gap, corner), gap)))
	x, bulge := d[first]-shift, e[first]
	for k := first; k < last && bulge != 0; k++ {
		length := math.Hypot(x, bulge)
		c, s := x/length, bulge/length
		if k > first {
			e[k-1] = length
		}
		turn := s*(d[k+1]-d[k]) + 2*c*e[k]
		d[k], d[k+1], e[k] = d[k]+s*turn, d[k+1]-s*turn, c*turn-e[k]
		if k+1 < last {
			x, bulge, e[k+1] = e[k], s*e[k+1], c*e[k+1]
		}
		blasgonum.Implementation{}.Drot(vectors.cols, vectors.row(k), 1, vectors.row(k+1), 1, c, s)
	}
}

// diagonalizeBidiagonal returns the singular values of an upper bidiagonal matrix, or nil if they did not converge.
// It turns u and vt, which are identities or empty, into the singular vectors.
//
// The rotations depend on the diagonals alone, and act on each row of u and each column of vt by itself. So the
// iteration is repeated for strips of those, which are short enough to stop between, and which the team shares.
func diagonalizeBidiagonal(diagonal, above []float64, u, vt matrix[float64]) (values []float64) {
	const strip = 64
	var failed atomic.Bool
	n, stride := len(diagonal), max(u.rows, 1)
	u.stop.For(stride, strip, func(lo, hi int) {
		d, e, count := slices.Clone(diagonal), slices.Clone(above), min(hi, u.rows)-lo
		if !(gonum.Implementation{}).Dbdsqr(blas.Upper, n, count, count, 0, d, e,
			vt.data[lo:], stride, u.data[lo*stride:], stride, nil, 1, make([]float64, 4*n)) {
			failed.Store(true)
		}
		if lo == 0 {
			values = d
		}
	})
	if failed.Load() {
		return nil
	}
	return values
}
