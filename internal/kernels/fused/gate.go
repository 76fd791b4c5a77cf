package fused

import (
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// _Gate multiplies the two halves of each row of x, after their activations.
func init() {
	op.Define("_Gate", op.Def{
		Signature: &op.Signature{Inputs: float32s("x"), Outputs: float32s("y"), Attrs: []op.AttrDef{structAttr[vec.Gating]("gating")}},
		Shape: func(s *op.Infer) error {
			dims := append([]int{}, s.AtLeastRank(0, 1)...)
			if width := &dims[len(dims)-1]; *width != op.Unknown {
				if *width%2 != 0 {
					return status.Invalidf("rows of %d elements have no halves", *width)
				}
				*width /= 2
			}
			s.Set(0, dims...)
			return nil
		},
		Kernel: func(n *op.Node) (op.Kernel, error) {
			gating := op.Get[vec.Gating](n.Attrs, "gating")
			if !gating.Valid() {
				return nil, status.Invalidf("there is no kernel for %s", op.FormatAttr(gating))
			}
			return func(c *op.Call) error {
				if y := c.Output(0); y.Len() > 0 {
					width := y.Dim(-1)
					gateLoop.Run(c.Stop(), y.Len()/width, team.Grain(2*width), gateJob{gating, data(y), data(c.In[0]), width})
				}
				return nil
			}, nil
		},
	})
}

type gateJob struct {
	vec.Gating
	y, x  []float32
	width int
}

var gateLoop = team.Loop[gateJob]{Body: func(j *gateJob, lo, hi int) {
	j.Apply(j.y[lo*j.width:hi*j.width], j.x[2*lo*j.width:], j.width)
}}
