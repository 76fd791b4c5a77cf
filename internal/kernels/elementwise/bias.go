package elementwise

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	bias := loop.Op{
		Loops: addLoops,
		Shape: biasShape,
		Align: func(n *op.Node) loop.Alignment {
			if !channelsFirst(n) {
				return nil
			}
			return func(in []dense.Tensor) []dense.Tensor { return []dense.Tensor{in[0], along(in[1], in[0].Rank()-2)} }
		},
		Grad: loop.Gradient{Saves: op.SavesNothing, Func: func(g *op.Backward) {
			g.Set(0, g.Upstream(0))
			if g.Wants(1) {
				g.Set(1, g.OpWith("BiasAddGrad", g.Only("data_format"), g.Upstream(0)))
			}
		}},
	}
	loop.Define("BiasAdd", bias)
	loop.Define("BiasAddV1", bias)
}

func channelsFirst(n *op.Node) bool { return n.Attrs["data_format"] == "NCHW" }

func biasShape(s *op.Infer) error {
	s.SetShape(0, s.Input(0))
	length, dims := s.WithRank(1, 1)[0], s.AtLeastRank(0, 2)
	axis := len(dims) - 1
	if channelsFirst(s.Node) {
		axis = 1
	}
	if s.Same("the number of channels and the length of bias", dims[axis], length) != dims[axis] {
		dims = slices.Clone(dims)
		dims[axis] = length
		s.Set(0, dims...)
	}
	return nil
}
