package eager_test

import (
	"bytes"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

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
		out := w.Run(s, func(s scope, x tensors) tensors {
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
		y := w.Run(s, func(s scope, x tensors) tensors {
			return must(s.Execute("CollectivePermute", nil, ops.Neg(s, ops.Abs(s, x[0])),
				runnel.Zeros(runnel.Int32, 1, 2)))
		}, tensors{vector(-1)})
		prints(t, y[0], "[201]")
		handlers := map[string]string{}
		for _, e := range p.Events() {
			handlers[e.Op] = e.Handler
		}
		if handlers["Abs"] != "native" || handlers["Neg"] != "fallback" || handlers["CollectivePermute"] != "fallback" {
			t.Errorf("%s: the handlers were %v", w.Name, handlers)
		}
		y = w.Run(s, func(s scope, x tensors) tensors { return tensors{ops.Square(s, x[0])} }, y)
		fails(t, y[0].Err(), runnel.Unavailable, "Square", "offline")
	}
	_, err := newScope(t).Execute("CollectivePermute", nil, vector(1), runnel.Zeros(runnel.Int32, 1, 2))
	fails(t, err, runnel.NotFound, "no native kernel")
}
