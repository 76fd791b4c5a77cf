package linalg

import (
	"math"

	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/op"
)

// The three diagonals come in the order upper, main, lower, each with element i in row i of the matrix.
func init() {
	solver{shapes: tridiagonalProductShapes, single: tridiagonalProduct[float32], real: tridiagonalProduct[float64],
		complex: tridiagonalProduct[complex128],
		grad:    tridiagonalProductGrad}.define("TridiagonalMatMul")
	solver{shapes: tridiagonalSolveShapes, real: tridiagonalSolve[float64], complex: tridiagonalSolve[complex128],
		grad: tridiagonalSolveGrad}.define("TridiagonalSolve")
}

func tridiagonalProductShapes(s *op.Infer, in []size) (shapes [][]int) {
	for _, diagonal := range in[:3] {
		s.Same("the number of rows of a diagonal and the required number", diagonal.rows, 1)
		shapes = rightSide(s, diagonal.cols, in[3])
	}
	return shapes
}

func tridiagonalProduct[T number](p problem[T]) error {
	upper, main, lower, x, y := p.in[0].data, p.in[1].data, p.in[2].data, p.in[3], p.out[0]
	n, rows := y.rows, p.numbers.take(3*y.rows) // the three elements of each row of the matrix
	for i := range n {
		rows[3*i], rows[3*i+1], rows[3*i+2] = lower[i], main[i], upper[i]
	}
	y.part(0, 1, 0, y.cols).setProduct(asRow(rows[1:min(3, n+1)]), x.part(0, min(2, n), 0, x.cols).view())
	if n > 1 {
		y.from(n-1, 0).setProduct(asRow(rows[3*n-3:3*n-1]), x.from(n-2, 0).view())
	}
	for i := 1; isComplex(T(0)) && i < n-1; i++ { // whose products would rewrite an operand for each row
		if i%256 == 0 || x.cols > 256 {
			p.Check()
		}
		row, a, b, c := y.row(i), lower[i], main[i], upper[i]
		above, own, below := x.row(i - 1)[:len(row)], x.row(i)[:len(row)], x.row(i + 1)[:len(row)]
		for j := range row {
			row[j] = a*above[j] + b*own[j] + c*below[j]
		}
	}
	if !isComplex(T(0)) && n > 2 {
		inner := gemm.Product[T]{
			C: gemm.RowMajor(y.data[y.cols:], 1, y.cols), A: gemm.RowMajor(rows[3:], 1, 3),
			B: gemm.RowMajor(x.data, 3, x.cols), Stop: p.stop,
		}
		inner.RunBatch(gemm.Batch{Count: n - 2, A: 3, B: x.cols, C: y.cols})
	}
	return nil
}

func tridiagonalSolveShapes(s *op.Infer, in []size) [][]int {
	if s.Bool("perturb_singular") && !s.Bool("partial_pivoting") {
		op.Failf("perturb_singular needs partial_pivoting")
	}
	s.Same("the number of diagonals and the required number", in[0].rows, 3)
	return rightSide(s, in[0].cols, in[1])
}

// tridiagonalSolve gives NaN for a singular matrix, unless it may replace the pivots that are too small.
func tridiagonalSolve[T number](p problem[T]) error {
	given, x := p.in[0], p.out[0]
	n, pivoting, least := x.rows, p.Node.Bool("partial_pivoting"), 0.0
	u := p.empty(3, n) // the upper factor, whose highest diagonal is what exchanging rows fills in
	second, upper, main, lower := u.row(0), u.row(1), u.row(2), given.row(2)
	clear(second)
	copy(upper, given.row(0))
	copy(main, given.row(1))
	copy(x.data, p.in[1].data)
	if upper[n-1] = 0; p.Node.Bool("perturb_singular") {
		size := hypot(hypot(norm(upper), norm(main)), norm(lower[1:]))
		least = p.epsilon * max(size/math.Sqrt(float64(n)), p.epsilon)
	}
	for i := range n {
		if i%256 == 0 || x.cols > 256 {
			p.Check()
		}
		var below T
		if i+1 < n {
			below = lower[i+1]
		}
		greater := math.Abs(realPart(below)) > math.Abs(realPart(main[i]))
		if isComplex(below) {
			greater = abs(below) > abs(main[i])
		}
		if pivoting && greater {
			main[i], below, upper[i], main[i+1] = below, main[i], main[i+1], upper[i]
			second[i], upper[i+1] = upper[i+1], 0
			x.swapRows(i, i+1)
		}
		if least > 0 && abs(main[i]) < least {
			main[i] = ofReal[T](math.Copysign(least, realPart(main[i])))
		}
		if main[i] == 0 {
			x.fillNaN()
			return nil
		}
		if i+1 < n {
			ratio := below / main[i]
			main[i+1], upper[i+1] = main[i+1]-T(ratio*upper[i]), upper[i+1]-T(ratio*second[i]) // not fused
			next := x.data[(i+1)*x.cols:][:x.cols]
			for k, y := range x.data[i*x.cols:][:len(next)] {
				next[k] -= T(ratio * y) // not fused
			}
		}
	}
	solveUpper(u, x)
	return nil
}

// solveUpper solves with the three diagonals of an upper band, for a right side that has no gaps.
func solveUpper[T number](u, x matrix[T]) {
	if x.cols > 16 || x.cols > 2 && isComplex(T(0)) || x.rows < 3 {
		bandOf(u, false).solve(x)
		return
	}
	n, cols := x.rows, x.cols
	bandOf(u.from(0, n-2), false).solve(x.from(n-2, 0))
	second, upper, main := u.row(0), u.row(1), u.row(2)
	for i := n - 3; i >= 0; i-- {
		row, a, b, c := x.data[i*cols:][:cols], main[i], upper[i], second[i]
		next, last := x.data[(i+1)*cols:][:len(row)], x.data[(i+2)*cols:][:len(row)]
		for k, y := range row {
			row[k] = (y - T(c*last[k]) - T(b*next[k])) / a // not fused
		}
	}
}

// shifted returns x with each element replaced by the next (+1) or previous (-1) one along an axis, or else zero.
func (g algebra) shifted(x op.Value, axis, by int) op.Value {
	edge := g.ZerosLike(g.span(x, axis, 0, 1))
	if by > 0 {
		return g.Op("ConcatV2", g.span(x, axis, 1, toEnd), edge, g.Int32(axis))
	}
	return g.Op("ConcatV2", edge, g.span(x, axis, 0, -1), g.Int32(axis))
}

// diagonalsOf returns the three diagonals of a times the transpose of b, each as a matrix of one row.
func (g algebra) diagonalsOf(a, b op.Value) []op.Value {
	diagonals := []op.Value{g.shifted(b, -2, 1), b, g.shifted(b, -2, -1)}
	for k, rows := range diagonals {
		diagonals[k] = g.expand(g.Op("Sum", g.Mul(a, rows), g.Int32(-1)), -2)
	}
	return diagonals
}

// transposedDiagonals returns the diagonals of the transpose of a tridiagonal matrix.
func (g algebra) transposedDiagonals(upper, main, lower op.Value) []op.Value {
	return []op.Value{g.shifted(lower, -1, 1), main, g.shifted(upper, -1, -1)}
}

func tridiagonalProductGrad(g algebra) {
	dy := g.Upstream(0)
	for k, grad := range g.diagonalsOf(dy, g.Conj(g.Input(3))) {
		g.Set(k, grad)
	}
	adjoint := g.transposedDiagonals(g.Conj(g.Input(0)), g.Conj(g.Input(1)), g.Conj(g.Input(2)))
	g.Set(3, g.Op("TridiagonalMatMul", append(adjoint, dy)...))
}

func tridiagonalSolveGrad(g algebra) {
	stack := func(diagonals []op.Value) op.Value { return g.Op("ConcatV2", append(diagonals, g.Int32(-2))...) }
	d := g.Ops("Split", op.Attrs{"num_split": 3}, g.Int32(-2), g.Input(0))
	db := g.OpWith("TridiagonalSolve", g.Only("partial_pivoting", "perturb_singular"),
		stack(g.transposedDiagonals(d[0], d[1], d[2])), g.Upstream(0))
	g.Set(0, g.Neg(stack(g.diagonalsOf(db, g.Output(0)))))
	g.Set(1, db)
}
