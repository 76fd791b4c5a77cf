package fused

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compute/norm"
	"github.com/runnel-ml/runnel/internal/op"
)

// _Moments gives the mean and the variance over all axes but the last, and keeps those axes with a size of one.
func init() {
	op.Define("_Moments", op.Def{
		Signature: &op.Signature{Inputs: float32s("x"), Outputs: float32s("mean", "variance")},
		Shape: func(s *op.Infer) error {
			x := s.AtLeastRank(0, 1)
			if slices.Contains(x, 0) {
				op.Failf("x of shape %s has no moments", s.Input(0))
			}
			dims := append(slices.Repeat([]int{1}, len(x)-1), x[len(x)-1])
			s.Set(0, dims...)
			s.Set(1, dims...)
			return nil
		},
		Kernel: op.Always(func(c *op.Call) error {
			norm.Moments(c.Stop(), data(c.Output(0)), data(c.Output(1)), data(c.In[0]))
			return nil
		}),
	})
}
