package gpucheck

import (
	"math"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

const (
	classes      = 1000
	learningRate = 1e-3
)

// resNet50 is the number of blocks in each stage.
var resNet50 = []int{3, 4, 6, 3}

// resNet is a ResNet whose batch normalizations are folded into biases. peers.py builds the same one.
type resNet struct {
	stages  []int
	weights []*runnel.Variable // a filter and a bias for each layer, in the order that they are used
}

type batch struct{ Pictures, Labels *runnel.Tensor }

func newResNet(s *runnel.Scope, r random, stages []int, width int) *resNet {
	n := &resNet{stages: stages}
	layer := func(size, in, out int) {
		n.weights = append(n.weights,
			runnel.NewVariable(s, r.normal(1/math.Sqrt(float64(size*size*in)), size, size, in, out)),
			runnel.NewVariable(s, runnel.Zeros(runnel.Float32, out)))
	}
	layer(7, 3, width)
	in := width
	for stage, blocks := range stages {
		for block := range blocks {
			narrow := width << stage
			if block == 0 {
				layer(1, in, 4*narrow)
			}
			layer(1, in, narrow)
			layer(3, narrow, narrow)
			layer(1, narrow, 4*narrow)
			in = 4 * narrow
		}
	}
	layer(1, in, classes)
	return n
}

func (n *resNet) logits(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
	rest := n.weights
	layer := func(x *runnel.Tensor, stride int) *runnel.Tensor {
		filter, bias := rest[0], rest[1]
		rest = rest[2:]
		return ops.BiasAdd(s, ops.Conv2D(s, x, filter, ops.Stride(stride, stride), ops.SamePadding()), bias)
	}
	x = ops.MaxPool(s, ops.Relu(s, layer(x, 2)), 3, 3, ops.Stride(2, 2), ops.SamePadding())
	for stage, blocks := range n.stages {
		for block := range blocks {
			shortcut, stride := x, 1
			if block == 0 {
				stride = min(stage+1, 2)
				shortcut = layer(x, stride)
			}
			x = ops.Relu(s, layer(ops.Relu(s, layer(x, 1)), stride))
			x = ops.Relu(s, ops.Add(s, layer(x, 1), shortcut))
		}
	}
	return ops.Reshape(s, layer(ops.Mean(s, x, ops.Along(1, 2), ops.KeepDims()), 1), -1, classes)
}

// train takes one step of gradient descent, and returns the loss before it.
func (n *resNet) train(s *runnel.Scope, b batch) *runnel.Tensor {
	loss, gradients := runnel.Grad(s, n.weights, func(s *runnel.Scope) *runnel.Tensor {
		return ops.Mean(s, ops.CrossEntropy(s, n.logits(s, b.Pictures), b.Labels))
	})
	for i, w := range n.weights {
		if err := w.AssignSub(s, ops.Mul(s, gradients[i], learningRate)); err != nil {
			return runnel.Poison(err)
		}
	}
	return loss
}
