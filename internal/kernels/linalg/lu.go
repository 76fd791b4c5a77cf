package linalg

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	solver{shapes: luShapes, real: luOp[float64], complex: luOp[complex128]}.define("Lu")
	solver{shapes: scalarShapes, real: determinant[float64], complex: determinant[complex128], grad: determinantGrad}.
		define("MatrixDeterminant", "BatchMatrixDeterminant", "LogMatrixDeterminant")
	solver{shapes: squareShapes, real: solve[float64], complex: solve[complex128], grad: inverseGrad}.
		define("MatrixInverse", "BatchMatrixInverse")
	solver{shapes: solveShapes, real: solve[float64], complex: solve[complex128], grad: solveGrad}.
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

// factorLU overwrites a with its factors, L below the diagonal and U on and above it, by partial pivoting. It returns
// the row of a that each row of LU equals, and the sign of that permutation.
func factorLU[T number](a matrix[T]) (rows []int, sign T) {
	rows, sign = xslices.Iota(a.rows), 1
	for k := range rows {
		a.stop.Check()
		pivot, most := k, abs(a.at(k, k))
		for i := k + 1; i < a.rows; i++ {
			if size := abs(a.at(i, k)); size > most {
				pivot, most = i, size
			}
		}
		if pivot != k {
			a.swapRows(k, pivot)
			rows[k], rows[pivot], sign = rows[pivot], rows[k], -sign
		}
		for i := k + 1; i < a.rows && most != 0; i++ {
			row := a.row(i)
			row[k] /= a.at(k, k)
			axpy(row[k+1:], -row[k], a.row(k)[k+1:])
		}
	}
	return rows, sign
}

func checkPivots[T number](n int, at func(i, j int) T) error {
	for k := range n {
		if ok := abs(at(k, k)) > 0; !ok {
			return status.Invalidf("the matrix is not invertible: pivot %d is %v", k, at(k, k))
		}
	}
	return nil
}

func luOp[T number](p problem[T]) error {
	lu := p.out[0]
	copy(lu.data, p.in[0].data)
	rows, _ := factorLU(lu)
	for i, row := range rows {
		p.out[1].data[i] = ofReal[T](float64(row))
	}
	return checkPivots(lu.rows, lu.at)
}

// determinant multiplies as a sum of logarithms, which cannot overflow on the way.
func determinant[T number](p problem[T]) error {
	a, logAbs := p.in[0], 0.0
	_, sign := factorLU(a)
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
	a, x := p.in[0], p.out[0]
	if p.Node.Bool("adjoint") {
		a = a.adjoint()
	}
	rows, _ := factorLU(a)
	if err := checkPivots(a.rows, a.at); err != nil {
		return err
	}
	for i, row := range rows {
		if len(p.in) > 1 {
			copy(x.row(i), p.in[1].row(row))
		} else {
			x.set(i, row, 1)
		}
	}
	triangle[T]{at: a.at, width: a.rows, lower: true, unit: true}.solve(x)
	triangle[T]{at: a.at, width: a.rows}.solve(x)
	return nil
}

func determinantGrad(g algebra) {
	factor := g.Upstream(len(g.Outputs) - 1)
	if len(g.Outputs) == 1 {
		factor = g.Mul(factor, g.Output(0))
	}
	g.Set(0, g.Mul(g.expand(factor, -1, -1), g.OpWith("MatrixInverse", op.Attrs{"adjoint": true}, g.Input(0))))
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
