// Package product checks the operands of matrix products and convolutions, and hands them to packages gemm and conv. It
// is what the standard ops of package contract share with the layers of package fused.
package product

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/op"
)

// Dims returns the sizes of the product of two matrices, which may be partly unknown.
func Dims(a, b []int, transposeA, transposeB bool) (m, n int, err error) {
	if len(a) != 2 || len(b) != 2 {
		return 0, 0, status.Invalidf("both operands must be matrices, but they have shapes %s and %s",
			dense.FormatShape(a), dense.FormatShape(b))
	}
	m, ka := swapIf(transposeA, a[0], a[1])
	kb, n := swapIf(transposeB, b[0], b[1])
	if !op.CompatibleDims(ka, kb) {
		return 0, 0, status.Invalidf("inner dimensions differ: %d and %d", ka, kb)
	}
	return m, n, nil
}

func swapIf(swap bool, a, b int) (int, int) {
	if swap {
		return b, a
	}
	return a, b
}

// View makes m a view of a row-major matrix, or of its transpose.
func View[T gemm.Element](m *gemm.Matrix[T], data []T, rows, cols int, transposed bool) {
	m.Data = data
	m.Rows, m.Cols = swapIf(transposed, rows, cols)
	m.RowStride, m.ColStride = swapIf(transposed, cols, 1)
}

// minPacked is the size below which finding a packed operand takes longer than it saves.
const minPacked = 512

// Packed returns the packed form of p.B, a view of the start of t, if it is likely to be used again.
func Packed[T gemm.Number](t *dense.Tensor, p *gemm.Product[T]) *gemm.Packed {
	if p.B.Rows*p.B.Cols < minPacked {
		return nil
	}
	return PackedWeights(t, p)
}

// PackedWeights is [Packed] for an operand of any size. A small one that stays in one place is packed too, because the
// masked loads of its last rows would take hundreds of cycles in every call if the next page happened to be unmapped.
func PackedWeights[T gemm.Number](t *dense.Tensor, p *gemm.Product[T]) *gemm.Packed {
	m := &p.B
	if !p.Packable() {
		return nil
	}
	type layout struct{ rows, cols, rowStride, colStride int } // a type of its own for each T
	key := layout{m.Rows, m.Cols, m.RowStride, m.ColStride}
	packed, _ := dense.Derived(*t, key, func() *gemm.Packed { return gemm.Pack(*m) })
	return packed
}

// Derive returns what build makes of t, which is kept with t if that is likely to be used again.
func Derive[K comparable, V any](t dense.Tensor, key K, build func() V) V {
	if v, ok := dense.Derived(t, key, build); ok {
		return v
	}
	return build()
}

// TransposeEach transposes each of the consecutive matrices of src.
func TransposeEach[T gemm.Number](dst, src []T, rows, cols int) {
	for i := 0; i < len(src); i += rows * cols {
		gemm.Copy(dst[i:], rows, gemm.RowMajor(src[i:], rows, cols).Transposed())
	}
}
