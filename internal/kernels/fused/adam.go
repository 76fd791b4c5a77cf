package fused

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/descent"
	"github.com/runnel-ml/runnel/internal/kernels/internal/variables"
	"github.com/runnel-ml/runnel/internal/op"
)

// _ApplyAdam is an Adam step that was spelled out in assignments. It takes the weights of the new samples as they are,
// where ResourceApplyAdam takes 1 minus each, which float32 cannot hold for small ones.
func init() {
	in := float32s("var", "m", "v", "lr", "decay1", "decay2", "epsilon", "grad")
	in[0].Type, in[1].Type, in[2].Type = dense.Resource, dense.Resource, dense.Resource
	op.Define("_ApplyAdam", op.Def{
		Signature: &op.Signature{Stateful: true, Inputs: in},
		Shape: func(s *op.Infer) error {
			s.Scalars(3, 4, 5, 6)
			return nil
		},
		Kernel: op.Always(applyAdam),
	})
}

var adamLoop = team.Loop[descent.Step[float32]]{Body: func(all *descent.Step[float32], lo, hi int) {
	s := *all
	s.W, s.A, s.B, s.Grad = s.W[lo:], s.A[lo:], s.B[lo:], s.Grad[lo:hi]
	s.Apply(descent.Adam)
}}

func applyAdam(c *op.Call) error {
	var held [3]*op.Variable
	var values [3]dense.Tensor
	for i := range held {
		held[i] = variables.Of(c, i, dense.Float32)
	}
	return variables.UpdateAll(c, held[:], dense.Tensor{}, values[:], func() error {
		grad := c.In[7]
		for i, v := range held {
			if err := variables.CheckSameShape(v, values[i], "its gradient", grad); err != nil {
				return err
			}
		}
		scalar := func(i int) float32 { return data(c.In[i])[0] }
		adamLoop.Run(team.Never, grad.Len(), team.Grain(4), descent.Step[float32]{
			W: data(values[0]), A: data(values[1]), B: data(values[2]), Grad: data(grad),
			Rate: scalar(3), Decay1: scalar(4), Decay2: scalar(5), Epsilon: scalar(6),
		})
		return nil
	})
}
