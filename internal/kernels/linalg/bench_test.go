package linalg_test

import (
	"fmt"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/gemm/gemmtest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// dominant returns a batch of matrices whose diagonals outweigh the rest, which every op accepts.
func dominant(dtype dense.DType, batch, n int) dense.Tensor {
	t := optest.Random(1, dense.Float64, batch, n, n)
	for i, data := 0, dense.Data[float64](t); i < batch*n; i++ {
		data[i*n+i%n] += 2 + float64(n)/4
	}
	return t.As(dtype)
}

func BenchmarkOps(b *testing.B) {
	for _, c := range []struct {
		label, name string
		attrs       op.Attrs
		sides       bool
	}{
		{"cholesky", "Cholesky", nil, false},
		{"lu", "Lu", nil, false},
		{"determinant", "MatrixDeterminant", nil, false},
		{"inverse", "MatrixInverse", nil, false},
		{"solve", "MatrixSolve", nil, true},
		{"triangular", "MatrixTriangularSolve", nil, true},
		{"qr", "Qr", nil, false},
		{"svd", "Svd", nil, false},
		{"singular", "Svd", op.Attrs{"compute_uv": false}, false},
		{"eigh", "SelfAdjointEigV2", nil, false},
		{"eigvalsh", "SelfAdjointEigV2", op.Attrs{"compute_v": false}, false},
		{"eig", "Eig", op.Attrs{"Tout": dense.Complex128}, false},
		{"root", "MatrixSquareRoot", nil, false},
		{"exponential", "MatrixExponential", nil, false},
	} {
		for _, dtype := range []dense.DType{dense.Float32, dense.Float64, dense.Complex64} {
			for _, size := range [][2]int{{1000, 3}, {200, 8}, {20, 32}, {1, 200}} {
				b.Run(fmt.Sprintf("%s/%s/%dx%d", c.label, dtype, size[0], size[1]), func(b *testing.B) {
					in := []dense.Tensor{dominant(dtype, size[0], size[1])}
					if c.sides {
						in = append(in, optest.Random(2, dense.Float64, size[0], size[1], (size[1]+3)/4).As(dtype))
					}
					gemmtest.Measure(b, size[0]*size[1]*size[1]*size[1]+1<<16, optest.Warm(b, c.name, c.attrs, in...))
				})
			}
		}
	}
}

func BenchmarkTridiagonalSolve(b *testing.B) {
	for _, sides := range []int{1, 8, 100} {
		b.Run(fmt.Sprint(sides), func(b *testing.B) {
			diagonals, rhs := optest.Random(1, dense.Float64, 10, 3, 1000), optest.Random(2, dense.Float64, 10, 1000, sides)
			for i, data := 0, dense.Data[float64](diagonals); i < 10*1000; i++ {
				data[i/1000*3000+1000+i%1000] += 4
			}
			gemmtest.Measure(b, 1<<17, optest.Warm(b, "TridiagonalSolve", nil, diagonals, rhs))
		})
	}
}
