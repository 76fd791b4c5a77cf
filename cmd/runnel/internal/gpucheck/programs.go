package gpucheck

import (
	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

// program computes tensors of float32 that must not depend on the device.
type program struct {
	name string
	run  func(*runnel.Scope, random) []*runnel.Tensor
}

var programs = []program{
	{"eager ops", eagerOps},
	{"variables", variables},
	{"random numbers", func(s *runnel.Scope, _ random) []*runnel.Tensor {
		g := ops.NewGenerator(s, 7)
		return []*runnel.Tensor{g.Uniform(s, runnel.Float32, 100), g.Normal(s, runnel.Float32, 100)}
	}},
	{"loops and branches", controlFlow},
	{"ResNet and its training", training},
}

func eagerOps(s *runnel.Scope, r random) []*runnel.Tensor {
	x, w := r.normal(1, 33, 65), r.normal(1, 65, 17)
	y, gradients := runnel.Grad(s, []*runnel.Tensor{x, w}, func(s *runnel.Scope) *runnel.Tensor {
		return ops.LogSoftmax(s, ops.Tanh(s, ops.MatMul(s, x, w)))
	})
	top, _ := ops.TopK(s, x, 5)
	return append(gradients, y, top, ops.Gather(s, x, r.labels(9, 65), 1), ops.Cumsum(s, ops.Transpose(s, x, 1, 0), 0))
}

// variables checks that an update in place leaves an earlier read as it was.
func variables(s *runnel.Scope, r random) (reads []*runnel.Tensor) {
	v := runnel.NewVariable(s, r.normal(1, 1000))
	for range 3 {
		reads = append(reads, v.Read(s))
		if err := v.AssignAdd(s, r.normal(1, 1000)); err != nil {
			return []*runnel.Tensor{runnel.Poison(err)}
		}
	}
	return append(reads, v.Read(s))
}

func controlFlow(s *runnel.Scope, r random) []*runnel.Tensor {
	type state struct{ Step, X *runnel.Tensor }
	w := r.normal(0.3, 16, 16)
	step := func(s *runnel.Scope, at state) state {
		return state{ops.Add(s, at.Step, 1), ops.Cond(s, ops.Less(s, at.Step, 3),
			func(s *runnel.Scope) *runnel.Tensor { return ops.Tanh(s, ops.MatMul(s, at.X, w)) },
			func(s *runnel.Scope) *runnel.Tensor { return ops.Add(s, at.X, 1) })}
	}
	loop := runnel.Trace(func(s *runnel.Scope, first state) state {
		return ops.While(s, first, func(s *runnel.Scope, at state) *runnel.Tensor {
			return ops.Less(s, at.Step, 5)
		}, step)
	})
	return []*runnel.Tensor{loop.Call(s, state{runnel.Scalar[int32](0), r.normal(1, 4, 16)}).X}
}

func training(s *runnel.Scope, r random) []*runnel.Tensor {
	net, b := newResNet(s, r, []int{1, 1}, 8), batch{r.normal(1, 4, 32, 32, 3), r.labels(4, classes)}
	train := runnel.Trace(net.train)
	return []*runnel.Tensor{
		train.Call(s, b), train.Call(s, b), net.weights[1].Read(s), runnel.Trace(net.logits).Call(s, b.Pictures),
	}
}
