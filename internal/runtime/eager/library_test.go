package eager_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

func TestLibrary(t *testing.T) {
	s, x := newScope(t), runnel.Scalar(3.0)
	two := runnel.Scalar(2.0)
	power := must(runnel.Trace(func(s scope, x tensor) tensor {
		return ops.While(s, x, func(s scope, y tensor) tensor { return ops.Less(s, y, 20) },
			func(s scope, y tensor) tensor { return ops.Mul(s, y, two) })
	}).Function(s, x))
	defs := must(power.Export("power"))

	s = newScope(t)
	rt := s.Runtime()
	for _, def := range slices.Backward(defs) {
		must(rt.AddFunctionDef(def, nil))
	}
	_, err := rt.AddFunctionDef(defs[0], nil)
	fails(t, err, runnel.AlreadyExists)
	_, err = rt.AddFunctionDef([]byte("junk"), nil)
	fails(t, err, runnel.InvalidArgument)
	fails(t, rt.AddFunction("AddV2", power), runnel.InvalidArgument)
	everyWayOn := func(f func(s scope) tensor, want ...string) {
		t.Helper()
		for _, w := range ways {
			out := w.Run(s, func(s scope, _ tensors) tensors {
				y, grads := runnel.Grad(s, tensors{x}, f)
				return tensors{f(s), y, grads[0]}
			}, nil)
			if got := fmt.Sprint(out); got != fmt.Sprint(want) {
				t.Errorf("%s: got %s, want %s", w.Name, got, want)
			}
		}
	}
	everyWayOn(func(s scope) tensor { return must(s.Execute("power", nil, x))[0] }, "24", "24", "8")
	everyWayOn(func(s scope) tensor {
		return must(s.Execute("If", runnel.Attrs{
			"then_branch": runnel.FunctionName("power"), "else_branch": rt.Function("power"),
			"Tout": []runnel.DType{runnel.Float64},
		}, runnel.Scalar(true), x))[0]
	}, "24", "24", "8")
	_, err = s.Execute("power", nil, x, x)
	fails(t, err, runnel.InvalidArgument, "2 inputs, want 1")

	async := s.Async()
	late, open := gated(t, async, x)
	running := must(async.Execute("power", nil, late))
	for _, name := range rt.Functions() {
		ok(t, rt.RemoveFunction(name))
	}
	open()
	prints(t, running[0], "24")
	_, err = s.Execute("power", nil, x)
	fails(t, err, runnel.NotFound, "power")
	fails(t, rt.RemoveFunction("power"), runnel.NotFound)
}

func TestFunctionDefSites(t *testing.T) {
	s, zero := newScope(t), runnel.Scalar[int32](0)
	f := must(runnel.Trace(func(s scope, x tensor) tensor { return ops.Div(s, x, x) }).Function(s, zero))
	imported := must(s.Runtime().AddFunctionDef(must(f.Export("ratio"))[0], map[string]string{"Div_1": "model.py:7"}))
	_, err := imported.Call(s, zero)
	fails(t, err, runnel.InvalidArgument, "model.py:7")
}
