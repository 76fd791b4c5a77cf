package diagonal

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("Cross", op.Def{
		Shape: func(s *op.Infer) error {
			s.SetShape(0, s.SameShape(0, 1))
			dims := s.AtLeastRank(0, 1)
			if !op.CompatibleDims(dims[len(dims)-1], 3) {
				return status.Errorf(status.FailedPrecondition, "the last dimension of %s must be 3", s.Input(0))
			}
			return nil
		},
		Widen: op.Halves | op.Ints,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: cross[float32], dense.Float64: cross[float64], dense.Int64: cross[int64], dense.Uint64: cross[int64],
		}),
		Saves: op.SavesInputs,
		Grad: func(g *op.Backward) {
			g.Set(0, g.Op("Cross", g.Input(1), g.Upstream(0)))
			g.Set(1, g.Op("Cross", g.Upstream(0), g.Input(0)))
		},
	})
}

func cross[T dense.Real](c *op.Call) error {
	a, b, out := dense.Data[T](c.In[0]), dense.Data[T](c.In[1]), dense.Data[T](c.Output(0))
	for i := 0; i < len(out); i += 3 {
		u, v := a[i:i+3], b[i:i+3]
		minor := func(j, k int) T { return T(u[j]*v[k]) - T(u[k]*v[j]) } // not fused, so that u×u is zero
		out[i], out[i+1], out[i+2] = minor(1, 2), minor(2, 0), minor(0, 1)
	}
	return nil
}
