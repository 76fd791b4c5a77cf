package trace_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
)

func TestTraceSignatures(t *testing.T) {
	type input struct {
		named map[string]tensor
		scale float64
		v     *runnel.Variable
		extra any
	}
	s, traces := newScope(t, runnel.WithCPUs(2)), 0
	f := runnel.Trace(func(s scope, in input) map[string]tensors {
		traces++
		return map[string]tensors{
			"y": {ops.Add(s, ops.Mul(s, ops.Sub(s, in.named["a"], in.named["b"]), in.scale), in.v), nil},
		}
	})
	v, w := runnel.NewVariable(s, vector(100)), runnel.NewVariable(s, vector(200))
	named := func(a tensor) runnel.Named { return runnel.Named{"a": a, "b": vector(1)} }
	for i, c := range []struct {
		s      scope
		in     input
		traces int
		want   string
	}{
		{s, input{named(vector(3)), 2, v, nil}, 1, "[104]"},
		{s, input{named(vector(4)), 2, v, nil}, 1, "[106]"},
		{s.Async(), input{named(vector(5)), 2, v, nil}, 1, "[108]"},
		{s, input{named(vector(3, 4)), 2, v, nil}, 2, "[104 106]"},
		{s, input{named(vector(3)), 3, v, nil}, 3, "[106]"},
		{s, input{named(vector(3)), 2, w, nil}, 4, "[204]"},
		{s, input{named(vector(3)), 2, v, vector(1)}, 5, "[104]"},
		{s, input{named(vector(3)), 2, v, vector(2)}, 5, "[104]"},
		{s, input{named(vector(3)), 2, v, "text"}, 6, "[104]"},
		{s.On("CPU:1"), input{named(vector(3)), 2, v, nil}, 7, "[104]"},
		{s, input{named(vector(6)), 2, v, nil}, 7, "[110]"},
	} {
		if y := f.Call(c.s, c.in)["y"]; y[0].String() != c.want || y[1] != nil || traces != c.traces {
			t.Errorf("call %d gave %v after %d traces, want %s after %d", i, y, traces, c.want, c.traces)
		}
	}
}

func TestCachesAreBounded(t *testing.T) {
	s := newScope(t, runnel.WithCacheSizes(4, 2))
	rt, f := s.Runtime(), runnel.Trace(func(s scope, n int) tensor { return ops.LeakyRelu(s, float32(-1), float32(n)) })
	for _, n := range []int{1, 2, 1, 3, 1, 2, 4, 5, 6} {
		prints(t, f.Call(s, n), fmt.Sprint(-n))
	}
	if stats := rt.Stats(); stats.Traces != 7 || stats.TraceHits != 2 || stats.CachedOps != 4 {
		t.Errorf("got %+v", stats)
	}
	rt.ClearCaches()
	if f.Call(s, 6); rt.Stats().Traces != 8 || rt.Stats().CachedOps != 1 {
		t.Errorf("after clearing, got %+v", rt.Stats())
	}
}

func TestTraceMistakes(t *testing.T) {
	s := newScope(t)
	var escaped tensor
	var escapedScope scope
	runnel.Trace(func(s scope, x tensor) tensor {
		escaped, escapedScope = ops.Neg(s, x), s
		_, err := runnel.Data[float64](x)
		fails(t, err, runnel.FailedPrecondition, "symbolic")
		fails(t, runnel.NewVariable(s, vector(1)).Err(), runnel.FailedPrecondition, "under a trace")
		return x
	}).Call(s, vector(1))
	fails(t, ops.Neg(s, escaped).Err(), runnel.FailedPrecondition, "symbolic")
	fails(t, ops.Neg(escapedScope, vector(1)).Err(), runnel.FailedPrecondition, "ended")

	yes := runnel.Scalar(true)
	for want, f := range map[string]func(s scope, x tensor) tensor{
		"escaped": func(s scope, _ tensor) tensor { return ops.Neg(s, escaped) },
		"different dtypes": func(s scope, x tensor) tensor {
			return ops.Cond(s, x, func(scope) tensor { return x }, func(scope) tensor { return yes })
		},
		"more than their tensors": func(s scope, x tensor) tensor {
			return ops.Cond(s, x, func(scope) tensors { return tensors{x} },
				func(scope) tensors { return tensors{x, x} })[0]
		},
		"the body takes": func(s scope, x tensor) tensor {
			return ops.While(s, x, func(scope, tensor) tensor { return yes }, func(scope, tensor) tensor { return yes })
		},
	} {
		if err := runnel.Trace(f).Call(s, vector(1)).Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}

	declared := runnel.Trace(ops.Neg[tensor], runnel.TraceShapes(runnel.Shape{runnel.Open, 2}))
	fails(t, declared.Call(s, vector(1, 2)).Err(), runnel.InvalidArgument, "[?,2]", "float64[2]")
	fails(t, declared.Call(s, nil).Err(), runnel.InvalidArgument, "0 tensors")
	cyclic := []any{nil}
	cyclic[0] = cyclic
	fails(t, runnel.Trace(func(scope, any) error { return nil }).Call(s, cyclic), runnel.InvalidArgument, "Nesting")
}

func TestTracedSideEffects(t *testing.T) {
	s := newScope(t)
	v := runnel.NewVariable(s, vector(1))
	add := runnel.Trace(func(s scope, x tensor) error {
		if err := ops.Assert(s, ops.Greater(s, x, 0), "not positive:", x); err != nil {
			return err
		}
		return v.AssignAdd(s, x)
	})
	ok(t, add.Call(s, vector(2)))
	fails(t, add.Call(s, vector(-2)), runnel.InvalidArgument, "not positive")
	fails(t, add.Call(s, vector(1, 2)), runnel.InvalidArgument)
	fails(t, s.Wait(), runnel.InvalidArgument, "not positive")
	prints(t, v.Read(s), "[3]")
}

func TestControlFlow(t *testing.T) {
	everyWay(t, func(s scope, x tensors) tensors {
		grown := ops.While(s, x[0], func(s scope, y tensor) tensor { return ops.Less(s, raw.Size(s, y), 4) },
			func(s scope, y tensor) tensor { return ops.Concat(s, 0, y, ops.Add(s, y, x[0])) })
		constant := func(v float64) func(scope) tensor { return func(scope) tensor { return vector(v) } }
		return tensors{
			grown,
			ops.Switch(s, x[1], constant(1), constant(2), constant(3)),
			ops.Switch(s, ops.Neg(s, x[1]), constant(1), constant(2), constant(3)),
			ops.Cond(s, runnel.Scalar(false), constant(1), constant(2)),
		}
	}, tensors{vector(1), runnel.Scalar[int32](1)}, "[1 2 2 3]", "[2]", "[3]", "[2]")
}

func TestCapturesOutliveRelease(t *testing.T) {
	s, weights := newScope(t), large(2)
	f := runnel.Trace(func(s scope, x tensor) tensor { return ops.Max(s, ops.Mul(s, x, weights)) })
	x := runnel.Scalar[float32](3)
	prints(t, f.Call(s, x), "6")
	weights.Release()
	large(9)
	y, grads := runnel.Grad(s, tensors{x}, func(s scope) tensor { return f.Call(s, x) })
	prints(t, ops.Stack(s, 0, f.Call(s, x), y, grads[0]), "[6 6 2]")
}

// Scalars are computed on the stack, which may grow, and so move, at any call.
func TestScalarsAtEveryDepthOfTheStack(t *testing.T) {
	s, x := newScope(t), runnel.Scalar[float32](16)
	f := runnel.Trace(func(s scope, x tensor) tensor { return ops.Neg(s, ops.Add(s, ops.Sqrt(s, x), x)) })
	var descend func(levels int) tensor
	descend = func(levels int) tensor {
		if levels > 0 {
			return descend(levels - 1)
		}
		return f.Call(s, x)
	}
	result := make(chan tensor)
	for levels := range 1000 {
		go func() { result <- descend(levels) }()
		if got := (<-result).String(); got != "-20" {
			t.Fatalf("got %s at depth %d, want -20", got, levels)
		}
	}
}

func TestWaitingForAnothersTraceEndsAtTheDeadline(t *testing.T) {
	s, x := runnel.New().Scope(t.Context()), runnel.Scalar[float32](1)
	var f *runnel.Func[*runnel.Tensor, *runnel.Tensor]
	var waited error
	f = runnel.Trace(func(inner *runnel.Scope, y *runnel.Tensor) *runnel.Tensor {
		if y != x { // it is being traced, and a second caller arrives
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			defer cancel()
			done := make(chan error)
			go func() { done <- f.Call(s.Async().WithContext(ctx), x).Err() }()
			waited = <-done
		}
		return ops.Neg(inner, y)
	})
	if err := f.Call(s, x).Err(); err != nil || runnel.CodeOf(waited) != runnel.DeadlineExceeded {
		t.Errorf("the first caller got %v, and the second %v", err, waited)
	}
}
