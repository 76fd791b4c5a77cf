package runnel_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
)

func Example() {
	s := runnel.New().Scope(context.Background())
	x := runnel.FromSlice([]float32{1, 2, 3, 4}, 2, 2)
	predict := func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		return ops.Relu(s, ops.Sub(s, ops.MatMul(s, x, x), 10))
	}
	fmt.Println(predict(s, x))
	fmt.Println(predict(s.Async(), x))
	fmt.Println(runnel.Data[float32](runnel.Trace(predict).Call(s, x)))
	// Output:
	// [[0 0] [5 12]]
	// [[0 0] [5 12]]
	// [0 0 5 12] <nil>
}

func ExampleFromValue() {
	fmt.Printf("%#v\n", runnel.FromValue([][]string{{"a", "b"}, {"c", "d"}}))
	fmt.Println(runnel.FromValue([][]float32{{1, 2}, {3}}).Err())
	// Output:
	// string[2,2] [["a" "b"] ["c" "d"]]
	// row [1] has length 1, but row [0] has length 2
}

func ExampleExternal() {
	memory := []byte{1, 2, 3, 4}
	t := runnel.External(runnel.Uint8, memory, func() { fmt.Println("unmapped") }, 2, 2)
	fmt.Println(t)
	t.Release()
	// Output:
	// [[1 2] [3 4]]
	// unmapped
}

func ExampleError() {
	s := runnel.New().Scope(context.Background())
	x := runnel.Zeros(runnel.Float32, 2, 3)
	y := ops.Sum(s, ops.Relu(s, ops.MatMul(s, x, x))) // no check is needed on the way
	if e, ok := errors.AsType[*runnel.Error](y.Err()); ok {
		fmt.Println(e.Code, e.Op, e.Inputs)
	}
	// Output: INVALID_ARGUMENT MatMul float32[2,3], float32[2,3]
}

func ExampleScope_Async() {
	s := runnel.New().Scope(context.Background()).Async()
	total := runnel.NewVariable(s, runnel.Scalar[int32](0))
	for _, divisor := range []int32{2, 0, 3} {
		_ = total.AssignAdd(s, ops.Div(s, int32(6), divisor)) // Wait reports a failure
	}
	fmt.Println(runnel.CodeOf(s.Wait()), total.Read(s))
	// Output: INVALID_ARGUMENT 5
}

func ExampleScope_Execute() {
	s := runnel.New().Scope(context.Background())
	x, k := runnel.FromSlice([]float32{3, 9, 5}), runnel.Scalar[int32](2)
	fmt.Println(s.Execute("TopKV2", runnel.Attrs{"sorted": true}, x, k))
	// Output: [[9 5] [1 2]] <nil>
}

func ExampleOp() {
	s := runnel.New().Scope(context.Background())
	op := runnel.NewOp("Pack").AddInputList(runnel.Scalar(1.0), runnel.Scalar(2.0))
	fmt.Println(op.Attrs())
	fmt.Println(op.Run(s, nil))
	fmt.Println(op.SetInput(1, runnel.Scalar(7.0)).Run(s, nil))
	// Output:
	// map[N:2 T:float64 axis:0]
	// [[1 2]] <nil>
	// [[1 7]] <nil>
}

func ExampleVariable() {
	s := runnel.New().Scope(context.Background())
	v := runnel.NewVariable(s, runnel.FromSlice([]float32{1, 2}))
	before := v.Read(s)
	err := v.AssignAdd(s, ops.Mul(s, v, 10))
	fmt.Println(before, v.Read(s), err)
	// Output: [1 2] [11 22] <nil>
}

func ExampleVariableShared() {
	rt := runnel.New()
	s := rt.Scope(context.Background())
	runnel.NewVariable(s, runnel.Scalar(1), runnel.VariableShared("trial", "step"))
	same := runnel.NewVariable(s, runnel.Scalar(2), runnel.VariableShared("trial", "step"))
	fmt.Println(same.Read(s))
	rt.ClearContainer("trial")
	fmt.Println(runnel.CodeOf(same.Read(s).Err()))
	// Output:
	// 1
	// FAILED_PRECONDITION
}

func ExampleScope_StartStep() {
	s := runnel.New().Scope(context.Background())
	step, end := s.StartStep()
	array := raw.TensorArrayV2(step, runnel.Scalar[int32](3), runnel.Float32)
	size := func() *runnel.Tensor { return raw.TensorArraySizeV2(step, array, runnel.Scalar[float32](0)) }
	fmt.Println(size(), end())
	fmt.Println(runnel.CodeOf(size().Err()))
	// Output:
	// 3 <nil>
	// NOT_FOUND
}

func ExampleDefineOp() {
	err := runnel.DefineOp(runnel.OpDef{
		Name:   "Scale",
		Inputs: []string{"x: float32"}, Outputs: []string{"y: float32"}, Attrs: []string{"factor: float = 2"},
		Shape: func(_ runnel.Attrs, in []runnel.Shape) ([]runnel.Shape, error) { return in, nil },
		Kernel: func(_ context.Context, attrs runnel.Attrs, in []*runnel.Tensor) ([]*runnel.Tensor, error) {
			values, err := runnel.Data[float32](in[0])
			for i := range values {
				values[i] *= attrs["factor"].(float32)
			}
			return []*runnel.Tensor{runnel.Borrow(values, in[0].Shape()...)}, err
		},
		Gradient: func(s *runnel.Scope, b runnel.Backward) []*runnel.Tensor {
			return []*runnel.Tensor{ops.Mul(s, b.Upstream[0], b.Attrs["factor"].(float32))}
		},
	})
	if err != nil {
		fmt.Println(err)
	}
	s, x := runnel.New().Scope(context.Background()), runnel.FromSlice([]float32{1, 2})
	fmt.Println(runnel.Grad(s, []*runnel.Tensor{x}, func(s *runnel.Scope) *runnel.Tensor {
		y, _ := s.Execute("Scale", runnel.Attrs{"factor": 3}, x)
		return y[0]
	}))
	// Output: [3 6] [[3 3]]
}
