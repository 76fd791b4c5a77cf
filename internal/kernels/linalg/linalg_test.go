package linalg_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// calc makes and compares batches of two matrices.
type calc struct {
	*testing.T
	dtype dense.DType
}

func (c calc) op(name string, in ...dense.Tensor) dense.Tensor {
	return optest.Run(c, name, nil, in...)[0]
}
func (c calc) times(a, b dense.Tensor) dense.Tensor { return c.op("BatchMatMulV2", a, b) }

func (c calc) adjoint(a dense.Tensor) dense.Tensor {
	return c.op("ConjugateTranspose", a, dense.Of([]int32{0, 2, 1}))
}

func (c calc) same(got, want dense.Tensor) {
	c.Helper()
	tolerance := 1e-9
	if c.dtype == dense.Float32 {
		tolerance = 2e-3
	}
	optest.Close(c, got, want.As(got.DType()), tolerance)
}

func (c calc) random(seed uint64, rows, cols int) dense.Tensor {
	if c.dtype.IsComplex() {
		return optest.Random(seed, dense.Float64, 4*rows*cols).Bitcast(c.dtype, []int{2, rows, cols})
	}
	return optest.Random(seed, c.dtype, 2, rows, cols)
}

func (c calc) eye(n int) dense.Tensor {
	return c.op("MatrixDiag", c.op("OnesLike", dense.New(c.dtype, 2, n)))
}

func (c calc) positive(n int) dense.Tensor {
	a := c.random(3, n, n)
	return c.op("AddV2", c.times(a, c.adjoint(a)), c.eye(n))
}

func (c calc) band(a dense.Tensor, below, above int32) dense.Tensor {
	return c.op("MatrixBandPart", a, dense.Scalar(below), dense.Scalar(above))
}

func (c calc) orthonormal(q dense.Tensor) {
	c.Helper()
	c.same(c.times(c.adjoint(q), q), c.eye(q.Dim(-1)))
}

func eachSize(t *testing.T, sizes [][2]int, test func(c calc, m, n int)) {
	for _, dtype := range []dense.DType{dense.Float64, dense.Complex128} {
		for _, size := range sizes {
			t.Run(fmt.Sprint(dtype, size), func(t *testing.T) { test(calc{t, dtype}, size[0], size[1]) })
		}
	}
}

func TestRectangular(t *testing.T) {
	sizes := [][2]int{{1, 1}, {5, 5}, {7, 3}, {3, 7}, {1, 4}, {3, 0}, {0, 2}, {30, 26}, {70, 67}, {90, 12}, {35, 80}}
	eachSize(t, sizes, func(c calc, m, n int) {
		a, b, k := c.random(1, m, n), c.random(2, m, 2), min(m, n)
		for _, full := range []bool{false, true} {
			qr := optest.Run(c, "Qr", op.Attrs{"full_matrices": full}, a)
			c.orthonormal(qr[0])
			c.same(c.times(qr[0], c.band(qr[1], 0, -1)), a)

			svd := optest.Run(c, "Svd", op.Attrs{"full_matrices": full}, a)
			thin := func(x dense.Tensor) dense.Tensor {
				c.orthonormal(x)
				return c.op("Slice", x, dense.New(dense.Int32, 3), dense.OfInts(dense.Int32, []int{-1, -1, k}))
			}
			c.same(c.times(c.times(thin(svd[1]), c.op("MatrixDiag", svd[0])), c.adjoint(thin(svd[2]))), a)
		}
		x := c.op("MatrixSolveLs", a, b, dense.Scalar(0.0))
		c.same(c.times(c.adjoint(a), c.times(a, x)), c.times(c.adjoint(a), b))
		c.same(optest.Run(c, "MatrixSolveLs", op.Attrs{"fast": false}, a, b, dense.Scalar(0.0))[0], x)
	})
}

func TestSquare(t *testing.T) {
	eachSize(t, [][2]int{{0, 1}, {1, 1}, {2, 3}, {5, 1}, {17, 2}, {40, 70}}, func(c calc, n, sides int) {
		a, p, b := c.random(1, n, n), c.positive(n), c.random(2, n, sides)
		c.same(c.times(a, c.op("MatrixInverse", a)), c.eye(n))
		c.same(c.times(c.adjoint(a), optest.Run(c, "MatrixSolve", op.Attrs{"adjoint": true}, a, b)[0]), b)

		l := c.op("Cholesky", c.band(p, -1, 0))
		c.same(c.times(l, c.adjoint(l)), p)
		c.same(c.times(c.adjoint(l), optest.Run(c, "MatrixTriangularSolve", op.Attrs{"adjoint": true}, l, b)[0]), b)

		eig := optest.Run(c, "SelfAdjointEigV2", nil, c.band(p, -1, 0))
		c.orthonormal(eig[1])
		c.same(c.times(p, eig[1]), c.times(eig[1], c.op("MatrixDiag", eig[0])))
		eig = optest.Run(c, "Eig", op.Attrs{"Tout": dense.Complex128}, a)
		c.same(c.times(a.As(dense.Complex128), eig[1]), c.times(eig[1], c.op("MatrixDiag", eig[0])))
		c.same(c.op("Prod", eig[0], dense.Scalar(int32(1))), c.op("MatrixDeterminant", a))

		square := c.times(a, a)
		root := c.op("MatrixSquareRoot", square)
		c.same(c.times(root, root), square)
		c.same(c.op("MatrixExponential", c.op("MatrixLogarithm", a.As(dense.Complex128))), a)

		for form := range min(n/2, 1) * 4 {
			lower, adjoint, k := form&1 != 0, form&2 != 0, []int32{0, int32(n / 3)}
			full := c.band(p, 0, k[1])
			if lower {
				full, k = c.band(p, k[1], 0), []int32{-k[1], 0}
			}
			bands := optest.Run(c, "MatrixDiagPartV3", op.Attrs{"align": "LEFT_RIGHT"}, full, dense.Of(k), dense.New(c.dtype))[0]
			bands = c.op("Reshape", bands, dense.OfInts(dense.Int32, []int{2, -1, n}))
			attrs := op.Attrs{"lower": lower, "adjoint": adjoint}
			c.same(optest.Run(c, "BandedTriangularSolve", attrs, bands, b)[0], optest.Run(c, "MatrixTriangularSolve", attrs, full, b)[0])
		}

		diagonals := c.random(4, 3, n)
		rows := optest.Run(c, "Split", op.Attrs{"num_split": 3}, dense.Scalar(int32(1)), diagonals)
		c.same(c.op("TridiagonalMatMul", append(rows, c.op("TridiagonalSolve", diagonals, b))...), b)
	})
}

// TestBlocks has matrices of several blocks, which float32 is not widened for.
func TestBlocks(t *testing.T) {
	for _, dtype := range []dense.DType{dense.Float32, dense.Float64, dense.Complex128} {
		for _, size := range [][2]int{{33, 1}, {61, 3}, {205, 150}} {
			t.Run(fmt.Sprint(dtype, size), func(t *testing.T) {
				c, n := calc{t, dtype}, size[0]
				a, b := c.random(1, n, n), c.random(2, n, size[1])
				p := c.op("AddV2", c.op("RealDiv", c.positive(n), dense.Scalar(float64(n)).As(dtype)), c.eye(n))
				qr := optest.Run(c, "Qr", nil, a)
				c.orthonormal(qr[0])
				c.same(c.times(qr[0], qr[1]), a)
				c.same(c.times(qr[0], c.op("MatrixSolve", qr[0], b)), b)

				l := c.op("Cholesky", c.band(p, -1, 0))
				c.same(c.times(l, c.adjoint(l)), p)
				for form := range 4 {
					lower, adjoint, used := form&1 != 0, form&2 != 0, c.band(p, 0, -1)
					if lower {
						used = c.band(p, -1, 0)
					}
					if adjoint {
						used = c.adjoint(used)
					}
					x := optest.Run(c, "MatrixTriangularSolve", op.Attrs{"lower": lower, "adjoint": adjoint}, p, b)[0]
					c.same(c.times(used, x), b)
				}

				eig := optest.Run(c, "SelfAdjointEigV2", nil, c.band(p, -1, 0))
				c.same(c.times(c.times(eig[1], c.op("MatrixDiag", eig[0])), c.adjoint(eig[1])), p)
				c.same(optest.Run(c, "SelfAdjointEigV2", op.Attrs{"compute_v": false}, p)[0], eig[0])
				svd := optest.Run(c, "Svd", nil, b)
				c.orthonormal(svd[1])
				c.same(c.times(c.times(svd[1], c.op("MatrixDiag", svd[0])), c.adjoint(svd[2])), b)
				c.same(optest.Run(c, "Svd", op.Attrs{"compute_uv": false}, b)[0], svd[0])
			})
		}
	}
}

func TestHardEigenproblems(t *testing.T) {
	c := calc{t, dense.Complex128}
	for _, values := range [][]complex128{
		{0, 1, 0, 0, 0, 1, 1, 0, 0}, {0, 0, 0, 1, 0, 0, 0, 1, 0}, {2, 1, 0, 0, 2, 1, 0, 0, 2}, make([]complex128, 9),
	} {
		a := dense.Of(values, 1, 3, 3)
		eig := optest.Run(t, "Eig", op.Attrs{"Tout": c.dtype}, a)
		c.same(c.times(a, eig[1]), c.times(eig[1], c.op("MatrixDiag", eig[0])))
	}
	nan := math.NaN()
	for _, name := range []string{"Svd", "SelfAdjointEigV2"} {
		c.same(c.op(name, dense.Of([]float64{1, 0, math.Inf(1), 1}, 2, 2)), dense.Of([]float64{nan, nan}))
	}
}

func TestHardSymmetricEigenproblems(t *testing.T) {
	const n = 41
	c := calc{t, dense.Float64}
	for name, entries := range map[string]func(i float64) (diagonal, below float64){
		"zero":             func(float64) (float64, float64) { return 0, 0 },
		"no diagonal":      func(float64) (float64, float64) { return 0, 1 },
		"close pairs":      func(i float64) (float64, float64) { return math.Abs(i - n/2), 1 },
		"graded downwards": func(i float64) (float64, float64) { return math.Pow(1e-7, i), math.Pow(1e-7, i+0.5) },
		"graded upwards":   func(i float64) (float64, float64) { return math.Pow(1e-7, n-i), math.Pow(1e-7, n-i-0.5) },
		"blocks":           func(i float64) (float64, float64) { return -1, math.Mod(i, 3) },
	} {
		a := dense.New(c.dtype, 2, n, n)
		for i, data := 0, dense.Data[float64](a); i < n; i++ {
			diagonal, below := entries(float64(i))
			if data[i*n+i] = diagonal; i+1 < n {
				data[(i+1)*n+i], data[i*n+i+1] = below, below
			}
		}
		for _, scale := range []float64{1, 1e300, 1e-200} {
			t.Run(fmt.Sprint(name, " ", scale), func(t *testing.T) {
				c := calc{t, c.dtype}
				eig := optest.Run(c, "SelfAdjointEigV2", nil, c.op("Mul", a, dense.Scalar(scale)))
				values := c.op("RealDiv", eig[0], dense.Scalar(scale))
				c.orthonormal(eig[1])
				c.same(c.times(a, eig[1]), c.times(eig[1], c.op("MatrixDiag", values)))
				upper := c.band(a, 0, 1)
				svd := optest.Run(c, "Svd", nil, c.op("Mul", upper, dense.Scalar(scale)))
				c.orthonormal(svd[1])
				c.orthonormal(svd[2])
				c.same(c.times(upper, svd[2]), c.times(svd[1], c.op("MatrixDiag", c.op("RealDiv", svd[0], dense.Scalar(scale)))))
				if !slices.IsSorted(dense.Data[float64](values)[:n]) {
					t.Errorf("the eigenvalues %v do not rise", values)
				}
			})
		}
	}
}

func TestGradients(t *testing.T) {
	c := calc{t, dense.Float64}
	a, tall, wide := c.positive(3), c.random(1, 4, 3), c.random(1, 2, 4)
	b, row := c.random(2, 3, 2), c.random(5, 1, 3)
	for _, g := range []struct {
		name  string
		attrs op.Attrs
		in    []dense.Tensor
	}{
		{"MatrixInverse", op.Attrs{"adjoint": true}, []dense.Tensor{a}},
		{"MatrixDeterminant", nil, []dense.Tensor{a}},
		{"LogMatrixDeterminant", nil, []dense.Tensor{a}},
		{"MatrixSquareRoot", nil, []dense.Tensor{a}},
		{"MatrixSolve", nil, []dense.Tensor{a, b}},
		{"MatrixTriangularSolve", op.Attrs{"lower": false, "adjoint": true}, []dense.Tensor{a.Row(0), b}},
		{"BandedTriangularSolve", nil, []dense.Tensor{row, b}},
		{"BandedTriangularSolve", op.Attrs{"lower": false}, []dense.Tensor{c.random(6, 2, 3).Row(0), b}},
		{"TridiagonalSolve", nil, []dense.Tensor{a, b}},
		{"TridiagonalMatMul", nil, []dense.Tensor{row, c.random(6, 1, 3), c.random(7, 1, 3), b}},
		{"SelfAdjointEigV2", nil, []dense.Tensor{a}},
		{"Qr", nil, []dense.Tensor{tall}},
		{"Qr", nil, []dense.Tensor{wide}},
		{"Svd", nil, []dense.Tensor{wide}},
		{"Svd", op.Attrs{"full_matrices": true}, []dense.Tensor{tall}},
		{"Svd", op.Attrs{"compute_uv": false}, []dense.Tensor{tall}},
	} {
		t.Run(g.name, func(t *testing.T) { optest.CheckGradient(t, g.name, g.attrs, g.in...) })
	}
}

func TestBadInput(t *testing.T) {
	singular := dense.Of([]float32{1, 2, 2, 4}, 2, 2)
	optest.Table(t,
		optest.Call("MatrixInverse", nil, singular).Fails("not invertible"),
		optest.Call("Lu", nil, singular).Fails("not invertible"),
		optest.Call("Cholesky", nil, dense.New(dense.Float32, 2, 3)).Fails("must be square"),
		optest.Call("Svd", nil, dense.New(dense.Float32, 2)).Fails("rank 2 or more"),
		optest.Call("MatrixSolve", nil, dense.New(dense.Float32, 3, 2, 2), singular).Fails("different batches"),
		optest.Call("MatrixSolveLs", nil, singular, singular, dense.Scalar(-1.0)).Fails("l2_regularizer is -1"),
		optest.Call("BandedTriangularSolve", nil, dense.New(dense.Float32, 3, 2), singular).
			Fails("cannot have 3 bands"),
		optest.Call("TridiagonalSolve", nil, singular, singular).Fails("the number of diagonals"),
	)
}

// TestEqualSingularValues has orthogonal matrices, whose bidiagonal forms are an identity but for rounding.
func TestEqualSingularValues(t *testing.T) {
	c := calc{t, dense.Float64}
	for _, n := range []int{3, 7, 20} {
		q := c.op("Qr", optest.Random(1, c.dtype, 200, n, n))
		svd := optest.Run(c, "Svd", nil, q)
		c.same(svd[0], c.op("OnesLike", svd[0]))
		c.same(c.times(svd[1], c.adjoint(svd[2])), q)
	}
}

// TestRankOne leaves less of the matrix after each reflection, until that underflows.
func TestRankOne(t *testing.T) {
	c := calc{t, dense.Float32}
	for _, n := range []int{40, 70, 130} {
		for _, value := range []float32{1, 0.7, 1.3, 1e-25} {
			a := c.op("Fill", dense.OfInts(dense.Int32, []int{2, n, n}), dense.Scalar(value))
			c.orthonormal(c.op("Qr", a))
			c.orthonormal(optest.Run(c, "Svd", nil, a)[1])
			c.orthonormal(optest.Run(c, "SelfAdjointEigV2", nil, a)[1])
		}
	}
}

func TestBandKeepsInfinities(t *testing.T) {
	c, shape := calc{t, dense.Float64}, dense.Of([]int32{40, 8})
	bands := dense.Of(slices.Concat(slices.Repeat([]float64{1}, 40), slices.Repeat([]float64{-1}, 40)), 2, 40)
	infinite := c.op("Fill", shape, dense.Scalar(math.Inf(1)))
	c.same(c.op("BandedTriangularSolve", bands, infinite), infinite)
}

func TestEqualRows(t *testing.T) {
	eachSize(t, [][2]int{{3, 3}, {8, 8}, {16, 16}}, func(c calc, n, _ int) {
		for seed := range 40 {
			rows := xslices.Iota(n)
			rows[seed%n] = (seed + 1) % n
			a := c.op("Gather", c.random(uint64(seed), n, n).Row(0), dense.OfInts(dense.Int32, rows))
			optest.Fails(c, status.InvalidArgument, "not invertible", "MatrixInverse", nil, a)
		}
	})
}

// TestGroups compares a batch that is solved in groups with its members one by one. A few of them send their group the
// ordinary way.
func TestGroups(t *testing.T) {
	const members = 3*16 + 5
	c := calc{t, dense.Float64}
	for _, size := range [][2]int{{1, 1}, {2, 2}, {3, 3}, {7, 7}, {5, 2}, {3, 6}, {20, 20}} {
		m, n := size[0], size[1]
		a, b := optest.Random(1, c.dtype, members, m, n), optest.Random(2, c.dtype, members, m, 2)
		odd := optest.Random(1, c.dtype, members, m, n)
		clear(dense.Data[float64](odd.Row(20)))
		dense.Data[float64](odd.Row(40))[m*n-1] = math.NaN()
		compare := func(name string, attrs op.Attrs, in ...dense.Tensor) {
			t.Run(fmt.Sprint(name, size, attrs), func(t *testing.T) {
				c, all := calc{t, in[0].DType()}, optest.Run(t, name, attrs, in...)
				for i := range members {
					own := slices.Clone(in)
					for j, x := range in {
						if x.Rank() == 3 {
							own[j] = x.Row(i)
						}
					}
					for j, want := range optest.Run(t, name, attrs, own...) {
						if all[j].Len() == 0 && want.Len() == 0 {
							continue
						}
						c.same(all[j].Row(i).As(in[0].DType()), want)
					}
				}
			})
		}
		compare("Svd", op.Attrs{"compute_uv": false}, odd)
		compare("Svd", nil, odd)
		compare("Svd", nil, a.As(dense.Float32))
		compare("Qr", nil, odd)
		compare("Qr", op.Attrs{"full_matrices": true}, odd)
		svd := optest.Run(c, "Svd", nil, a)
		c.same(c.times(c.times(svd[1], c.op("MatrixDiag", svd[0])), c.adjoint(svd[2])), a)
		for _, vectors := range svd[1:] {
			c.same(c.times(c.adjoint(vectors), vectors), c.op("MatrixDiag", c.op("OnesLike", svd[0])))
		}
		if m != n {
			continue
		}
		positive := c.op("AddV2", c.times(odd, c.adjoint(odd)), c.eye(n).Row(0))
		compare("Lu", nil, a)
		compare("MatrixDeterminant", nil, odd)
		compare("LogMatrixDeterminant", nil, odd)
		compare("MatrixInverse", nil, a)
		compare("MatrixSolve", op.Attrs{"adjoint": true}, a, b)
		compare("Cholesky", nil, c.band(positive, -1, 0))
		compare("Cholesky", nil, a)
		compare("SelfAdjointEigV2", nil, odd)
		repeated := c.op("AddV2", c.times(b, c.adjoint(b)), c.eye(n).Row(0)) // all values but two are 1
		compare("SelfAdjointEigV2", nil, repeated)
		compare("Svd", nil, repeated)
		for form := range 4 {
			compare("MatrixTriangularSolve", op.Attrs{"lower": form&1 != 0, "adjoint": form&2 != 0}, positive, b)
		}
		compare("MatrixTriangularSolve", nil, positive.Row(0), b)
		symmetric := c.op("AddV2", a, c.adjoint(a))
		eig := optest.Run(c, "SelfAdjointEigV2", nil, c.band(symmetric, -1, 0))
		c.same(c.times(c.times(eig[1], c.op("MatrixDiag", eig[0])), c.adjoint(eig[1])), symmetric)
		clear(dense.Data[float64](a.Row(20)))
		optest.Fails(t, status.InvalidArgument, "not invertible", "MatrixInverse", nil, a)
		optest.Fails(t, status.InvalidArgument, "not invertible", "Lu", nil, a)
	}
}
