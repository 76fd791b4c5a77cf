package fused

import (
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// _LayerNorm normalizes the last axis of x, then scales and offsets it.
func init() {
	op.Define("_LayerNorm", op.Def{
		Signature: &op.Signature{
			Inputs:  float32s("x", "scale", "offset"),
			Outputs: float32s("y"),
			Attrs:   []op.AttrDef{{Name: "epsilon", Kind: "float"}},
		},
		Shape: func(s *op.Infer) error {
			x := s.AtLeastRank(0, 1)
			width := s.Same("the lengths of scale and offset", s.WithRank(1, 1)[0], s.WithRank(2, 1)[0])
			s.Same("the lengths of scale and of the rows of x", width, x[len(x)-1])
			s.Set(0, x...)
			return nil
		},
		Kernel: func(n *op.Node) (op.Kernel, error) {
			epsilon := n.Float("epsilon")
			return func(c *op.Call) error {
				a := layerNormArgs{
					data(c.InPlace(0, 0)), data(c.In[0]), data(c.In[1]), data(c.In[2]), epsilon,
				}
				if width := len(a.scale); width > 0 {
					layerNormLoop.Run(c.Stop(), len(a.x)/width, team.Grain(2*width+32), a)
				}
				return nil
			}, nil
		},
	})
}

type layerNormArgs struct {
	y, x, scale, offset []float32
	epsilon             float32
}

var layerNormLoop = team.Loop[layerNormArgs]{Body: func(a *layerNormArgs, lo, hi int) {
	width := len(a.scale)
	for r := lo; r < hi; r++ {
		vec.LayerNorm(a.y[r*width:][:width], a.x[r*width:], a.scale, a.offset, a.epsilon)
	}
}}
