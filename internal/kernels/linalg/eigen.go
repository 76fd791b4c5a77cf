package linalg

import (
	"cmp"
	"slices"

	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	solver{shapes: eigenShapes, single: selfAdjointEig[float32], real: selfAdjointEig[float64],
		complex: selfAdjointEig[complex128], group: selfAdjointEigGroup, grad: selfAdjointEigGrad}.
		define("SelfAdjointEigV2", "BatchSelfAdjointEigV2")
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

// selfAdjointEig reads the lower triangle, and gives the eigenvalues in rising order.
func selfAdjointEig[T number](p problem[T]) error {
	a, v := p.in[0].clone(), p.out[1]
	a.mirrorLower()
	norm := a.norm()
	if p.poisoned(norm) {
		return nil
	}
	unit := a.shrink(norm)
	t, q := tridiagonalize(a, v.cols)
	if v.rows == 0 {
		mustConverge(t.eigenvalues(p.stop, p.epsilon))
		slices.Sort(t.main)
	} else {
		inner, order := newBasis(p.space, a.rows), p.iota(a.rows)
		mustConverge(t.diagonalizeSymmetric(&inner, p.epsilon))
		sortBy(t.main, order, 1)
		inner.flush()
		setColumns(v, &inner, order)
		q.apply(v.from(1, 0), false)
		orient(v, matrix[T]{})
	}
	scale(t.main, unit)
	setReals(p.out[0].data, t.main)
	return nil
}

// stackedEig is the oldest version, whose one output has the eigenvalues above the eigenvectors.
func stackedEig[T number](p problem[T]) error {
	n, both := p.in[0].rows, p.out[0].data
	p.out = []matrix[T]{p.wrap(both[:n], 1, n), p.wrap(both[n:], n, n)}
	return selfAdjointEig(p)
}

// eig gives the eigenvalues in order of rising magnitude, and eigenvectors of length 1.
func eig(p problem[complex128]) error {
	t, v := p.in[0].clone(), p.out[1]
	if p.poisoned(t.norm()) {
		return nil
	}
	n, qT := t.rows, schur(t, v.rows > 0)
	order := p.iota(n)
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(abs(t.at(i, i)), abs(t.at(j, j))) })
	for column, k := range order {
		p.out[0].data[column] = t.at(k, k)
	}
	if v.rows == 0 {
		return nil
	}
	vectors, least := p.zeros(n, n), max(0x1p-52*t.norm(), 0x1p-500) // those of t, as rows
	for column, k := range order {
		p.Check()
		x := vectors.row(column)[:k+1]
		x[k] = 1
		for i := k - 1; i >= 0; i-- {
			gap, sum := t.at(k, k)-t.at(i, i), complex128(0)
			if abs(gap) < least {
				gap = complex(least, 0)
			}
			for j, above := range t.row(i)[i+1 : k+1] {
				sum += above * x[i+1+j]
			}
			if x[i] = sum / gap; abs(x[i]) > 1e50 {
				divide(x, x[i])
			}
		}
		divide(x, complex(norm(x), 0))
	}
	v.setProduct(qT.transposed(), vectors.transposed())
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
