package state_test

import (
	"strings"
	"sync"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

var doubles = op.Attrs{"dtype": dense.Float64}

func ints(v ...int) dense.Tensor    { return dense.OfInts(dense.Int32, v) }
func vec(v ...float64) dense.Tensor { return dense.Of(v) }

func variable(value dense.Tensor) dense.Tensor {
	v := &op.Variable{DType: value.DType()}
	return op.Must(v, v.Assign(nil, value)).Handle()
}

func valueOf(handle dense.Tensor) dense.Tensor { return op.Must(op.Must(op.VariableOf(handle)).Read()) }

func TestLifeOfAVariable(t *testing.T) {
	env, attrs := op.NewEnv(t.Context()), op.Attrs{"dtype": dense.Float64, "shape": []int{-1}, "shared_name": "v"}
	v, alias := op.Must(op.Eval(env, "VarHandleOp", attrs))[0], op.Must(op.Eval(env, "VarHandleOp", attrs))[0]
	optest.Fails(t, status.FailedPrecondition, "never initialized", "ReadVariableOp", doubles, v)
	optest.Run(t, "AssignVariableOp", nil, v, vec(1, 2))
	optest.Close(t, optest.Run(t, "ReadVariableOp", doubles, alias)[0], vec(1, 2), 0)
	optest.Close(t, optest.Run(t, "VariableShape", nil, v)[0], ints(2), 0)
	optest.Close(t, optest.Run(t, "ResourceGather", doubles, v, ints(1, 1))[0], vec(2, 2), 0)
	optest.Fails(t, status.InvalidArgument, "the op is for dtype int32",
		"ReadVariableOp", op.Attrs{"dtype": dense.Int32}, v)
	optest.Fails(t, status.InvalidArgument, "cannot assign float64[]", "AssignVariableOp", nil, v, dense.Scalar(1.0))
	optest.Fails(t, status.InvalidArgument, "the new value is float64[1]",
		"AssignVariableOp", op.Attrs{"validate_shape": true}, v, vec(1))
	optest.Run(t, "DestroyResourceOp", nil, v)
	optest.Close(t, optest.Run(t, "VarIsInitializedOp", nil, alias)[0], dense.Scalar(false), 0)

	counter, limit := variable(dense.Scalar(int64(1))), op.Attrs{"T": dense.Int64, "limit": 2}
	optest.Close(t, optest.Run(t, "ResourceCountUpTo", limit, counter)[0], dense.Scalar(int64(1)), 0)
	optest.Fails(t, status.OutOfRange, "its limit of 2", "ResourceCountUpTo", limit, counter)
}

func TestChanges(t *testing.T) {
	for name, c := range map[string]struct {
		indices  []dense.Tensor
		by, want dense.Tensor
	}{
		"AssignAddVariableOp":        {nil, vec(1, 2, 3), vec(5, 7, 9)},
		"AssignSubVariableOp":        {nil, vec(1, 2, 9), vec(3, 3, -3)},
		"ResourceScatterAdd":         {[]dense.Tensor{ints(2, 2)}, vec(1, 2), vec(4, 5, 9)},
		"ResourceScatterUpdate":      {[]dense.Tensor{ints(0, 1)}, vec(1, 2), vec(1, 2, 6)},
		"ResourceScatterNdSub":       {[]dense.Tensor{ints(1).Reshape([]int{1, 1})}, vec(2), vec(4, 3, 6)},
		"ResourceStridedSliceAssign": {[]dense.Tensor{ints(2), ints(0), ints(-1)}, vec(1, 2), vec(4, 2, 1)},
	} {
		for _, dtype := range []dense.DType{dense.Float32, dense.BFloat16, dense.Int8, dense.Int64, dense.Complex64} {
			v := variable(vec(4, 5, 6).As(dtype))
			before, in := valueOf(v), append([]dense.Tensor{v}, c.indices...)
			misfit := dense.New(dtype, 5)
			optest.Fails(t, status.InvalidArgument, misfit.Type(), name, nil, append(in, misfit)...)
			optest.Run(t, name, nil, append(in, c.by.As(dtype))...)
			optest.Close(t, valueOf(v), c.want.As(dtype), 0)
			optest.Close(t, before, vec(4, 5, 6).As(dtype), 0)
		}
	}
}

// apply runs an optimizer on variables that start as start, and returns their values.
func apply(t *testing.T, name string, nesterov bool, start, grad, indices dense.Tensor) (values []dense.Tensor) {
	sig, attrs := op.Must(op.SignatureOf(name)), op.Attrs{}
	if sig.Attr("use_nesterov") != nil {
		attrs["use_nesterov"] = nesterov
	}
	var in []dense.Tensor
	for _, arg := range sig.Inputs {
		next := dense.Scalar(0.25).As(start.DType())
		switch {
		case arg.Type == dense.Resource:
			next = variable(start)
			values = append(values, next)
		case arg.Name == "grad" || arg.Name == "delta":
			next = grad
		case arg.Name == "indices":
			next = indices
		case arg.Name == "lr_power":
			next = dense.Scalar(-0.5).As(start.DType())
		case arg.Name == "global_step":
			next = dense.Scalar(int64(2))
		}
		in = append(in, next)
	}
	optest.Run(t, name, attrs, in...)
	for i, handle := range values {
		values[i] = valueOf(handle)
	}
	return values
}

func TestOneStep(t *testing.T) {
	// Every variable starts at 1, every setting is 1/4, and the gradient is 3.
	for name, want := range map[string][]float64{
		"GradientDescent": {0.25},
		"Momentum":        {0.1875, 3.25},
		"KerasMomentum":   {0.5, -0.5},
		"Adam":            {0.750777, 2.5, 7},
		"AdagradV2":       {0.780205, 10},
		"RMSProp":         {0.471457, 7, 0.528543},
		"Ftrl":            {0.334556, 10, -4.649111},
	} {
		for i, got := range apply(t, "ResourceApply"+name, false, vec(1), vec(3), dense.Tensor{}) {
			t.Run(name, func(t *testing.T) { optest.Close(t, got, vec(want[i]), 1e-5) })
		}
	}
}

// TestOptimizersAgree compares float32 with float64, and a sparse op on all rows with the dense one.
func TestOptimizersAgree(t *testing.T) {
	start := optest.Run(t, "Abs", nil, optest.Random(1, dense.Float32, 3, 9001))[0]
	grad, rows := optest.Random(2, dense.Float32, 3, 9001), ints(2, 0, 1)
	shuffled := optest.Run(t, "Gather", nil, grad, rows)[0]
	for _, name := range op.Names() {
		rule, ok := strings.CutPrefix(name, "ResourceApply")
		if !ok {
			continue
		}
		for _, nesterov := range []bool{false, true} {
			got := apply(t, name, nesterov, start, grad, rows)
			for i, want := range apply(t, name, nesterov, start.As(dense.Float64), grad.As(dense.Float64), rows) {
				optest.Close(t, got[i], want.As(dense.Float32), 1e-5)
			}
			if op.Lookup("ResourceSparseApply"+rule) != nil {
				optest.Close(t, apply(t, "ResourceSparseApply"+rule, nesterov, start, shuffled, rows)[0], got[0], 1e-6)
			}
		}
	}
}

func TestBadUpdateChangesNothing(t *testing.T) {
	w, slot, rate := variable(vec(1, 2)), variable(vec(1, 1)), dense.Scalar(0.5)
	optest.Fails(t, status.InvalidArgument, "indices[1] = 2",
		"ResourceSparseApplyAdagrad", nil, w, slot, rate, vec(1, 1), ints(0, 2))
	optest.Fails(t, status.InvalidArgument, "accum is float64[1]",
		"ResourceApplyAdagrad", nil, w, variable(vec(1)), rate, vec(1, 1))
	optest.Fails(t, status.InvalidArgument, "lr must have rank 0",
		"ResourceApplyAdagrad", nil, w, slot, vec(1), vec(1, 1))
	optest.Close(t, valueOf(w), vec(1, 2), 0)
	optest.Close(t, valueOf(slot), vec(1, 1), 0)
}

func TestTheLastMentionOfAVariableIsKept(t *testing.T) {
	v, half := variable(vec(2)), dense.Scalar(0.5)
	op.Must(op.Eval(op.NewEnv(t.Context()), "ResourceApplyMomentum", nil, v, v, half, vec(3), half))
	optest.Close(t, valueOf(v), vec(2*0.5+3), 0)
}

func TestVariablesInAnyOrderDoNotDeadlock(t *testing.T) {
	a, b, zero := variable(vec(0)), variable(vec(0)), dense.Scalar(0.0)
	var group sync.WaitGroup
	for _, pair := range [][2]dense.Tensor{{a, b}, {b, a}, {a, a}} {
		group.Go(func() {
			for range 300 { // leaves the first variable, and adds 1 to the second
				op.Must(op.Eval(op.NewEnv(t.Context()), "ResourceApplyMomentum", nil, pair[0], pair[1], zero, vec(1),
					dense.Scalar(1.0)))
			}
		})
	}
	group.Wait()
	optest.Close(t, valueOf(b), vec(300), 0)
}
