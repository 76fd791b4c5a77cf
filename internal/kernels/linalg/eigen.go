package linalg

import (
	"cmp"
	"math"
	"math/cmplx"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	solver{shapes: eigenShapes, real: selfAdjointEig[float64], complex: selfAdjointEig[complex128],
		grad: selfAdjointEigGrad}.define("SelfAdjointEigV2", "BatchSelfAdjointEigV2")
	solver{shapes: stackedEigenShapes, real: stackedEig[float64]}.define("SelfAdjointEig", "BatchSelfAdjointEig")
	solver{shapes: eigenShapes, complex: eig, grad: eigGrad}.define("Eig")
}

func eigenShapes(s *op.Infer, in []size) [][]int {
	n := order(s, in[0])
	if !s.Bool("compute_v") {
		return [][]int{{n}}
	}
	return [][]int{{n}, {n, n}}
}

func stackedEigenShapes(s *op.Infer, in []size) [][]int {
	n := order(s, in[0])
	if n == op.Unknown {
		return [][]int{{n, n}}
	}
	return [][]int{{n + 1, n}}
}

// hessenberg overwrites a with Qᴴ a Q, which is real on its first subdiagonal and zero below, and returns Q's factors.
func hessenberg[T number](a matrix[T]) []reflector[T] {
	reflectors := make([]reflector[T], max(a.rows-1, 0))
	for k := range reflectors {
		reflectors[k] = clearBelow(a, k+1, k)
		reflectors[k].right(a, 0)
	}
	return reflectors
}

// selfAdjointEig reads the lower triangle, and gives the eigenvalues in rising order.
func selfAdjointEig[T number](p problem[T]) error {
	a, v := p.in[0], p.out[1]
	if mirrorLower(a); p.poisoned() {
		return nil
	}
	n, reflectors := a.rows, hessenberg(a)
	diagonal, below := make([]float64, n), make([]float64, n)
	for i := range n {
		diagonal[i], below[i] = realPart(a.at(i, i)), realPart(a.at(min(i+1, n-1), i))
	}
	below[n-1] = 0
	inner := identity[float64](a.stop, n, v.cols)
	if !diagonalizeTridiagonal(diagonal, below, inner) {
		return errNoConvergence()
	}
	if setReals(p.out[0], diagonal); v.rows > 0 {
		setReals(v, inner.adjoint().data)
		applyAll(reflectors, v)
	}
	return nil
}

// stackedEig is the oldest version, whose one output has the eigenvalues above the eigenvectors.
func stackedEig[T number](p problem[T]) error {
	n, both := p.in[0].rows, p.out[0].data
	p.out = []matrix[T]{{1, n, both[:n], p.Stop()}, {n, n, both[n:], p.Stop()}}
	return selfAdjointEig(p)
}

// schur overwrites a with an upper triangular t, and returns the unitary q for which a was q t qᴴ. It is the QR
// algorithm with Wilkinson's shift, and an odd one now and then to break a cycle.
func schur(a matrix[complex128]) (q matrix[complex128], err error) {
	const mostSweeps = 100 // for one eigenvalue
	n := a.rows
	q = applyAll(hessenberg(a), identity[complex128](a.stop, n, n))
	floor := 0x1p-106 * norm(a.data)
	for last, sweeps := n-1, 0; last > 0; {
		first := last
		for first > 0 && abs(a.at(first,
			first-1)) > floor+0x1p-53*(abs(a.at(first, first))+abs(a.at(first-1, first-1))) {
			first--
		}
		if first > 0 {
			a.set(first, first-1, 0)
		}
		if first == last {
			last, sweeps = last-1, 0
			continue
		}
		if sweeps++; sweeps > mostSweeps {
			return q, errNoConvergence()
		}
		a.stop.Check()
		shift := wilkinsonShift(a, last)
		if sweeps%10 == 0 {
			shift += cmplx.Rect(abs(a.at(last, last-1)), float64(sweeps))
		}
		rotate(a, q, first, a.at(first, first)-shift, a.at(first+1, first))
		for k := first + 1; k < last; k++ {
			rotate(a, q, k, a.at(k, k-1), a.at(k+1, k-1))
			a.set(k+1, k-1, 0)
		}
	}
	return q, nil
}

// wilkinsonShift returns the eigenvalue of the 2x2 block that ends at row i which is nearer to a[i,i].
func wilkinsonShift(a matrix[complex128], i int) complex128 {
	gap, above, below := (a.at(i-1, i-1)-a.at(i, i))/2, a.at(i-1, i), a.at(i, i-1)
	unit := complex(abs(gap)+abs(above)+abs(below), 0)
	gap, above, below = gap/unit, above/unit, below/unit
	root := cmplx.Sqrt(gap*gap + above*below)
	if abs(gap+root) > abs(gap-root) {
		root = -root
	}
	return a.at(i, i) + (gap+root)*unit
}

// rotate applies to coordinates k and k+1 of a and q the rotation that turns (x, y) onto the first of them.
func rotate(a, q matrix[complex128], k int, x, y complex128) {
	length := complex(math.Hypot(abs(x), abs(y)), 0)
	if length == 0 {
		return
	}
	x, y = x/length, y/length
	cx, cy := cmplx.Conj(x), cmplx.Conj(y)
	upper, lower := a.row(k), a.row(k+1)
	for j := max(k-1, 0); j < a.cols; j++ {
		upper[j], lower[j] = cx*upper[j]+cy*lower[j], x*lower[j]-y*upper[j]
	}
	for _, m := range []matrix[complex128]{{min(k+3, a.rows), a.cols, a.data, a.stop}, q} {
		for i := range m.rows {
			pair := m.row(i)[k:]
			pair[0], pair[1] = pair[0]*x+pair[1]*y, pair[1]*cx-pair[0]*cy
		}
	}
}

// eig gives the eigenvalues in order of rising magnitude, and eigenvectors of length 1.
func eig(p problem[complex128]) error {
	t, v := p.in[0], p.out[1]
	if p.poisoned() {
		return nil
	}
	q := op.Must(schur(t))
	order, least := xslices.Iota(t.rows), max(0x1p-52*norm(t.data), 0x1p-500)
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(abs(t.at(i, i)), abs(t.at(j, j))) })
	for column, k := range order {
		if p.out[0].data[column] = t.at(k, k); v.rows == 0 {
			continue
		}
		p.Check()
		x := make([]complex128, k+1)
		x[k] = 1
		for i := k - 1; i >= 0; i-- {
			gap := t.at(k, k) - t.at(i, i)
			if abs(gap) < least {
				gap = complex(least, 0)
			}
			if x[i] = dot(x[i+1:], t.row(i)[i+1:]) / gap; abs(x[i]) > 1e50 {
				divide(x, x[i])
			}
		}
		divide(x, complex(norm(x), 0))
		for i := range v.rows {
			v.set(i, column, dot(x, q.row(i)))
		}
	}
	return nil
}

// eigenvectors returns those of the forward op, which may not have computed them.
func eigenvectors(g algebra) op.Value {
	if g.Bool("compute_v") {
		return g.Output(1)
	}
	return g.Ops(g.Node.Op, g.Only("Tout"), g.Input(0))[1]
}

func selfAdjointEigGrad(g algebra) {
	v, middle := eigenvectors(g), g.Op("MatrixDiag", g.Upstream(0))
	if g.Bool("compute_v") {
		middle = g.Add(middle, g.Mul(g.inverseGaps(g.Output(0)), g.adjointTimes(v, g.Upstream(1))))
	}
	g.Set(0, g.halfLower(g.plusAdjoint(g.timesAdjoint(g.times(v, middle), v))))
}

// eigGrad follows Boeddeker et al., "On the computation of complex-valued gradients".
func eigGrad(g algebra) {
	v, middle := eigenvectors(g), g.Op("MatrixDiag", g.Upstream(0))
	if g.Bool("compute_v") {
		vdv := g.adjointTimes(v, g.Upstream(1))
		stretch := g.Op("MatrixDiagPart", g.half(g.plusAdjoint(vdv))) // which normalizing takes away
		turn := g.Sub(vdv, g.scaleColumns(g.adjointTimes(v, v), stretch))
		middle = g.Add(middle, g.Mul(g.Conj(g.inverseGaps(g.Output(0))), turn))
	}
	da := g.OpWith("MatrixSolve", op.Attrs{"adjoint": true}, v, g.timesAdjoint(middle, v))
	g.Set(0, g.Cast(da, g.Type("T")))
}
