package linalg

import (
	"math"
	"math/cmplx"

	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	solver{shapes: squareShapes, complex: viaSchur(triangularRoot), grad: squareRootGrad}.define("MatrixSquareRoot")
	solver{shapes: squareShapes, complex: viaSchur(triangularLog)}.define("MatrixLogarithm")
	solver{shapes: squareShapes, real: exponential[float64],
		complex: exponential[complex128]}.define("MatrixExponential")
}

// viaSchur returns the solver of a function of a matrix, given one that overwrites an upper triangular matrix. A real
// matrix whose result is not real gives NaN.
func viaSchur(f func(t matrix[complex128])) func(problem[complex128]) error {
	return func(p problem[complex128]) error {
		t, y := p.in[0].clone(), p.out[0]
		if p.poisoned(t.norm()) {
			return nil
		}
		qT := schur(t, true)
		f(t)
		y.setProduct(p.product(qT.transposed(), t.view()).view(), qT.view().conjugate())
		if tolerance := math.Sqrt(p.epsilon) * norm(y.data); !p.Node.Type("T").IsComplex() {
			for _, z := range y.data {
				if math.Abs(imag(z)) > tolerance {
					y.fillNaN()
					break
				}
			}
		}
		return nil
	}
}

// triangularRoot is the recurrence of Björck and Hammarling, by rows from the last.
func triangularRoot(t matrix[complex128]) {
	const block = 8
	for i := t.rows - 1; i >= 0; i-- {
		t.stop.Check()
		row := t.row(i)
		row[i] = cmplx.Sqrt(row[i])
		for lo := i + 1; lo < t.cols; lo += block {
			hi := min(lo+block, t.cols)
			for j := lo; j < hi; j++ {
				row[j] /= row[i] + t.at(j, j)
				axpy(row[j+1:hi], -row[j], t.row(j)[j+1:])
			}
			t.part(i, i+1, hi, t.cols).subtractProduct(asRow(row[lo:hi]), t.part(lo, hi, hi, t.cols).view())
		}
	}
}

// seriesRadius is the norm within which a matrix is brought before a power series is summed on it.
const seriesRadius = 0.25

// powerSeries returns the sum of coefficient(k) xᵏ, for k from 1 to side². It is Horner's rule in xˢⁱᵈᵉ, as Paterson and
// Stockmeyer have it, and takes 2·side products. x has no gaps.
func powerSeries[T number](x matrix[T], side int, coefficient func(k float64) float64) matrix[T] {
	n := x.rows
	powers, parts, weights := x.empty(side, n*n), x.empty(side, n*n), x.empty(side, side)
	square := func(m matrix[T], i int) matrix[T] { return x.wrap(m.row(i), n, n) }
	copy(powers.row(0), x.data)
	for i := range side {
		if i > 0 {
			square(powers, i).setProduct(square(powers, i-1).view(), x.view())
		}
		for j := range side {
			weights.set(i, j, ofReal[T](coefficient(float64(i*side+j+1))))
		}
	}
	parts.setProduct(weights.view(), powers.view())
	scale(powers.row(side-1), -1)
	for i := side - 2; i >= 0; i-- {
		square(parts, i).subtractProduct(square(parts, i+1).view(), square(powers, side-1).view())
	}
	return square(parts, 0)
}

// triangularLog takes square roots until t is near the identity. A singular matrix never gets there, and gives NaN.
func triangularLog(t matrix[complex128]) {
	x := t.wrap(t.numbers.take(t.rows*t.cols), t.rows, t.cols)
	for roots := range 128 {
		x.assign(t.view())
		if x.addDiagonal(-1); x.norm() <= seriesRadius {
			coefficient := func(k float64) float64 { return math.Ldexp((2*math.Mod(k, 2)-1)/k, roots) }
			t.assign(powerSeries(x, 5, coefficient).view())
			return
		}
		triangularRoot(t)
	}
	t.fillNaN()
}

// exponential halves the matrix until it is small, and then squares the result as often.
func exponential[T number](p problem[T]) error {
	x, norm := p.out[0], p.in[0].norm()
	if p.poisoned(norm) {
		return nil
	}
	_, halvings := math.Frexp(max(norm/seriesRadius, 0.5))
	copy(x.data, p.in[0].data)
	scale(x.data, ofReal[T](math.Ldexp(1, -halvings)))
	y := powerSeries(x, 4, func(k float64) float64 { return 1 / math.Gamma(k+1) })
	y.addDiagonal(1)
	for range halvings {
		x.setProduct(y.view(), y.view())
		x, y = y, x
	}
	copy(p.out[0].data, y.data)
	return nil
}

// squareRootGrad solves Sylvester's equation Yᵀ X + X Yᵀ = dY, as one linear system in the elements of X.
func squareRootGrad(g algebra) {
	y, dy := g.Output(0), g.Upstream(0)
	kronecker := func(a, b op.Value) op.Value { return g.Mul(g.expand(a, -1, -3), g.expand(b, -2, -4)) }
	system := g.Add(kronecker(g.Conj(g.adjoint(y)), g.eye(y)), kronecker(g.eye(y), y))
	batch, unknowns := g.span(g.ShapeOf(y), -1, 0, -2), g.Op("Square", g.dim(y, -1))
	reshape := func(v, cols op.Value) op.Value {
		return g.Op("Reshape", v, g.Op("ConcatV2", batch, g.Op("Pack", unknowns, cols), g.Int32(0)))
	}
	g.Set(0, g.ReshapeLike(g.Op("MatrixSolve", reshape(system, unknowns), reshape(dy, g.Int32(1))), y))
}
