// Package legacy defines fused ops that TensorFlow 1's tools wrote into graphs. They are composed of today's ops, and
// serve inference only.
package legacy

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("FusedPadConv2D", op.Def{Shape: rankFour, Kernel: op.Always(padAndConvolve)})
	op.Define("FusedResizeAndPadConv2D", op.Def{Shape: rankFour, Kernel: op.Always(padAndConvolve)})
	op.Define("AccumulateNV2", op.Def{
		Shape: func(s *op.Infer) error {
			for i := range s.NumInputs() {
				s.SetShape(0, s.SameShape(0, i))
			}
			return nil
		},
		Kernel: op.Always(func(c *op.Call) error {
			c.SetOutput(0, eval(c, "AddN", nil, c.In...))
			return nil
		}),
		Saves: op.SavesNothing,
		Grad: func(g *op.Backward) {
			for i := range g.Inputs {
				g.Set(i, g.Upstream(0))
			}
		},
	})
}

// eval returns the first output of an op, which lasts until the kernel returns.
func eval(c *op.Call, name string, attrs op.Attrs, inputs ...dense.Tensor) dense.Tensor {
	return c.Hold(op.Must(op.Eval(c.Env, name, attrs, inputs...))[0])
}

func rankFour(s *op.Infer) error {
	s.WithRank(0, 4) // even its batch may be padded
	s.Set(0, op.Unknown, op.Unknown, op.Unknown, s.WithRank(s.NumInputs()-1, 4)[3])
	return nil
}

func padAndConvolve(c *op.Call) error {
	n, x, last := c.Node, c.In[0], len(c.In)-1
	if n.Op == "FusedResizeAndPadConv2D" {
		x = eval(c, "ResizeBilinear", op.Attrs{"align_corners": n.Bool("resize_align_corners")}, x, c.In[1])
		x = c.Convert(x, n.Type("T"))
	}
	x = eval(c, "MirrorPad", n.Only("mode"), x, c.In[last-1])
	c.SetOutput(0, eval(c, "Conv2D", n.Only("strides", "padding"), x, c.In[last]))
	return nil
}
