package neural

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("LRN", op.Def{
		Shape: func(s *op.Infer) error {
			s.Set(0, s.WithRank(0, 4)...)
			return nil
		},
		Widen: op.Halves, Kernel: lrnKernel,
		Grad: func(g *op.Backward) {
			attrs := g.Only("depth_radius", "bias", "alpha", "beta")
			g.Set(0, g.OpWith("LRNGrad", attrs, g.Upstream(0), g.Input(0), g.Output(0)))
		},
	})
	op.Define("LRNGrad", op.Def{
		Shape: func(s *op.Infer) error {
			s.SetShape(0, op.Dims(s.WithRank(0, 4)...).Merge(s.SameShape(0, 1, 2)))
			return nil
		},
		Widen: op.Halves, Kernel: lrnKernel,
	})
}

// lrnKernel computes local response normalization, y = x * norm^-beta, or its gradient. The norm is bias plus alpha
// times the sum of the squares of the nearby channels.
func lrnKernel(n *op.Node) (op.Kernel, error) {
	radius, bias, alpha, beta := n.Int("depth_radius"), n.Float("bias"), n.Float("alpha"), n.Float("beta")
	if radius < 0 || radius > math.MaxInt32 {
		return nil, status.Invalidf("depth_radius is %d, and must be a non-negative 32-bit number", radius)
	}
	return func(c *op.Call) error {
		out, depth := float32s(c.Output(0)), c.In[0].Dim(3)
		if len(out) == 0 {
			return nil
		}
		reach, in := min(radius, depth), c.In
		nearby := vec.Window{Rows: 1, Cols: 2*reach + 1, ColStride: 1}
		piece := max(64, (1<<22)/nearby.Cols&^63) // the work for one pixel can be quadratic in its depth
		sumNearby := func(sums, padded []float32, scale float32) {
			for at := 0; at < depth; at += piece {
				if at > 0 {
					c.Check()
				}
				vec.SumWindow(sums[at:min(at+piece, depth)], padded[at:], nearby, scale)
			}
		}
		c.For(len(out)/depth, team.Grain(8*depth+reach*depth/4+64), func(lo, hi int) {
			room, buffer := scratch.Get[float32](2*depth + 2*reach)
			defer buffer.Release()
			clear(room)
			norm, padded := room[:depth], room[depth:]
			terms := padded[reach:][:depth]
			for at := lo * depth; at < hi*depth; at += depth {
				dst, x := out[at:][:depth], float32s(in[len(in)/2])[at:]
				vec.Square(terms, x)
				sumNearby(norm, padded, alpha)
				vec.AddScalar(norm, norm, bias)
				vec.Log(dst, norm)
				vec.MulScalar(dst, dst, -beta)
				vec.Exp(dst, dst)
				vec.Mul(dst, dst, float32s(in[0])[at:]) // by x, or in the gradient by dy
				if len(in) == 3 {
					vec.Mul(terms, float32s(in[0])[at:], float32s(in[2])[at:])
					vec.Div(terms, terms, norm)
					sumNearby(norm, padded, -2*alpha*beta)
					vec.MulAdd(dst, norm, x, dst)
				}
			}
		})
		return nil
	}, nil
}
