package runnel_test

import (
	"context"
	"fmt"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

func ExampleScope_On() {
	rt := runnel.New(runnel.WithCopyPolicy(runnel.CopyExplicitly))
	rt.AddCPU()
	s, x := rt.Scope(context.Background()).On("CPU:1"), runnel.Scalar(2.0)
	fmt.Println(runnel.CodeOf(ops.Neg(s, x).Err()))
	y := ops.Neg(s, s.CopyTo(x, "CPU:1"))
	fmt.Println(y, y.Device())
	// Output:
	// INVALID_ARGUMENT
	// -2 /job:localhost/replica:0/task:0/device:CPU:1
}

func ExamplePack() {
	s := runnel.New(runnel.WithCPUs(2)).Scope(context.Background())
	shards := runnel.Pack(runnel.FromSlice([]int{1, 2}), s.CopyTo(runnel.FromSlice([]int{30, 40}), "CPU:1"))
	total := runnel.Trace(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		return ops.Add(s, ops.Sum(s.On("CPU:0"), x), ops.Sum(s.On("CPU:1"), x))
	})
	fmt.Println(total.Call(s, shards))
	// Output: 73
}

func ExampleWithFallback() {
	other := runnel.CustomDeviceFunc(func(_ *runnel.Scope, op *runnel.Op) ([]*runnel.Tensor, error) {
		fmt.Println("asked for", op.Name())
		return op.Inputs(), nil
	})
	s := runnel.New(runnel.WithFallback(other)).Scope(context.Background())
	fmt.Println(s.Execute("XlaSharding", nil, runnel.Scalar(1.0)))
	// Output:
	// asked for XlaSharding
	// [1] <nil>
}

// A device that logs each op, and leaves the work to the CPU. Ops on its tensors come back to it.
func ExampleCustomDevice_logging() {
	rt := runnel.New()
	var device *runnel.Device
	logging := runnel.CustomDeviceFunc(func(s *runnel.Scope, op *runnel.Op) ([]*runnel.Tensor, error) {
		for i, t := range op.Inputs() {
			if inner, ok := device.Unwrap(t); ok {
				op.SetInput(i, inner.(*runnel.Tensor))
			}
		}
		if op.Name() == runnel.CopyToHost {
			return op.Inputs(), nil
		}
		fmt.Println(op.Name(), op.Inputs())
		outputs, err := op.Run(s, nil)
		for i, t := range outputs {
			outputs[i] = device.Wrap(t, t.DType(), t.Shape())
		}
		return outputs, err
	})
	device, err := rt.AddDevice("LOG:0", logging)
	if err != nil {
		panic(err)
	}
	s := rt.Scope(context.Background())
	fmt.Println(ops.Add(s, ops.Square(s.On("LOG"), 3.0), 1))
	// Output:
	// Square [3]
	// AddV2 [9 1]
	// 10
}
