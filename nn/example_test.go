package nn_test

import (
	"context"
	"fmt"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/nn"
)

func Example() {
	s := runnel.New().Scope(context.Background())
	p := nn.NewParams(s, 1)
	line := nn.NewDense(p.In("line"), 1, 1)
	optimizer := nn.NewOptimizer(s, p.Trainable(), nn.SGD{Momentum: 0.9}, nn.Constant(0.05))

	type batch struct{ X, Y *runnel.Tensor }
	step := runnel.Trace(func(s *runnel.Scope, b batch) *runnel.Tensor {
		return optimizer.Minimize(s, func(s *runnel.Scope) *runnel.Tensor {
			return nn.MeanSquaredError(s, line.Call(s, b.X), b.Y)
		})
	})
	points := batch{runnel.FromSlice([]float32{0, 1, 2}, 3, 1), runnel.FromSlice([]float32{1, 3, 5}, 3, 1)}
	for range 200 {
		step.Call(s, points)
	}
	y, err := runnel.Item[float32](line.Call(s, runnel.FromSlice([]float32{10}, 1, 1)))
	fmt.Printf("%.1f %v\n", y, err)
	// Output: 21.0 <nil>
}
