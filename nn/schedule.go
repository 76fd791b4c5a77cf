package nn

import (
	"math"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

// Schedule gives the learning rate for a step, counted from 0. Both are float32 scalars. It is made of ops, so that
// one trace serves every step.
type Schedule func(s *runnel.Scope, step *runnel.Tensor) *runnel.Tensor

// Constant keeps one rate.
func Constant(rate float64) Schedule {
	return func(*runnel.Scope, *runnel.Tensor) *runnel.Tensor { return runnel.Scalar(float32(rate)) }
}

// ExponentialDecay starts at rate, and shrinks smoothly by factor in every so many steps.
func ExponentialDecay(rate, factor float64, steps int) Schedule {
	return func(s *runnel.Scope, step *runnel.Tensor) *runnel.Tensor {
		return ops.Mul(s, ops.Pow(s, factor, progress(s, step, steps)), rate)
	}
}

// CosineDecay falls from rate to zero along half a cosine wave of so many steps, and stays there.
func CosineDecay(rate float64, steps int) Schedule {
	return func(s *runnel.Scope, step *runnel.Tensor) *runnel.Tensor {
		angle := ops.Mul(s, ops.Minimum(s, progress(s, step, steps), 1), math.Pi)
		return ops.Mul(s, ops.Add(s, ops.Cos(s, angle), 1), rate/2)
	}
}

// Warmup rises in a line from zero for so many steps, and then follows another schedule from its start.
func Warmup(steps int, then Schedule) Schedule {
	if steps == 0 || then == nil { // NewOptimizer reports a nil one
		return then
	}
	return func(s *runnel.Scope, step *runnel.Tensor) *runnel.Tensor {
		rate := then(s, ops.Maximum(s, ops.Sub(s, step, steps), 0))
		return ops.Mul(s, rate, ops.Minimum(s, progress(s, step, steps), 1))
	}
}

func progress(s *runnel.Scope, step *runnel.Tensor, steps int) *runnel.Tensor {
	if steps <= 0 {
		return invalid("a schedule needs a positive number of steps, but has %d", steps)
	}
	return ops.Div(s, step, steps)
}
