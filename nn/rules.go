package nn

import (
	"cmp"
	"math"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
)

// Rule turns gradients into updates: it is [SGD], [Adam], [AdamW] or [RMSprop]. A field that is left zero takes
// Keras's default.
type Rule interface {
	// slots names the variables that the rule keeps for each weight.
	slots() []string
	// prepare returns what updates one weight, in the step with the given number, counted from 1.
	prepare(s *runnel.Scope, rate, step *runnel.Tensor) func(update) error
}

// update is one weight's part of a step.
type update struct {
	weight *runnel.Variable
	slots  []*runnel.Variable
	grad   *runnel.Tensor
	rows   *runnel.Tensor // the distinct rows that grad is for, or nil for all
}

// as returns x with the dtype of the weight.
func (u update) as(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
	return ops.Cast(s, x, u.weight.DType())
}

func (u update) number(s *runnel.Scope, x float64) *runnel.Tensor { return u.as(s, runnel.Scalar(x)) }

// SGD is gradient descent, with momentum if that is not zero.
type SGD struct {
	Momentum float64
	Nesterov bool
}

func (r SGD) slots() []string {
	if r.Momentum == 0 {
		return nil
	}
	return []string{"momentum"}
}

func (r SGD) prepare(s *runnel.Scope, rate, _ *runnel.Tensor) func(update) error {
	attrs := runnel.Attrs{"use_nesterov": r.Nesterov}
	return func(u update) error {
		w, rate := u.weight.Handle(), u.as(s, rate)
		switch {
		case r.Momentum == 0 && u.rows == nil:
			return raw.ResourceApplyGradientDescent(s, w, rate, u.grad)
		case r.Momentum == 0:
			return raw.ResourceScatterSub(s, w, u.rows, ops.Mul(s, u.grad, rate))
		}
		velocity, momentum := u.slots[0].Handle(), u.number(s, r.Momentum)
		if u.rows == nil {
			return raw.ResourceApplyKerasMomentum(s, w, velocity, rate, u.grad, momentum, attrs)
		}
		return raw.ResourceSparseApplyKerasMomentum(s, w, velocity, rate, u.grad, u.rows, momentum, attrs)
	}
}

// Adam divides a moving average of the gradient by the root of one of its square.
type Adam struct {
	Beta1   float64 // 0.9
	Beta2   float64 // 0.999
	Epsilon float64 // 1e-7
}

func (Adam) slots() []string { return []string{"momentum", "velocity"} }

func (r Adam) prepare(s *runnel.Scope, rate, step *runnel.Tensor) func(update) error {
	beta1, beta2, epsilon := cmp.Or(r.Beta1, 0.9), cmp.Or(r.Beta2, 0.999), cmp.Or(r.Epsilon, 1e-7)
	// The averages start at zero, and these are their total weights so far: 1 - beta^step, without cancellation.
	filled := func(beta float64) *runnel.Tensor { return ops.Neg(s, ops.Expm1(s, ops.Mul(s, step, math.Log(beta)))) }
	rate = ops.Div(s, ops.Mul(s, rate, ops.Sqrt(s, filled(beta2))), filled(beta1))
	return func(u update) error {
		w, m, v, rate := u.weight.Handle(), u.slots[0], u.slots[1], u.as(s, rate)
		if u.rows == nil {
			corrected := u.number(s, 0) // as the powers of beta, so that the op takes the rate as it is
			return raw.ResourceApplyAdam(s, w, m.Handle(), v.Handle(), corrected, corrected, rate,
				u.number(s, beta1), u.number(s, beta2), u.number(s, epsilon), u.grad)
		}
		average := func(slot *runnel.Variable, beta float64, x *runnel.Tensor) *runnel.Tensor {
			return ops.Add(s, ops.Mul(s, ops.Gather(s, slot, u.rows, 0), beta), ops.Mul(s, x, 1-beta))
		}
		mean, square := average(m, beta1, u.grad), average(v, beta2, ops.Square(s, u.grad))
		change := ops.Div(s, ops.Mul(s, mean, rate), ops.Add(s, ops.Sqrt(s, square), epsilon))
		return cmp.Or(raw.ResourceScatterUpdate(s, m.Handle(), u.rows, mean),
			raw.ResourceScatterUpdate(s, v.Handle(), u.rows, square), raw.ResourceScatterSub(s, w, u.rows, change))
	}
}

// AdamW is [Adam] that first shrinks each weight, by WeightDecay times the learning rate.
type AdamW struct {
	Adam
	WeightDecay float64                     // 0.004
	Exempt      func(*runnel.Variable) bool // if set, picks the weights that do not shrink, such as biases
}

func (r AdamW) prepare(s *runnel.Scope, rate, step *runnel.Tensor) func(update) error {
	adam, share := r.Adam.prepare(s, rate, step), ops.Mul(s, rate, cmp.Or(r.WeightDecay, 0.004))
	return func(u update) (err error) {
		switch w := u.weight; {
		case r.Exempt != nil && r.Exempt(w):
		case u.rows == nil:
			value := w.Read(s)
			shrink := ops.Mul(s, value, u.as(s, share))
			value.Release() // or the update would have to copy the weight
			err = w.AssignSub(s, shrink)
		default:
			err = raw.ResourceScatterSub(s, w.Handle(), u.rows, ops.Mul(s, ops.Gather(s, w, u.rows, 0), u.as(s, share)))
		}
		if err != nil {
			return err
		}
		return adam(u)
	}
}

// RMSprop divides the gradient by the root of a moving average of its square.
type RMSprop struct {
	Rho      float64 // 0.9
	Momentum float64
	Epsilon  float64 // 1e-7
}

func (RMSprop) slots() []string { return []string{"velocity", "momentum"} }

func (r RMSprop) prepare(s *runnel.Scope, rate, _ *runnel.Tensor) func(update) error {
	return func(u update) error {
		w, square, change, rate := u.weight.Handle(), u.slots[0].Handle(), u.slots[1].Handle(), u.as(s, rate)
		rho, momentum := u.number(s, cmp.Or(r.Rho, 0.9)), u.number(s, r.Momentum)
		epsilon := u.number(s, cmp.Or(r.Epsilon, 1e-7))
		if u.rows == nil {
			return raw.ResourceApplyRMSProp(s, w, square, change, rate, rho, momentum, epsilon, u.grad)
		}
		return raw.ResourceSparseApplyRMSProp(s, w, square, change, rate, rho, momentum, epsilon, u.grad, u.rows)
	}
}
