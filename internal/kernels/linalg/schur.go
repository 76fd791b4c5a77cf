package linalg

import (
	"math"
	"math/cmplx"

	"github.com/runnel-ml/runnel/internal/compute/factor"
)

// schur overwrites a with an upper triangular t, and returns the transpose of the unitary q for which a was q·t·qᴴ. Unless
// whole is set, it finds only the diagonal of t. It is the QR algorithm with Wilkinson's shift, and an odd one now and
// then to break a cycle.
func schur(a matrix[complex128], whole bool) (qT matrix[complex128]) {
	const mostSweeps = 100 // for one eigenvalue
	n, h := a.rows, hessenberg(a)
	if whole {
		q := a.zeros(n, n)
		q.addDiagonal(1)
		h.apply(q.from(1, 1), true)
		qT = a.copyOf(q.transposed())
	}
	floor, turns := 0x1p-106*a.norm(), make([]factor.Turn, n)
	negligible := func(i int) bool {
		return taxicab(a.at(i, i-1)) <= floor+a.epsilon/4*(taxicab(a.at(i, i))+taxicab(a.at(i-1, i-1)))
	}
	for last, sweeps := n-1, 0; last > 0; {
		first := last
		for first > 0 && !negligible(first) {
			first--
		}
		if first > 0 {
			a.set(first, first-1, 0)
		}
		if first == last {
			last, sweeps = last-1, 0
			continue
		}
		sweeps++
		mustConverge(sweeps <= mostSweeps)
		a.stop.Check()
		shift := wilkinsonShift(a, last)
		if sweeps%10 == 0 {
			shift += cmplx.Rect(abs(a.at(last, last-1)), float64(sweeps))
		}
		top, right := first, last+1
		if whole {
			top, right = 0, n
		}
		block := a.part(top, last+1, top, right)
		sweepSchur(&block, first-top, shift, turns[:last-first])
		for k := first; whole && k < last; k++ {
			turns[k-first].Apply(qT.row(k), qT.row(k+1))
		}
	}
	return qT
}

func overReal(z complex128, x float64) complex128 { return complex(real(z)/x, imag(z)/x) }

func taxicab(z complex128) float64 { return math.Abs(real(z)) + math.Abs(imag(z)) }

// wilkinsonShift returns the eigenvalue of the 2x2 block that ends at row i which is nearer to a[i,i].
func wilkinsonShift(a matrix[complex128], i int) complex128 {
	gap, above, below := (a.at(i-1, i-1)-a.at(i, i))/2, a.at(i-1, i), a.at(i, i-1)
	unit := taxicab(gap) + taxicab(above) + taxicab(below)
	gap, above, below = overReal(gap, unit), overReal(above, unit), overReal(below, unit)
	root := cmplx.Sqrt(gap*gap + above*below)
	if real(gap)*real(root)+imag(gap)*imag(root) > 0 {
		root = -root
	}
	return a.at(i, i) + (gap+root)*complex(unit, 0)
}

// sweepSchur is one step on the rows of a from first on, and leaves the rotations of its columns in turns. It factors the shifted block
// as QR, and then multiplies by Q from the right.
func sweepSchur(a *matrix[complex128], first int, shift complex128, turns []factor.Turn) {
	block := a.from(first, first)
	block.addDiagonal(-shift)
	for k := range turns {
		turns[k] = turnOnto(block.at(k, k), block.at(k+1, k))
		turns[k].Apply(block.row(k)[k:], block.row(k + 1)[k:])
		block.set(k+1, k, 0)
	}
	for k, t := range turns {
		turns[k] = t.Conjugate()
	}
	var rows [factor.SweepRows][]complex128
	for top := 0; top < a.rows; top += len(rows) {
		from := max(top-1-first, 0) // the rows are zero before that
		for i := range rows {
			rows[i] = a.row(min(top+i, a.rows-1))[first+from:]
		}
		factor.Sweep(&rows, turns[from:])
	}
	block.addDiagonal(shift)
}

// turnOnto returns the rotation that leaves zero of y.
func turnOnto(x, y complex128) factor.Turn {
	size := abs(x)
	if size < 0x1p-1000 && abs(y) < 0x1p-500 && y != 0 { // too few bits are left for a unit vector
		return turnOnto(x*0x1p100, y*0x1p100)
	}
	if size < 0x1p-1000 {
		return factor.Turn{S: 1}
	}
	length, phase := hypot(size, abs(y)), overReal(x, size)
	return factor.Turn{C: size / length, S: phase * overReal(cmplx.Conj(y), length)}
}
