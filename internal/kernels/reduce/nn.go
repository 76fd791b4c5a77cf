package reduce

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// The reductions that neural networks have ops of their own for.

func init() {
	op.Define("BiasAddGrad", op.Def{
		Shape: func(s *op.Infer) error {
			s.Set(0, op.Unknown)
			dims := s.AtLeastRank(0, 2)
			s.SetShape(0, op.Dims(dims[channelAxis(s.Node, len(dims)):][:1]...))
			return nil
		},
		Kernel: func(n *op.Node) (op.Kernel, error) {
			total, err := plainly(fold.Sum).pick(n)
			return func(c *op.Call) error {
				axes := everyAxis
				axes.toggle(channelAxis(n, c.In[0].Rank()))
				total(c, c.Output(0), c.In[0], axes)
				return nil
			}, err
		},
		Saves: op.SavesNothing,
		Grad: func(g *op.Backward) {
			g.Set(0, g.OpWith("BiasAdd", g.Only("data_format"), g.ZerosLike(g.Input(0)), g.Upstream(0)))
		},
	})
	op.Define("L2Loss", op.Def{
		Shape:  op.ScalarOutputs,
		Kernel: l2Loss,
		Saves:  op.SavesInputs,
		Grad:   func(g *op.Backward) { g.Set(0, g.Mul(g.Input(0), g.Upstream(0))) },
	})
}

func channelAxis(n *op.Node, rank int) int {
	if n.Str("data_format") == "NCHW" {
		return 1
	}
	return rank - 1
}

func l2Loss(n *op.Node) (op.Kernel, error) {
	if n.InTypes[0] == dense.Float32 {
		return func(c *op.Call) error {
			x := dense.Data[float32](c.In[0])
			dense.Data[float32](c.Output(0))[0] = vec.Dot(x, x) / 2
			return nil
		}, nil
	}
	total := halfSquares[float32]()
	if n.InTypes[0] == dense.Float64 {
		total = halfSquares[float64]()
	}
	return func(c *op.Call) error {
		total(c, c.Output(0), c.In[0], everyAxis)
		return nil
	}, nil
}

func halfSquares[T dense.Float]() method {
	return newMethod(RealLoops[T], fold.Squares, func(x []T, _ int) { x[0] /= 2 })
}
