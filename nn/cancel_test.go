package nn_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/nn"
	"github.com/runnel-ml/runnel/ops"
)

// countdown is a context that cancels itself once it has been asked often enough.
type countdown struct {
	context.Context
	cancel func()
	left   atomic.Int32
}

func (c *countdown) Err() error {
	if c.left.Add(-1) < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestACancelledStepLeavesAllUpdatesOrNone(t *testing.T) {
	for _, how := range []string{"eager", "traced", "traced, under a tape"} {
		for _, async := range []bool{false, true} {
			s := runnel.New().Scope(t.Context())
			if async {
				s = s.Async()
			}
			weights := make([]*runnel.Variable, 4)
			for i := range weights {
				weights[i] = runnel.NewVariable(s, runnel.Scalar[float32](0))
			}
			optimizer := nn.NewOptimizer(s, weights, nn.SGD{}, nn.Constant(1))
			step := func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor { // adds 1 to each weight
				return optimizer.Minimize(s, func(s *runnel.Scope) *runnel.Tensor {
					return ops.Mul(s, x, ops.Add(s, ops.Add(s, weights[0], weights[1]), ops.Add(s, weights[2], weights[3])))
				})
			}
			if how != "eager" {
				step = runnel.Trace(step).Call
			}
			x, taken := runnel.Scalar[float32](-1), int64(0)
			for checks := int32(0); taken < 3; checks++ {
				ctx := new(countdown)
				ctx.Context, ctx.cancel = context.WithCancel(t.Context())
				ctx.left.Store(checks)
				if how == "traced, under a tape" {
					runnel.Grad(s.WithContext(ctx), []*runnel.Tensor{x}, func(s *runnel.Scope) *runnel.Tensor { return step(s, x) })
				} else {
					step(s.WithContext(ctx), x)
				}
				_ = s.Wait()
				ctx.cancel()
				taken, _ = runnel.Item[int64](optimizer.Step().Read(s))
				for i, w := range weights {
					if got, err := runnel.Item[float32](w.Read(s)); got != float32(taken) || checks > 1000 {
						t.Fatalf("%s, async %t, cancelled at check %d: weight %d is %v, %v after %d steps",
							how, async, checks, i, got, err, taken)
					}
				}
			}
		}
	}
}
