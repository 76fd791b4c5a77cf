package nn_test

import (
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/nn"
	"github.com/runnel-ml/runnel/ops"
)

func TestAConvolutionalNetworkLearnsFromUnevenBatches(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	p, random := nn.NewParams(s, 1), ops.NewGenerator(s, 2)
	conv, dense := nn.NewConv2D(p.In("conv"), 1, 4, 3), nn.NewDense(p.In("dense"), 2*2*4, 1)
	loss := func(s scope, x tensor) tensor {
		y := dense.Call(s, ops.Reshape(s, ops.MaxPool(s, conv.Call(s, x), 2, 2), -1, 2*2*4))
		return nn.MeanSquaredError(s, y, ops.Reshape(s, ops.Mean(s, x, ops.Along(1, 2)), -1, 1))
	}
	var batches []tensor
	for _, rows := range []int{8, 8, 8, 3} {
		batches = append(batches, random.Normal(s, runnel.Float32, rows, 6, 6, 1))
	}
	all, optimizer := ops.Concat(s, 0, batches...), nn.NewOptimizer(s, p.Trainable(), nn.SGD{}, nn.Constant(0.05))
	step := runnel.Trace(func(s scope, x tensor) tensor {
		return optimizer.Minimize(s, func(s scope) tensor { return loss(s, x) })
	})
	before := data(t, loss(s, all))[0]
	for i := range 20 {
		data(t, step.Call(s, batches[i%len(batches)]))
	}
	if after := data(t, loss(s, all))[0]; !(after < before/2) {
		t.Errorf("the loss went from %v to %v", before, after)
	}
	_, grads := runnel.Grad(s, p.Trainable(), func(s scope) tensor { return loss(s, batches[3]) })
	for i, v := range p.Trainable() {
		checkSlope(t, s, v, grads[i], random.NormalLike(s, grads[i]), 1e-3, func() tensor { return loss(s, batches[3]) })
	}
}
