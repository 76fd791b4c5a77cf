package eager_test

import (
	"context"
	"testing"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
)

func TestAsyncKnowsWhatItCanAtOnce(t *testing.T) {
	s := newScope(t, runnel.WithCPUs(2)).Async()
	x, open := gated(t, s, vector(1, 0, 2))
	y, wrong, found := ops.Mul(s.On("CPU:1"), x, 2), ops.Add(s, x, vector(1, 2)), raw.Where(s, x)
	if y.Ready() || y.DType() != runnel.Float64 || y.Shape().String() != "[3]" ||
		y.Device() != s.Runtime().Devices()[1] {
		t.Errorf("got ready %v, %s%s on %s", y.Ready(), y.DType(), y.Shape(), y.Device())
	}
	fails(t, wrong.Err(), runnel.InvalidArgument, "[3]", "[2]")
	prints(t, ops.Neg(s, vector(5)), "[-5]") // an unrelated op overtakes
	expired, cancel := context.WithCancel(t.Context())
	cancel()
	fails(t, y.Wait(expired), runnel.Cancelled)
	fails(t, s.WithContext(expired).Wait(), runnel.Cancelled)
	open()
	if found.Shape().String() != "[2,1]" {
		t.Errorf("a shape that depends on data is %v", found.Shape())
	}
	prints(t, ops.Neg(newScope(t), y), "[-2 -0 -4]")
	ok(t, s.Wait())
}

func TestSideEffectsKeepTheirOrder(t *testing.T) {
	s := newScope(t).Async()
	v := runnel.NewVariable(s, vector(1))
	slow, open := gated(t, s, vector(2))
	before := v.Read(s)
	ok(t, v.Assign(s, slow))
	ok(t, v.AssignAdd(s, raw.CheckNumerics(s, ops.Log(s, ops.Neg(s, slow)), "late")))
	ok(t, v.AssignAdd(s, vector(10)))
	child := s.Async()
	after := v.Read(child)
	open()
	prints(t, before, "[1]")
	prints(t, after, "[12]")
	ok(t, child.Wait())
	fails(t, s.Wait(), runnel.InvalidArgument, "late")
	ok(t, s.Wait())
}

func TestQueueIsBounded(t *testing.T) {
	s := newScope(t, runnel.WithQueueLimit(2)).Async()
	x, open := gated(t, s, vector(1))
	y := ops.Neg(s, x)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	fails(t, ops.Neg(s.WithContext(ctx), y).Err(), runnel.DeadlineExceeded)
	open()
	prints(t, ops.Neg(s, y), "[1]")
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := runnel.New().Scope(ctx).Async()
	x, _ := gated(t, s, vector(1))
	y := ops.Neg(s, x)
	cancel()
	fails(t, y.Err(), runnel.Cancelled)
	fails(t, ops.Neg(s, vector(1)).Err(), runnel.Cancelled)

	for _, w := range ways {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
		endless := w.Run(runnel.New().Scope(ctx), func(s scope, x tensors) tensors {
			return ops.While(s, x, func(s scope, x tensors) tensor { return ops.Greater(s, x[0], 0) },
				func(s scope, x tensors) tensors { return tensors{ops.Abs(s, x[0])} })
		}, tensors{runnel.Scalar(1.0)})
		fails(t, endless[0].Err(), runnel.DeadlineExceeded)
		cancel()
	}
}

func TestReleasedInputsAreForwarded(t *testing.T) {
	s := newScope(t).Async()
	one, open := gated(t, s, runnel.Scalar[float32](1))
	x, kept := large(1), large(1)
	sum, other := ops.Add(s, x, one), ops.Add(s, kept, one)
	x.Release()
	open()
	prints(t, ops.Max(s, sum), "2")
	prints(t, ops.Max(s, other), "2")
	prints(t, ops.Max(s, kept), "1")
}

func TestReadsOfFilesFollowWrites(t *testing.T) {
	name := runnel.Scalar("note")
	read := func(s scope, _ tensors) tensors { return tensors{raw.ReadFile(s, name)} }
	for way, reader := range map[string]func(scope) tensor{
		"ReadFile":      func(s scope) tensor { return read(s, nil)[0] },
		"MatchingFiles": func(s scope) tensor { return ops.Squeeze(s, raw.MatchingFiles(s, runnel.Scalar("n*"))) },
		"traced":        func(s scope) tensor { return runnel.Trace(read).Call(s, nil)[0] },
		"a stateless call": func(s scope) tensor {
			def := must(must(runnel.Trace(read).Function(s, nil)).Export("read"))[0]
			must(s.Runtime().AddFunctionDef(def, nil))
			attrs := runnel.Attrs{"f": runnel.FunctionName("read"), "Tout": []runnel.DType{runnel.String}}
			return must(s.Execute("PartitionedCall", attrs))[0]
		},
	} {
		s := newScope(t, runnel.WithFiles(runnel.ReadWrite(t.TempDir()))).Async()
		text, open := gated(t, s, name)
		ok(t, raw.WriteFile(s, name, text))
		got := reader(s)
		_ = ops.Neg(s, vector(1)).Err() // time for a read that does not wait
		open()
		if got.String() != `"note"` {
			t.Errorf("%s: got %v", way, got)
		}
		ok(t, s.Wait())
	}
}

func TestAnEndlessLoopOfWritesStopsAndLeavesNone(t *testing.T) {
	s := runnel.New().Scope(t.Context())
	v := runnel.NewVariable(s, runnel.Scalar[int64](7))
	spin := runnel.Trace(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		return ops.While(s, x, func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor { return ops.Greater(s, x, 0) },
			func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
				_ = v.AssignAdd(s, x)
				return x
			})
	})
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	err := spin.Call(s.WithContext(ctx), runnel.Scalar[int64](1)).Err()
	if got, _ := runnel.Item[int64](v.Read(s)); runnel.CodeOf(err) != runnel.DeadlineExceeded || got != 7 {
		t.Errorf("the loop gave %v and left %d", err, got)
	}
}
