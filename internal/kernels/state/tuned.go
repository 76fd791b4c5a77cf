package state

import (
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// The functions here are the commonest rules for float32, as vector passes over at most tunedLength elements. Each
// reports whether it took the step.

// tunedLength keeps the operands in the nearest cache from pass to pass.
const tunedLength = 1024

func descent32(s *settings[float64], x operands[float32]) bool {
	vec.Axpy(x.w, x.grad, float32(-s.alpha))
	return true
}

func momentum32(s *settings[float64], x operands[float32]) bool {
	return velocity32(s, x, 1, float32(-s.lr))
}

func kerasMomentum32(s *settings[float64], x operands[float32]) bool {
	return velocity32(s, x, float32(-s.lr), 1)
}

// velocity32 is both forms of momentum: the gradient enters the velocity times in, which enters the weights times out.
func velocity32(s *settings[float64], x operands[float32], in, out float32) bool {
	vec.MulScalar(x.a, x.a, float32(s.momentum))
	vec.Axpy(x.a, x.grad, in)
	if s.nesterov {
		vec.Axpy(x.w, x.grad, in*out)
		out *= float32(s.momentum)
	}
	vec.Axpy(x.w, x.a, out)
	return true
}

func adam32(s *settings[float64], x operands[float32]) bool {
	if !s.nesterov {
		vec.Adam{Rate: float32(adamRate(s)), Decay1: float32(1 - s.beta1), Decay2: float32(1 - s.beta2),
			Epsilon: float32(s.epsilon)}.Update(x.w, x.a, x.b, x.grad)
	}
	return !s.nesterov
}

func adagrad32(s *settings[float64], x operands[float32]) bool {
	t, buffer := scratch.Get[float32](len(x.w))
	defer buffer.Release()
	if s.updateSlots {
		vec.MulAdd(x.a, x.grad, x.grad, x.a)
	}
	vec.Sqrt(t, x.a)
	vec.AddScalar(t, t, float32(s.epsilon))
	vec.Div(t, x.grad, t)
	vec.Axpy(x.w, t, float32(-s.lr))
	return true
}

func rmsProp32(s *settings[float64], x operands[float32]) bool {
	t, buffer := scratch.Get[float32](len(x.w))
	defer buffer.Release()
	vec.Square(t, x.grad)
	vec.Sub(t, t, x.a)
	vec.Axpy(x.a, t, float32(1-s.rho))
	vec.AddScalar(t, x.a, float32(s.epsilon))
	vec.Sqrt(t, t)
	vec.Div(t, x.grad, t)
	vec.MulScalar(x.b, x.b, float32(s.momentum))
	vec.Axpy(x.b, t, float32(s.lr))
	vec.Sub(x.w, x.w, x.b)
	return true
}
