package runnel_test

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/runtime/runtimetest"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
	"github.com/runnel-ml/runnel/savedmodel"
)

func TestOpBuilder(t *testing.T) {
	s, x := newScope(t, runnel.WithCPUs(2)), vector(1, 2)
	op := runnel.NewOp("ConcatV2").AddInputList(x, x, x)
	if got, want := op.Attrs(), (runnel.Attrs{"N": 3, "T": runnel.Float64}); !reflect.DeepEqual(got, want) {
		t.Errorf("inferred %v, want %v", got, want)
	}
	op.AddInput(runnel.Scalar[int32](0)).SetDevice("CPU:1")
	if must(op.InputLength("values")) != 3 || must(op.OutputLength("output")) != 1 ||
		op.Attrs()["Tidx"] != runnel.Int32 {
		t.Errorf("got %v", op.Attrs())
	}
	_, err := op.InputLength("other")
	fails(t, err, runnel.InvalidArgument, "other")
	out := must(op.SetInput(1, vector(9)).Run(s, nil))
	prints(t, out[0], "[1 2 9 1 2]")
	isOn(t, out[0], "CPU:1")
	fails(t, op.SetInput(1, runnel.Scalar(true)).Check(), runnel.InvalidArgument, "bool")
	fails(t, op.SetInput(9, x).Check(), runnel.InvalidArgument, "input 9 of 4")
	fails(t, op.Reset("Neg").Check(), runnel.InvalidArgument, "0 inputs, want 1")
	isOn(t, must(op.AddInput(x).Run(s, out))[1], "CPU:0")

	indices := runnel.FromSlice([]int32{1, 0})
	prints(t, must(op.Reset("DynamicStitch").AddInputList(indices).AddInputList(x).Run(s, nil))[0], "[2 1]")
}

func TestEveryKindOfAttribute(t *testing.T) {
	s := newScope(t)
	f := must(runnel.Trace(ops.Neg[tensor]).Function(s, vector(1)))
	want := runnel.Attrs{
		"s": "a", "i": 1, "f": float32(2), "b": true, "type": runnel.Int8, "shape": runnel.Shape{-1, 2}, "func": f,
		"ls": []string{"a"}, "li": []int{1}, "lf": []float32{2}, "lb": []bool{true},
		"ltype":  []runnel.DType{runnel.Bool},
		"lshape": []runnel.Shape{nil, {}}, "lfunc": []runnel.FunctionName{"g"},
	}
	err := runnel.DefineOp(runnel.OpDef{
		Name: "TestAttrs", Outputs: []string{"y: float64", "z: float64"},
		Attrs: []string{
			"s: string", "i: int", "f: float", "b: bool", "type: type", "shape: shape", "func: func", "t: tensor",
			"ls: list(string)", "li: list(int)", "lf: list(float)", "lb: list(bool)", "ltype: list(type)",
			"lshape: list(shape)", "lfunc: list(func)", "lt: list(tensor)",
		},
		Kernel: func(_ context.Context, attrs runnel.Attrs, _ tensors) (tensors, error) {
			return tensors{attrs["t"].(tensor), attrs["lt"].(tensors)[0]}, nil
		},
	})
	if runnel.CodeOf(err) != runnel.AlreadyExists { // as it does when the test is repeated
		ok(t, err)
	}
	first := runnel.NewOp("TestAttrs").SetAttrs(want).SetAttr("t", vector(3)).SetAttr("lt", tensors{vector(4)})
	copied := runnel.NewOp("TestAttrs").SetAttrs(first.Attrs())
	prints(t, ops.Concat(s, 0, must(copied.Run(s, nil))...), "[3 4]")
	for name, value := range want {
		if got := copied.Attrs()[name]; !reflect.DeepEqual(got, value) {
			t.Errorf("attribute %s came back as %#v, want %#v", name, got, value)
		}
	}
	fails(t, copied.SetAttr("i", "one").Check(), runnel.InvalidArgument, "attribute i")
}

func TestFailureKeepsTheNumberOfOutputs(t *testing.T) {
	s, axis := newScope(t), runnel.Scalar[int32](0)
	for _, x := range (tensors{nil, vector(1, 2)}) {
		out, err := s.Execute("Split", runnel.Attrs{"num_split": 3}, axis, x)
		for _, list := range []tensors{out, raw.Split(s, axis, x, 3), raw.IdentityN(s, tensors{x, nil, x})} {
			if err == nil || len(list) != 3 || list[2].Err() == nil {
				t.Errorf("got %v and %v", list, err)
			}
		}
	}
	_, err := s.Execute("Nonsense", nil)
	fails(t, err, runnel.NotFound, "Nonsense")
}

func TestDefineOpChecksTheKernel(t *testing.T) {
	fails(t, runnel.DefineOp(runnel.OpDef{Name: "lower"}), runnel.InvalidArgument)
	def := runnel.OpDef{
		Name: "Neg", Inputs: []string{"x: float64"}, Outputs: []string{"y: float64"}, Attrs: []string{"fault: string"},
		Shape: func(_ runnel.Attrs, in []runnel.Shape) ([]runnel.Shape, error) { return in, nil },
		Kernel: func(_ context.Context, attrs runnel.Attrs, _ tensors) (tensors, error) {
			faults := map[any]tensors{
				"0 tensors": {}, "shape function": {vector(1, 2)}, "int64": {runnel.FromSlice([]int{1})},
			}
			if faults[attrs["fault"]] == nil {
				panic("broken")
			}
			return faults[attrs["fault"]], nil
		},
	}
	fails(t, runnel.DefineOp(def), runnel.AlreadyExists)
	def.Name = "TestFaulty"
	if err := runnel.DefineOp(def); runnel.CodeOf(err) != runnel.AlreadyExists {
		ok(t, err)
	}
	for _, fault := range []string{"0 tensors", "shape function", "int64", "broken"} {
		_, err := newScope(t).Execute(def.Name, runnel.Attrs{"fault": fault}, vector(1))
		fails(t, err, runnel.Internal, fault)
	}
}

func TestFilesMustBeGranted(t *testing.T) {
	dir, name := t.TempDir(), runnel.Scalar("note")
	ok(t, raw.WriteFile(newScope(t, runnel.WithFiles(runnel.ReadWrite(dir))), name, runnel.Scalar("text")))
	reader := newScope(t, runnel.WithFiles(runnel.ReadOnly(os.DirFS(dir))))
	prints(t, raw.ReadFile(reader, name), `"text"`)
	fails(t, raw.WriteFile(reader, name, name), runnel.PermissionDenied)
	fails(t, raw.ReadFile(newScope(t), name).Err(), runnel.PermissionDenied)
}

func TestModelsUseDefinedOps(t *testing.T) {
	ok(t, defineGate())
	open := make(chan struct{})
	close(open)
	runtimetest.Gates.Store(t.Name(), open)
	dir := filepath.Join(t.TempDir(), "model")
	ok(t, savedmodel.Save(newScope(t), dir, savedmodel.Module{Signatures: map[string]savedmodel.Function{"f": {
		Inputs: map[string]runnel.Spec{"x": {DType: runnel.Float64}},
		Body: func(s scope, in runnel.Named) runnel.Named {
			y := must(s.Execute("TestGate", runnel.Attrs{"gate": t.Name()}, ops.Neg(s, in["x"])))
			return runnel.Named{"y": y[0]}
		},
	}}}))
	prints(t, must(must(savedmodel.Load(t.Context(), os.DirFS(dir))).Predict(t.Context(), vector(2))), "[-2]")
}
