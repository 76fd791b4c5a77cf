package state

import (
	"math"
	"math/cmplx"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/descent"
	"github.com/runnel-ml/runnel/internal/op"
)

// optimizer is one update rule, which serves the dense op and the sparse one.
type optimizer struct {
	rule, nesterov descent.Rule
	sparse         bool // whether there is a ResourceSparseApply op
	delicate       bool // it subtracts numbers that may nearly cancel, and so computes in float64
}

// optimizers returns the rules by the ends of their ops' names.
func optimizers() map[string]optimizer {
	return map[string]optimizer{
		"GradientDescent":         {rule: descent.Plain},
		"Momentum":                {rule: descent.Momentum, nesterov: descent.Nesterov, sparse: true},
		"KerasMomentum":           {rule: descent.KerasMomentum, nesterov: descent.KerasNesterov, sparse: true},
		"Adam":                    {rule: descent.Adam, nesterov: descent.Nadam},
		"AdamWithAmsgrad":         {rule: descent.Amsgrad},
		"AdaMax":                  {rule: descent.AdaMax},
		"Adadelta":                {rule: descent.Adadelta, sparse: true},
		"Adagrad":                 {rule: descent.Adagrad, sparse: true},
		"AdagradV2":               {rule: descent.Adagrad, sparse: true},
		"AdagradDA":               {rule: descent.AdagradDA, sparse: true},
		"RMSProp":                 {rule: descent.RMSProp, sparse: true},
		"CenteredRMSProp":         {rule: descent.CenteredRMSProp, sparse: true, delicate: true},
		"Ftrl":                    {rule: descent.Ftrl, sparse: true},
		"FtrlV2":                  {rule: descent.Ftrl, sparse: true},
		"ProximalGradientDescent": {rule: descent.Proximal, sparse: true},
		"ProximalAdagrad":         {rule: descent.ProximalAdagrad, sparse: true},
		"AddSign":                 {rule: descent.BySign},
		"PowerSign":               {rule: descent.BySign},
	}
}

// ruleOf returns the rule that a node's attributes ask for.
func (o optimizer) ruleOf(n *op.Node) descent.Rule {
	switch {
	case n.Bool("use_nesterov"):
		return o.nesterov
	case o.rule == descent.Adagrad && !n.Bool("update_slots"):
		return descent.FrozenAdagrad
	}
	return o.rule
}

// settings are an op's scalar inputs, of any dtype.
type settings struct {
	lr, alpha, epsilon, momentum, beta1, beta2, beta1Power, beta2Power complex128
	l1, l2, shrinkage, lrPower, signDecay, globalStep                  complex128
}

func (s *settings) field(input string) *complex128 {
	switch input {
	case "lr":
		return &s.lr
	case "alpha", "logbase":
		return &s.alpha
	case "epsilon":
		return &s.epsilon
	case "momentum":
		return &s.momentum
	case "beta", "beta1":
		return &s.beta1
	case "beta2", "rho":
		return &s.beta2
	case "beta1_power":
		return &s.beta1Power
	case "beta2_power":
		return &s.beta2Power
	case "l1":
		return &s.l1
	case "l2":
		return &s.l2
	case "l2_shrinkage":
		return &s.shrinkage
	case "lr_power":
		return &s.lrPower
	case "sign_decay":
		return &s.signDecay
	case "global_step":
		return &s.globalStep
	}
	return nil
}

func (s *settings) checkRegularized(multiplyLinear bool) error {
	lr, l1, l2, shrinkage := real(s.lr), real(s.l1), real(s.l2), real(s.shrinkage)
	if ok := lr > 0 || (lr == 0 && multiplyLinear); !ok {
		return status.Invalidf("lr is %v, but must be positive", lr)
	}
	if ok := l1 >= 0 && l2 >= 0 && shrinkage >= 0; !ok {
		return status.Invalidf("l1, l2 and l2_shrinkage are %v, %v and %v, but none can be negative", l1, l2, shrinkage)
	}
	if ok := real(s.lrPower) <= 0; !ok {
		return status.Invalidf("lr_power is %v, but cannot be positive", real(s.lrPower))
	}
	return nil
}

// narrow drops the imaginary part, unless T has one.
func narrow[T descent.Number](z complex128) (x T) {
	switch p := any(&x).(type) {
	case *float32:
		*p = float32(real(z))
	case *float64:
		*p = real(z)
	case *complex64:
		*p = complex64(z)
	case *complex128:
		*p = z
	}
	return x
}

// stepOf returns the settings of a node in the terms of its rule, and the form of the rule that suits them.
func stepOf[T descent.Number](n *op.Node, rule descent.Rule, s *settings) (descent.Step[T], descent.Rule, error) {
	of, ofReal := narrow[T], func(x float64) T { return narrow[T](complex(x, 0)) }
	step := descent.Step[T]{
		Rate: of(s.lr), Momentum: of(s.momentum), Epsilon: of(s.epsilon),
		Decay1: of(1 - s.beta1), Decay2: of(1 - s.beta2), Keep1: of(s.beta1), Keep2: of(s.beta2),
		L1: of(s.l1), L2: of(s.l2), Shrinkage: of(s.shrinkage), Power: of(-s.lrPower), Scale: 1,
	}
	var err error
	switch rule {
	case descent.Plain, descent.Proximal:
		step.Rate = of(s.alpha)
	case descent.Adam, descent.Nadam, descent.Amsgrad:
		step.Rate = ofReal(real(s.lr) * math.Sqrt(1-real(s.beta2Power)) / (1 - real(s.beta1Power)))
		if n.Type("T").IsComplex() {
			step.Rate = of(s.lr * cmplx.Sqrt(1-s.beta2Power) / (1 - s.beta1Power))
		}
	case descent.AdaMax:
		step.Rate = ofReal(real(s.lr) / (1 - real(s.beta1Power)))
	case descent.AdagradDA:
		step.L1, step.L2 = step.L1*of(s.globalStep), step.L2*of(s.globalStep)
	case descent.ProximalAdagrad:
		err = s.checkRegularized(false)
	case descent.Ftrl:
		multiplyLinear := n.Bool("multiply_linear_by_lr")
		if err = s.checkRegularized(multiplyLinear); multiplyLinear {
			step.Rate, step.Scale, step.L1, step.L2 = 1, step.Rate, step.L1*step.Rate, step.L2*step.Rate
		}
		if s.lrPower == -0.5 {
			rule = descent.RootFtrl
		}
	case descent.BySign:
		gain := func(agreement float64) T {
			if agreement *= real(s.signDecay); n.Op == "ResourceApplyPowerSign" {
				return ofReal(math.Exp(real(s.alpha) * agreement))
			}
			return ofReal(real(s.alpha) + agreement)
		}
		step.Against, step.Neutral, step.Along = gain(-1), gain(0), gain(1)
	}
	return step, rule, err
}
