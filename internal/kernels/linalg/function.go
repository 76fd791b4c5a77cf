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
		t, y := p.in[0], p.out[0]
		if p.poisoned() {
			return nil
		}
		q := op.Must(schur(t))
		f(t)
		copy(y.data, q.times(t).times(q.adjoint()).data)
		if tolerance := math.Sqrt(p.epsilon()) * norm(y.data); !p.Node.Type("T").IsComplex() {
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

// triangularRoot is the recurrence of Björck and Hammarling.
func triangularRoot(t matrix[complex128]) {
	for j := range t.cols {
		t.stop.Check()
		t.set(j, j, cmplx.Sqrt(t.at(j, j)))
		for i := j - 1; i >= 0; i-- {
			rest := t.at(i, j)
			for k := i + 1; k < j; k++ {
				rest -= t.at(i, k) * t.at(k, j)
			}
			t.set(i, j, rest/(t.at(i, i)+t.at(j, j)))
		}
	}
}

// A power series is summed to seriesTerms terms, on a matrix that has been brought within seriesRadius.
const (
	seriesRadius = 0.25
	seriesTerms  = 26
)

// powerSeries returns the sum of coefficient(k) xᵏ, from k = 1.
func powerSeries[T number](x matrix[T], coefficient func(k float64) float64) matrix[T] {
	sum := zeros[T](x.stop, x.rows, x.cols)
	for k := float64(seriesTerms); k > 0; k-- {
		sum.addDiagonal(ofReal[T](coefficient(k)))
		sum = sum.times(x)
	}
	return sum
}

// triangularLog takes square roots until t is near the identity. A singular matrix never gets there, and gives NaN.
func triangularLog(t matrix[complex128]) {
	for roots := range 128 {
		x := t.clone()
		if x.addDiagonal(-1); norm(x.data) <= seriesRadius {
			copy(t.data, powerSeries(x, func(k float64) float64 { return math.Ldexp(-math.Pow(-1, k)/k, roots) }).data)
			return
		}
		triangularRoot(t)
	}
	t.fillNaN()
}

// exponential halves the matrix until it is small, and then squares the result as often.
func exponential[T number](p problem[T]) error {
	if p.poisoned() {
		return nil
	}
	x := p.in[0]
	_, halvings := math.Frexp(max(norm(x.data)/seriesRadius, 0.5))
	scale(x.data, ofReal[T](math.Ldexp(1, -halvings)))
	y := powerSeries(x, func(k float64) float64 { return 1 / math.Gamma(k+1) })
	y.addDiagonal(1)
	for range halvings {
		y = y.times(y)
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
