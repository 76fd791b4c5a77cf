package linalg

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/factor"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	solver{shapes: luShapes, single: luOp[float32], real: luOp[float64],
		complex: luOp[complex128], group: luGroup}.define("Lu")
	solver{shapes: scalarShapes, single: determinant[float32], real: determinant[float64],
		complex: determinant[complex128], group: determinantGroup, grad: determinantGrad}.
		define("MatrixDeterminant", "BatchMatrixDeterminant", "LogMatrixDeterminant")
	solver{shapes: squareShapes, single: solve[float32], real: solve[float64],
		complex: solve[complex128], group: solveGroup, grad: inverseGrad}.
		define("MatrixInverse", "BatchMatrixInverse")
	solver{shapes: solveShapes, single: solve[float32], real: solve[float64],
		complex: solve[complex128], group: solveGroup, grad: solveGrad}.
		define("MatrixSolve", "BatchMatrixSolve")
}

func luShapes(s *op.Infer, in []size) [][]int {
	n := order(s, in[0])
	return [][]int{{n, n}, {n}}
}

func scalarShapes(s *op.Infer, in []size) [][]int {
	order(s, in[0])
	return [][]int{nil, nil}
}

func solveShapes(s *op.Infer, in []size) [][]int { return rightSide(s, order(s, in[0]), in[1]) }

// rightSide returns the shape of the solution of n equations in n unknowns.
func rightSide(s *op.Infer, n int, rhs size) [][]int {
	return [][]int{{s.Same("the order of the matrix and the number of rows of rhs", n, rhs.rows), rhs.cols}}
}

// An elimination overwrites a square matrix with its factors, L below the diagonal and U on and above it, by partial
// pivoting.
type elimination[T number] struct {
	a     matrix[T]
	order []int     // the row of the original that each row of LU equals
	sign  T         // of that permutation
	panel matrix[T] // room for some columns, as rows
}

// panelWidth is how many columns are eliminated one by one. Products in them are rounded before they are subtracted, so
// up to this order equal rows leave a pivot of exactly zero.
const panelWidth = 16

func factorLU[T number](a matrix[T]) elimination[T] {
	e := elimination[T]{a, a.iota(a.rows), 1, a.empty(min(a.rows, panelWidth), a.rows)}
	e.columns(0, a.rows)
	return e
}

// columns eliminates in columns [lo, hi) alone, but exchanges whole rows.
func (e *elimination[T]) columns(lo, hi int) {
	if hi-lo <= panelWidth {
		e.oneByOne(lo, hi)
		return
	}
	a, mid := &e.a, lo+ints.RoundUp((hi-lo)/2, panelWidth)
	e.columns(lo, mid)
	u := a.part(lo, mid, mid, hi)
	triangle[T]{a.part(lo, mid, lo, mid).view(), factor.Triangle{Lower: true, Unit: true}}.solve(u)
	a.part(mid, a.rows, mid, hi).subtractProduct(a.part(mid, a.rows, lo, mid).view(), u.view())
	e.columns(mid, hi)
}

func (e *elimination[T]) oneByOne(lo, hi int) {
	columns := e.a.part(lo, e.a.rows, lo, hi)
	p := e.panel.part(0, columns.cols, 0, columns.rows)
	p.assign(columns.transposed())
	for k := range p.rows {
		column := p.row(k)[k:]
		if pivot := k + largest(column); pivot != k {
			for j := range p.rows {
				other := p.row(j)
				other[k], other[pivot] = other[pivot], other[k]
			}
			if p.rows < e.a.cols {
				e.a.swapRows(lo+k, lo+pivot)
			}
			e.order[lo+k], e.order[lo+pivot], e.sign = e.order[lo+pivot], e.order[lo+k], -e.sign
		}
		if column[0] == 0 {
			continue
		}
		if divideByPivot(column); len(column) > 8 {
			p.from(k+1, k+1).subtractProduct(p.part(k+1, p.rows, k, k+1).view(), asRow(column[1:]))
			continue
		}
		for j := k + 1; j < p.rows; j++ {
			other := p.row(j)[k:]
			axpy(other[1:], -other[0], column[1:])
		}
	}
	columns.assign(p.transposed())
}

// divideByPivot divides the rest of a column by its first element. Those that equal it become exactly 1, which complex
// division does not promise.
func divideByPivot[T number](column []T) {
	pivot := column[0]
	if !isComplex(pivot) {
		divide(column[1:], pivot)
		return
	}
	divide(column, pivot)
	for i, x := range column[1:] {
		if x == column[0] {
			column[1+i] = 1
		}
	}
	column[0] = pivot
}

// checkPivots takes n pivots that lie step apart.
func checkPivots[T number](data []T, n, step int) error {
	for k := range n {
		if ok := abs(data[k*step]) > 0; !ok {
			return status.Invalidf("the matrix is not invertible: pivot %d is %v", k, data[k*step])
		}
	}
	return nil
}

func luOp[T number](p problem[T]) error {
	lu := p.out[0]
	copy(lu.data, p.in[0].data)
	for i, row := range factorLU(lu).order {
		p.out[1].data[i] = ofReal[T](float64(row))
	}
	return checkPivots(lu.data, lu.rows, lu.stride+1)
}

// determinant multiplies as a sum of logarithms, which cannot overflow on the way.
func determinant[T number](p problem[T]) error {
	a, logAbs := p.in[0].clone(), 0.0
	sign := factorLU(a).sign
	for k := range a.rows {
		pivot := a.at(k, k)
		logAbs += math.Log(abs(pivot))
		switch re, im := parts(pivot); {
		case pivot == 0:
			sign *= pivot
		case im == 0 && math.IsInf(re, 0):
			sign *= ofReal[T](math.Copysign(1, re))
		default:
			sign *= pivot / ofReal[T](abs(pivot))
		}
	}
	if len(p.out) == 1 {
		p.out[0].data[0] = sign * ofReal[T](math.Exp(logAbs))
	} else {
		p.out[0].data[0], p.out[1].data[0] = sign, ofReal[T](logAbs)
	}
	return nil
}

// solve takes the identity for the right side if there is none.
func solve[T number](p problem[T]) error {
	given, x := p.in[0].view(), p.out[0]
	if p.Node.Bool("adjoint") {
		given = given.adjoint()
	}
	a := p.copyOf(given)
	order := factorLU(a).order
	if err := checkPivots(a.data, a.rows, a.stride+1); err != nil {
		return err
	}
	for i, row := range order {
		if len(p.in) > 1 {
			copy(x.row(i), p.in[1].row(row))
		} else {
			x.set(i, row, 1)
		}
	}
	triangle[T]{a.view(), factor.Triangle{Lower: true, Unit: true}}.solve(x)
	triangle[T]{view: a.view()}.solve(x)
	return nil
}

func determinantGrad(g algebra) {
	weight := g.Upstream(len(g.Outputs) - 1)
	if len(g.Outputs) == 1 {
		weight = g.Mul(weight, g.Output(0))
	}
	g.Set(0, g.Mul(g.expand(weight, -1, -1), g.OpWith("MatrixInverse", op.Attrs{"adjoint": true}, g.Input(0))))
}

func inverseGrad(g algebra) {
	y, adjoint := g.Output(0), g.Bool("adjoint")
	g.Set(0, g.Neg(g.product(y, !adjoint, g.product(g.Upstream(0), adjoint, y, !adjoint), false)))
}

// solutionGrads returns the gradients of the full matrix and of the right side, for an op that solves with input 0.
func solutionGrads(g algebra) (da, db op.Value) {
	attrs := g.Only("lower")
	attrs["adjoint"] = !g.Bool("adjoint")
	db = g.OpWith(g.Node.Op, attrs, g.Input(0), g.Upstream(0))
	if g.Bool("adjoint") {
		return g.Neg(g.timesAdjoint(g.Output(0), db)), db
	}
	return g.Neg(g.timesAdjoint(db, g.Output(0))), db
}

func solveGrad(g algebra) {
	da, db := solutionGrads(g)
	g.Set(0, da)
	g.Set(1, db)
}
