package trace_test

import (
	"testing"
	"testing/fstest"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/runtimetest"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
)

// batched calls a function through a kernel.
func batched(s scope, f any, x tensor) tensor {
	dtypes := []runnel.DType{x.DType()}
	out, _ := s.Execute("BatchFunction", runnel.Attrs{
		"f": f, "Tin": dtypes, "Tout": dtypes, "num_batch_threads": 1, "batch_timeout_micros": 0, "max_batch_size": 4,
	}, x)
	return out[0]
}

func TestCalleesOfOneNameFromTwoLibrariesStayApart(t *testing.T) {
	x := vector(1, 2)
	// As in two versions of a model, each library has its own "f".
	model := func(factor float64) *runnel.Function {
		s := newScope(t)
		scale := runnel.Trace(func(s scope, x tensor) tensor { return ops.Mul(s, x, factor) })
		def := runtimetest.Must(runtimetest.Must(scale.Function(s, x)).Export("f"))[0]
		runtimetest.Must(s.Runtime().AddFunctionDef(def, nil))
		return runtimetest.Must(runnel.Trace(func(s scope, x tensor) tensor {
			return batched(s, runnel.FunctionName("f"), x)
		}).Function(s, x))
	}
	double, triple := model(2), model(3)
	everyWay(t, func(s scope, in tensors) tensors {
		return append(runtimetest.Must(double.Call(s, in...)), runtimetest.Must(triple.Call(s, in...))...)
	}, tensors{x}, "[2 4]", "[3 6]")
}

func TestAKernelCannotCallAFunctionOnACustomDevice(t *testing.T) {
	s, x := newScope(t), vector(1, 2)
	runtimetest.Must(s.Runtime().AddDevice("PASS:0", runnel.CustomDeviceFunc(
		func(s scope, o *runnel.Op) (tensors, error) { return o.Run(s, nil) })))
	f := runtimetest.Must(runnel.Trace(func(s scope, x tensor) tensor {
		return ops.Neg(s.On("PASS:0"), x)
	}).Function(s, x))
	fails(t, batched(s, f, x).Err(), runnel.Unimplemented, "BatchFunction", "on other devices")
}

func TestACalleeReachesOnlyTheFilesOfItsModel(t *testing.T) {
	files := runnel.ReadOnly(fstest.MapFS{"private": {Data: []byte("four")}})
	s, x := newScope(t, runnel.WithFiles(files)), runnel.FromSlice([]int32{0})
	read := runtimetest.Must(runnel.Trace(func(s scope, x tensor) tensor {
		return ops.Add(s, x, raw.StringLength(s, raw.ReadFile(s, runnel.Scalar("private"))))
	}).Function(s, x))
	trusted := runtimetest.Must(runnel.Trace(func(s scope, x tensor) tensor { return batched(s, read, x) }).Function(s, x))
	prints(t, runtimetest.Must(trusted.Call(s, x))[0], "[4]")

	g := runtimetest.Must((*eager.Function)(trusted).Closed())
	model := (*runnel.Function)(eager.NewFunction(g, eager.FunctionOptions{Resources: new(op.Resources)}))
	for _, way := range runtimetest.Ways {
		got := way.Run(s, func(s scope, in tensors) tensors {
			out, _ := model.Call(s, in...)
			return out
		}, tensors{x})[0]
		if runnel.CodeOf(got.Err()) != runnel.PermissionDenied {
			t.Errorf("%s: got %v", way.Name, got)
		}
	}
}
