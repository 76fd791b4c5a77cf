package fused

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/pool"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/neural"
	"github.com/runnel-ml/runnel/internal/op"
)

// _ReluMaxPoolGrad is a MaxPoolGrad and the ReluGrad for the same image, and also gives the BiasAddGrad of that. Each
// row goes through all three while it is in the cache.
func init() {
	op.Define("_ReluMaxPoolGrad", op.Def{
		Signature: &op.Signature{Inputs: float32s("x", "y", "dy"), Outputs: float32s("dx", "sums"), Attrs: []op.AttrDef{
			{Name: "T", Kind: "type", Default: dense.Float32, Types: []dense.DType{dense.Float32}},
			{Name: "ksize", Kind: "list(int)"}, windowAttrs[0], windowAttrs[1], windowAttrs[2],
		}},
		Shape: func(s *op.Infer) error {
			s.Set(1, s.WithRank(0, 4)[3])
			return op.Lookup("MaxPoolGrad").Shape(s)
		},
		Kernel: func(n *op.Node) (op.Kernel, error) {
			shapeOf := neural.PoolShape(n)
			return func(c *op.Call) error {
				s := shapeOf(c.In[0].Shape())
				reluMaxPoolGrad(c, &s)
				return nil
			}, nil
		},
	})
}

func reluMaxPoolGrad(c *op.Call, s *pool.Shape) {
	x, dx, total := data(c.In[0]), data(c.Output(0)), data(c.ZeroOutput(1))
	if len(x) == 0 {
		return
	}
	size, width := s.InSize(), s.Width.In*s.Channels
	sums := op.Scratch[float32](c, s.Images*width) // for each image, of its rows
	pool.MaxGradient(c.Stop(), s, dx, x, data(c.In[2]), func(lo, hi int) {
		vec.ReluGrad(dx[lo:hi], dx[lo:hi], x[lo:hi])
		sum := sums[lo/size*width:][:width]
		if lo%size == 0 {
			clear(sum)
		}
		for ; lo < hi; lo += width {
			vec.Add(sum, sum, dx[lo:])
		}
	})
	for n := 1; n < s.Images; n++ {
		vec.Add(sums[:width], sums, sums[n*width:])
	}
	fold.Accumulate(fold.Sum, total, sums, s.Width.In, s.Channels)
}
