package runnel_test

import (
	"context"
	"testing"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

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
