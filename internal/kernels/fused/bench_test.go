package fused_test

import (
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// BenchmarkSmall times calls whose overhead is comparable to their arithmetic.
func BenchmarkSmall(b *testing.B) {
	layer := op.Attrs{"epilogue": fused.Epilogue{Bias: true, Activation: vec.Activation{Kind: vec.KindClamp, Beta: 6}}}
	for _, c := range []struct {
		name, op string
		attrs    op.Attrs
		in       []dense.Tensor
	}{
		{"4x4", "MatMul", nil, []dense.Tensor{f32(4, 4), f32(4, 4)}},
		{"1x32x128", "_Dense", layer, []dense.Tensor{f32(1, 32), f32(32, 128).Constant(), f32(128)}},
		{"1x64x4", "_Dense", layer, []dense.Tensor{f32(1, 64), f32(64, 4).Constant(), f32(4)}},
	} {
		b.Run(c.name, func(b *testing.B) {
			node := op.Must(op.Bind(c.op, c.attrs, slices.Repeat([]dense.DType{dense.Float32}, len(c.in))))
			call := op.Call{Node: node, In: c.in, Out: make([]dense.Tensor, 1)}
			call.Pool, call.Dims = new(dense.Pool), make([][]int, 1)
			kernel := op.Must(node.Kernel())
			b.ReportAllocs()
			for b.Loop() {
				if err := call.Run(kernel); err != nil {
					b.Fatal(err)
				}
				call.Pool.Release(call.Out[0])
			}
		})
	}
}
