package runnel_test

import (
	"context"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

func BenchmarkDispatch(b *testing.B) {
	s := runnel.New().Scope(context.Background())
	async := s.Async()
	x, m := runnel.Scalar[float32](2), runnel.Zeros(runnel.Float32, 4, 4)
	v := runnel.NewVariable(s, x)
	builder, out := runnel.NewOp("AddV2").AddInput(x).AddInput(x), []*runnel.Tensor{}
	affine := runnel.Trace(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		return ops.Add(s, ops.Mul(s, x, 3), 1)
	})
	for _, c := range []struct {
		name string
		run  func()
	}{
		{"Add", func() { ops.Add(s, x, x) }},
		{"AddNumber", func() { ops.Add(s, x, 1) }},
		{"AddVariable", func() { ops.Add(s, x, v) }},
		{"AddAsync", func() { ops.Add(async, x, x) }},
		{"Op", func() { out, _ = builder.Run(s, out[:0]) }},
		{"Execute", func() { _, _ = s.Execute("AddV2", nil, x, x) }},
		{"MatMul4x4", func() { ops.MatMul(s, m, m) }},
		{"Traced", func() { affine.Call(s, x) }},
		{"Grad", func() {
			runnel.Grad(s, []*runnel.Tensor{x}, func(s *runnel.Scope) *runnel.Tensor { return ops.Mul(s, x, x) })
		}},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.run()
			}
			if err := async.Wait(); err != nil {
				b.Fatal(err)
			}
		})
	}
}
