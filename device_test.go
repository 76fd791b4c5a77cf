package runnel_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

func isOn(t *testing.T, x tensor, device string) {
	t.Helper()
	if x.Err() != nil || !strings.HasSuffix(x.Device(), device) {
		t.Errorf("%v is on %s, want %s", x, x.Device(), device)
	}
}

func TestPlacementPolicies(t *testing.T) {
	for policy, want := range map[runnel.CopyPolicy]struct{ float, int32, warning bool }{
		runnel.CopySilently: {true, true, false}, runnel.CopyAndWarn: {true, true, true},
		runnel.CopyExplicitly: {false, false, false}, runnel.CopyInt32Only: {false, true, false},
	} {
		var log bytes.Buffer
		s := newScope(t, runnel.WithCPUs(2), runnel.WithCopyPolicy(policy),
			runnel.WithOpLog(slog.New(slog.NewTextHandler(&log, nil))))
		second := s.On("CPU:1")
		isOn(t, ops.Sum(second, ops.Add(second, s.CopyTo(vector(1), "CPU:1"), 1)), "CPU:1")
		got := want
		got.float, got.int32 = ops.Neg(second, vector(1)).Err() == nil,
			ops.Neg(second, runnel.Scalar[int32](1)).Err() == nil
		if got.warning = strings.Contains(log.String(), "WARN"); got != want {
			t.Errorf("policy %d: got %+v, want %+v", policy, got, want)
		}
	}
}

func TestPlacement(t *testing.T) {
	s, x := newScope(t), vector(1)
	fails(t, ops.Neg(s.On("GPU:0"), x).Err(), runnel.InvalidArgument, "GPU:0", "CPU:0")
	fails(t, ops.Neg(s.On("/task:x"), x).Err(), runnel.InvalidArgument, "not a device name")
	isOn(t, ops.Neg(newScope(t, runnel.WithSoftPlacement()).On("GPU:0"), x), "CPU:0")

	second := s.On(s.Runtime().AddCPU())
	isOn(t, ops.Neg(second.On("/job:localhost"), x), "CPU:1")
	isOn(t, ops.Neg(second.On(""), x), "CPU:0")
	isOn(t, runnel.NewVariable(second, x).Read(s), "CPU:1")
	isOn(t, runnel.NewVariable(s, x).Read(second), "CPU:0")
	isOn(t, runnel.Trace(ops.Neg[tensor]).Call(second, x), "CPU:1")

	pinning := newScope(t, runnel.WithCPUs(2), runnel.WithSmallOpsOnCPU()).On("CPU:1")
	isOn(t, ops.Neg(pinning, runnel.Zeros(runnel.Int32, 64)), "CPU:0")
	isOn(t, ops.Neg(pinning, runnel.Zeros(runnel.Int32, 65)), "CPU:1")
	isOn(t, ops.Neg(pinning, x), "CPU:1")
}

func TestPackedTensorsAndFunctionsThatSpanDevices(t *testing.T) {
	for _, w := range ways {
		s := newScope(t, runnel.WithCPUs(3))
		packed := runnel.Pack(vector(1), s.CopyTo(vector(2), "CPU:1"))
		v := runnel.PackVariables(runnel.NewVariable(s, vector(10)), runnel.NewVariable(s.On("CPU:1"), vector(20)))
		out := w.run(s, func(s scope, x tensors) tensors {
			on := func(device string) tensor { return ops.Add(s.On(device), x[0], v) }
			return tensors{on("CPU:0"), on("CPU:1"), on("CPU:2"), ops.Add(s, x[0], v)}
		}, tensors{packed})
		prints(t, ops.Concat(s, 0, out[0], out[1], out[3]), "[11 22 11]")
		isOn(t, out[0], "CPU:0")
		isOn(t, out[1], "CPU:1")
		fails(t, out[2].Err(), runnel.InvalidArgument, "no component")
	}
	fails(t, runnel.Pack(vector(1), vector(2)).Err(), runnel.InvalidArgument, "both on")
	fails(t, runnel.Pack(vector(1), vector(2, 3)).Err(), runnel.InvalidArgument, "float64[2]")
}

func TestCustomDevices(t *testing.T) {
	for _, w := range ways {
		s := newScope(t, runnel.WithCPUs(2))
		device := &parallel{devices: s.Runtime().Devices()}
		device.Device = must(s.Runtime().AddDevice("PARALLEL:0", device))
		x := device.Wrap(tensors{vector(1), vector(2)}, runnel.Float64, runnel.Shape{1})
		v := runnel.NewVariable(s.On("PARALLEL"), vector(3))
		out := w.run(s, func(s scope, x tensors) tensors {
			_, grads := runnel.Grad(s, x, func(s scope) tensor { return ops.Mul(s, ops.Square(s, x[0]), v) })
			return grads
		}, tensors{x})
		prints(t, out[0], "[6]")
		prints(t, s.CopyTo(out[0], "CPU:1"), "[6]")
		parts, _ := device.Unwrap(out[0])
		prints(t, ops.Concat(s, 0, parts.(tensors)...), "[6 12]")

		inside := w.run(s, func(s scope, x tensors) tensors {
			return tensors{ops.Neg(s.On("PARALLEL"), x[0])}
		}, tensors{vector(4)})
		isOn(t, inside[0], "PARALLEL:0")
		prints(t, inside[0], "[-4]")
	}
	rt := runnel.New()
	must(rt.AddDevice("WRONG:0", runnel.CustomDeviceFunc(func(scope, *runnel.Op) (tensors, error) { return nil, nil })))
	fails(t, ops.Neg(rt.Scope(t.Context()).On("WRONG"), vector(1)).Err(), runnel.InvalidArgument, "returned outputs")
	_, err := rt.AddDevice("CPU:0", runnel.CustomDeviceFunc(nil))
	fails(t, err, runnel.AlreadyExists)
}

func TestFallback(t *testing.T) {
	fallback := runnel.CustomDeviceFunc(func(s scope, op *runnel.Op) (tensors, error) {
		if op.Name() == "Square" {
			return nil, &runnel.Error{Code: runnel.Unavailable, Cause: errors.New("offline")}
		}
		return tensors{ops.Add(s, op.Inputs()[0], 100)}, nil
	})
	for _, w := range ways {
		var p runnel.Profile
		s := newScope(t, runnel.WithFallback(fallback, "Neg", "Square")).WithProfile(&p)
		y := w.run(s, func(s scope, x tensors) tensors {
			return must(s.Execute("CollectivePermute", nil, ops.Neg(s, ops.Abs(s, x[0])),
				runnel.Zeros(runnel.Int32, 1, 2)))
		}, tensors{vector(-1)})
		prints(t, y[0], "[201]")
		handlers := map[string]string{}
		for _, e := range p.Events() {
			handlers[e.Op] = e.Handler
		}
		if handlers["Abs"] != "native" || handlers["Neg"] != "fallback" || handlers["CollectivePermute"] != "fallback" {
			t.Errorf("%s: the handlers were %v", w.name, handlers)
		}
		y = w.run(s, func(s scope, x tensors) tensors { return tensors{ops.Square(s, x[0])} }, y)
		fails(t, y[0].Err(), runnel.Unavailable, "Square", "offline")
	}
	_, err := newScope(t).Execute("CollectivePermute", nil, vector(1), runnel.Zeros(runnel.Int32, 1, 2))
	fails(t, err, runnel.NotFound, "no native kernel")
}

func TestProfile(t *testing.T) {
	var p runnel.Profile
	s := newScope(t, runnel.WithCPUs(2)).WithProfile(&p)
	runnel.Trace(func(s scope, x tensor) tensor {
		return ops.Sum(s.On("CPU:1"), ops.Mul(s, ops.Exp(s, x), ops.Add(s, 1.0, 2.0)))
	}).Call(s, vector(1, 2))
	f := must(p.Functions())[0]
	if !strings.Contains(f.Before, "AddV2") || strings.Contains(f.After, "AddV2") ||
		!slices.Equal(slices.Sorted(maps.Keys(f.Partitions)), s.Runtime().Devices()) {
		t.Errorf("got %+v", f)
	}
	if metadata := must(p.RunMetadata()); bytes.Count(metadata, []byte("\x12\x03Exp")) != 3 {
		t.Errorf("want the op Exp before, after and in one partition, but got %q", metadata)
	}
	var text bytes.Buffer
	var timeline struct{ TraceEvents []struct{ Name, Ph string } }
	ok(t, p.WriteTimeline(&text))
	ok(t, json.Unmarshal(text.Bytes(), &timeline))
	if !slices.Contains(timeline.TraceEvents, struct{ Name, Ph string }{"Sum", "X"}) {
		t.Errorf("got the timeline %s", &text)
	}
}

var defineLabels = sync.OnceValue(func() error {
	return runnel.DefineOp(runnel.OpDef{
		Name: "TestLabels", Outputs: []string{"goroutines: string"}, Stateful: true,
		Kernel: func(context.Context, runnel.Attrs, tensors) (tensors, error) {
			var text strings.Builder
			err := pprof.Lookup("goroutine").WriteTo(&text, 1)
			return tensors{runnel.Scalar(text.String())}, err
		},
	})
})

func TestPprofLabels(t *testing.T) {
	ok(t, defineLabels())
	text := must(runnel.Item[string](must(newScope(t, runnel.WithPprofLabels()).Execute("TestLabels", nil))[0]))
	if !strings.Contains(text, `"op":"TestLabels"`) {
		t.Errorf("no goroutine has the label:\n%s", text)
	}
}
