package neural

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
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
		if out := float32s(c.Output(0)); len(out) > 0 {
			depth := c.In[0].Dim(3)
			l := lrn{c, depth, min(radius, depth), bias, alpha, beta}
			c.For(len(out)/depth, team.Grain(2*depth+l.reach*depth/4+16), l.pixels)
		}
		return nil
	}, nil
}

type lrn struct {
	*op.Call
	depth, reach      int
	bias, alpha, beta float32
}

// pixels computes the pixels [lo, hi), in blocks that stay in the first cache.
func (l *lrn) pixels(lo, hi int) {
	block := max(1, 1024/l.depth)
	room, buffer := scratch.Get[float32](block*(2*l.depth+l.reach) + l.reach)
	defer buffer.Release()
	padded := room[block*l.depth:]
	clear(padded)
	for ; lo < hi; lo += block {
		part := func(t dense.Tensor) []float32 { return float32s(t)[lo*l.depth : min(lo+block, hi)*l.depth] }
		dst, x := part(l.Out[0]), part(l.In[len(l.In)/2])
		norm := room[:len(dst)]
		vec.Square(norm, x)
		l.sumNearby(norm, padded, l.alpha)
		vec.AddScalar(norm, norm, l.bias)
		l.power(dst, norm)
		vec.Mul(dst, dst, part(l.In[0])) // by x, or in the gradient by dy
		if len(l.In) == 3 {
			vec.Div(norm, part(l.In[2]), norm)
			vec.Mul(norm, norm, part(l.In[0]))
			l.sumNearby(norm, padded, -2*l.alpha*l.beta)
			vec.MulAdd(dst, norm, x, dst)
		}
	}
}

// sumNearby replaces each of the terms by scale times the sum of those nearby in its pixel. It copies the pixels to
// padded, which has zeros between their places.
func (l *lrn) sumNearby(terms, padded []float32, scale float32) {
	nearby, pitch := vec.Window{Rows: 1, Cols: 2*l.reach + 1, ColStride: 1}, l.depth+l.reach
	piece := max(64, (1<<22)/nearby.Cols&^63) // the work for one pixel can be quadratic in its depth
	for p := range len(terms) / l.depth {
		copy(padded[p*pitch+l.reach:], terms[p*l.depth:][:l.depth])
	}
	for p := range len(terms) / l.depth {
		for at := 0; at < l.depth; at += piece {
			if at > 0 {
				l.Check()
			}
			vec.SumWindow(terms[p*l.depth:][at:min(at+piece, l.depth)], padded[p*pitch+at:], nearby, scale)
		}
	}
}

// power sets dst to norm^-beta.
func (l *lrn) power(dst, norm []float32) {
	if l.beta == 0.5 {
		vmath.Rsqrt.Narrow(dst, norm)
		return
	}
	vmath.Log.Narrow(dst, norm)
	vec.MulScalar(dst, dst, -l.beta)
	vmath.Exp.Narrow(dst, dst)
}
