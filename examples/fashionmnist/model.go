package main

import (
	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/nn"
	"github.com/runnel-ml/runnel/ops"
)

// network is two convolutions, each with a pool, and two dense layers.
type network struct {
	conv1, conv2   *nn.Conv2D
	dropout        *nn.Dropout
	hidden, output *nn.Dense
}

const features = side / 4 * side / 4 * 32 // after the second pool

func newNetwork(p *nn.Params) *network {
	return &network{
		conv1:   nn.NewConv2D(p.In("conv1"), 1, 16, 3, ops.SamePadding()),
		conv2:   nn.NewConv2D(p.In("conv2"), 16, 32, 3, ops.SamePadding()),
		hidden:  nn.NewDense(p.In("hidden"), features, 128),
		dropout: nn.NewDropout(p.In("dropout"), 0.2),
		output:  nn.NewDense(p.In("output"), 128, classes),
	}
}

// logits scores each class for uint8 pictures of shape [batch, 28, 28, 1].
func (n *network) logits(s *runnel.Scope, images *runnel.Tensor, training bool) *runnel.Tensor {
	const mean, deviation = 73, 90 // of the training set's pixels
	x := ops.Div(s, ops.Sub(s, ops.Cast(s, images, runnel.Float32), mean), deviation)
	x = ops.Relu(s, ops.MaxPool(s, n.conv1.Call(s, x), 2, 2)) // the same as pooling last, on a quarter of the numbers
	x = ops.Relu(s, ops.MaxPool(s, n.conv2.Call(s, x), 2, 2))
	x = ops.Relu(s, n.hidden.Call(s, ops.Reshape(s, x, -1, features)))
	return n.output.Call(s, n.dropout.Call(s, x, training))
}
