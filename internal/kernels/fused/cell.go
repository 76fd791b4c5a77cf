package fused

import (
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// _LSTMCell is the gate pass of one LSTM step.
func init() {
	op.Define("_LSTMCell", op.Def{
		Signature: &op.Signature{
			Inputs:  float32s("gates", "cell"),
			Outputs: float32s("next_cell", "hidden"),
			Attrs:   []op.AttrDef{structAttr[GateOrder]("order")},
		},
		Shape: func(s *op.Infer) error {
			gates, cell := s.WithRank(0, 2), s.WithRank(1, 2)
			if s.Same("batch sizes", gates[0], cell[0]); cell[1] != op.Unknown {
				s.Same("numbers of gates", gates[1], 4*cell[1])
			}
			return op.LikeInput(1)(s)
		},
		Kernel: cellKernel,
	})
}

// GateOrder says which of the four parts of a row each gate of an LSTM is.
type GateOrder struct{ Input, Forget, Update, Output int }

type cellStep struct {
	gates, cell, hidden []float32
	units               int
	order               [4]int
}

var cellLoop = team.Loop[cellStep]{Body: func(s *cellStep, lo, hi int) {
	for row := lo; row < hi; row++ {
		part := func(data []float32, i int) []float32 { return data[i*s.units : (i+1)*s.units] }
		gate := func(i int) []float32 { return part(s.gates, 4*row+s.order[i]) }
		vec.LSTMCell(part(s.hidden, row), part(s.cell, row), gate(0), gate(1), gate(2), gate(3))
	}
}}

func gateOrder(n *op.Node) ([4]int, error) {
	g := op.Get[GateOrder](n.Attrs, "order")
	order := [4]int{g.Input, g.Forget, g.Update, g.Output}
	if !isPermutation(order[:]) {
		return order, status.Invalidf("order is %v, and must be a permutation of the four gates", order)
	}
	return order, nil
}

func cellKernel(n *op.Node) (op.Kernel, error) {
	order, err := gateOrder(n)
	return func(c *op.Call) error {
		cell := c.CopyOf(1, 0)
		cellLoop.Run(c.Stop(), cell.Dim(0), team.Grain(16*cell.Dim(1)), cellStep{
			gates: data(c.In[0]), cell: data(cell), hidden: data(c.Output(1)),
			units: cell.Dim(1), order: order,
		})
		return nil
	}, err
}
