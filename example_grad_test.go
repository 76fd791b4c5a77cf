package runnel_test

import (
	"context"
	"fmt"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

func ExampleGrad() {
	s, x := runnel.New().Scope(context.Background()), runnel.Scalar(3.0)
	_, dx := runnel.Grad(s, []*runnel.Tensor{x}, func(s *runnel.Scope) *runnel.Tensor { return ops.Square(s, x) })
	fmt.Println(dx[0])
	// Output: 6
}

func ExampleGrad_secondOrder() {
	s, x := runnel.New().Scope(context.Background()), []*runnel.Tensor{runnel.Scalar(2.0)}
	first, second := runnel.Grad(s, x, func(s *runnel.Scope) *runnel.Tensor {
		_, dx := runnel.Grad(s, x, func(s *runnel.Scope) *runnel.Tensor { return ops.Pow(s, x[0], 4) })
		return dx[0]
	})
	fmt.Println(first, second[0])
	// Output: 32 48
}

// A whole training step, traced into one function that updates the weights in place.
func ExampleGrad_training() {
	s := runnel.New().Scope(context.Background())
	w := runnel.NewVariable(s, runnel.Scalar[float32](0))
	type batch struct{ x, y *runnel.Tensor }
	step := runnel.Trace(func(s *runnel.Scope, b batch) error {
		_, grads := runnel.Grad(s, []*runnel.Variable{w}, func(s *runnel.Scope) *runnel.Tensor {
			return ops.Mean(s, ops.SquaredDifference(s, ops.Mul(s, b.x, w), b.y))
		})
		return w.AssignSub(s, ops.Mul(s, grads[0], 0.1))
	})
	data := batch{runnel.FromSlice([]float32{1, 2}), runnel.FromSlice([]float32{3, 6})}
	for range 50 {
		if err := step.Call(s, data); err != nil {
			fmt.Println(err)
		}
	}
	fmt.Println(ops.Round(s, w))
	// Output: 3
}

func ExampleVJP() {
	s, x := runnel.New().Scope(context.Background()), runnel.FromSlice([]float64{1, 2})
	_, dx := runnel.VJP(s, []*runnel.Tensor{x},
		func(s *runnel.Scope) []*runnel.Tensor { return []*runnel.Tensor{ops.Square(s, x)} },
		[]*runnel.Tensor{runnel.FromSlice([]float64{10, 100})})
	fmt.Println(dx[0])
	// Output: [20 400]
}

func ExampleRecord() {
	s, x := runnel.New().Scope(context.Background()), runnel.Scalar(3.0)
	powers, tape := runnel.Record(s, []*runnel.Tensor{x}, func(s *runnel.Scope) []*runnel.Tensor {
		square := ops.Square(s, x)
		return []*runnel.Tensor{square, ops.Square(s, square)}
	})
	fmt.Println(tape.Grad(s, powers[0]), tape.Grad(s, powers[1]))
	// Output: [6] [108]
}

// Rounding has a gradient of zero. A straight-through estimator passes the gradient on instead.
func ExampleCustomGrad() {
	s, x := runnel.New().Scope(context.Background()), []*runnel.Tensor{runnel.Scalar(2.7)}
	fmt.Println(runnel.Grad(s, x, func(s *runnel.Scope) *runnel.Tensor {
		rounded := runnel.CustomGrad(s, x, []*runnel.Tensor{ops.Round(s, x[0])},
			func(_ *runnel.Scope, upstream []*runnel.Tensor) []*runnel.Tensor { return upstream })
		return ops.Square(s, rounded[0])
	}))
	// Output: 9 [6]
}

func ExampleTensor_Sparse() {
	s := runnel.New().Scope(context.Background())
	table := runnel.NewVariable(s, runnel.Zeros(runnel.Float32, 100000, 2))
	_, grads := runnel.Grad(s, []*runnel.Variable{table}, func(s *runnel.Scope) *runnel.Tensor {
		return ops.Gather(s, table, runnel.FromSlice([]int{7, 42}), 0)
	})
	fmt.Println(grads[0].Sparse())
	// Output: [[1 1] [1 1]] [7 42] true
}
