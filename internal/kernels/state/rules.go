package state

import (
	"math"
	"math/cmplx"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// number is what the rules compute in.
type number interface{ float64 | complex128 }

// optimizers returns the rules by the ends of their ops' names.
func optimizers() map[string]optimizer {
	type (
		r = float64
		z = complex128
	)
	return map[string]optimizer{
		"GradientDescent": {real: descent[r], complex: descent[z], tuned: descent32},
		"Momentum":        {real: momentum[r], complex: momentum[z], tuned: momentum32, sparse: true},
		"KerasMomentum": {real: kerasMomentum[r], complex: kerasMomentum[z], tuned: kerasMomentum32,
			sparse: true},
		"Adam":                    {real: adam[r], complex: adam[z], tuned: adam32},
		"AdamWithAmsgrad":         {real: amsgrad},
		"AdaMax":                  {real: adaMax},
		"Adadelta":                {real: adadelta[r], complex: adadelta[z], sparse: true},
		"Adagrad":                 {real: adagrad[r], complex: adagrad[z], tuned: adagrad32, sparse: true},
		"AdagradV2":               {real: adagrad[r], complex: adagrad[z], tuned: adagrad32, sparse: true},
		"AdagradDA":               {real: adagradDA, sparse: true},
		"RMSProp":                 {real: rmsProp[r], complex: rmsProp[z], tuned: rmsProp32, sparse: true},
		"CenteredRMSProp":         {real: centeredRMSProp[r], complex: centeredRMSProp[z], sparse: true},
		"Ftrl":                    {real: ftrl, check: checkRegularized, sparse: true},
		"FtrlV2":                  {real: ftrl, check: checkRegularized, sparse: true},
		"ProximalGradientDescent": {real: proximalDescent, sparse: true},
		"ProximalAdagrad":         {real: proximalAdagrad, check: checkRegularized, sparse: true},
		"AddSign":                 {real: addSign},
		"PowerSign":               {real: powerSign},
	}
}

func ofReal[T number](x float64) (y T) {
	switch p := any(&y).(type) {
	case *float64:
		*p = x
	case *complex128:
		*p = complex(x, 0)
	}
	return y
}

func sqrt[T number](x T) T {
	switch p := any(&x).(type) {
	case *float64:
		*p = math.Sqrt(*p)
	case *complex128:
		*p = cmplx.Sqrt(*p)
	}
	return x
}

func sign(x float64) float64 {
	if x == 0 || math.IsNaN(x) {
		return x
	}
	return math.Copysign(1, x)
}

// shrink moves x towards zero by a positive amount, and stops there.
func shrink(x, by float64) float64 { return sign(x) * max(math.Abs(x)-max(by, 0), 0) }

func descent[T number](s *step[T]) {
	for i, g := range s.grad {
		s.w[i] -= s.alpha * g
	}
}

func momentum[T number](s *step[T]) {
	for i, g := range s.grad {
		s.a[i] = s.a[i]*s.momentum + g
		if s.nesterov {
			s.w[i] -= (g + s.a[i]*s.momentum) * s.lr
		} else {
			s.w[i] -= s.a[i] * s.lr
		}
	}
}

func kerasMomentum[T number](s *step[T]) {
	for i, g := range s.grad {
		s.a[i] = s.a[i]*s.momentum - g*s.lr
		if s.nesterov {
			s.w[i] += s.a[i]*s.momentum - g*s.lr
		} else {
			s.w[i] += s.a[i]
		}
	}
}

func adamRate[T number](s *settings[T]) T { return s.lr * sqrt(1-s.beta2Power) / (1 - s.beta1Power) }

func adam[T number](s *step[T]) {
	rate := adamRate(s.settings)
	for i, g := range s.grad {
		s.a[i] += (g - s.a[i]) * (1 - s.beta1)
		s.b[i] += (g*g - s.b[i]) * (1 - s.beta2)
		m := s.a[i]
		if s.nesterov {
			m = g*(1-s.beta1) + s.beta1*m
		}
		s.w[i] -= m * rate / (sqrt(s.b[i]) + s.epsilon)
	}
}

func amsgrad(s *step[float64]) {
	rate := adamRate(s.settings)
	for i, g := range s.grad {
		s.a[i] += (g - s.a[i]) * (1 - s.beta1)
		s.b[i] += (g*g - s.b[i]) * (1 - s.beta2)
		s.c[i] = max(s.c[i], s.b[i])
		s.w[i] -= s.a[i] * rate / (math.Sqrt(s.c[i]) + s.epsilon)
	}
}

func adaMax(s *step[float64]) {
	for i, g := range s.grad {
		s.a[i] += (g - s.a[i]) * (1 - s.beta1)
		s.b[i] = max(s.beta2*s.b[i], math.Abs(g))
		s.w[i] -= s.lr / (1 - s.beta1Power) * s.a[i] / (s.b[i] + s.epsilon)
	}
}

func adadelta[T number](s *step[T]) {
	for i, g := range s.grad {
		s.a[i] = s.a[i]*s.rho + g*g*(1-s.rho)
		change := sqrt(s.b[i]+s.epsilon) / sqrt(s.a[i]+s.epsilon) * g
		s.w[i] -= change * s.lr
		s.b[i] = s.b[i]*s.rho + change*change*(1-s.rho)
	}
}

func adagrad[T number](s *step[T]) {
	for i, g := range s.grad {
		if s.updateSlots {
			s.a[i] += g * g
		}
		s.w[i] -= g * s.lr / (sqrt(s.a[i]) + s.epsilon)
	}
}

func adagradDA(s *step[float64]) {
	for i, g := range s.grad {
		s.a[i] += g
		s.b[i] += g * g
		s.w[i] = -s.lr * shrink(s.a[i], s.globalStep*s.l1) / (s.l2*s.globalStep*s.lr + math.Sqrt(s.b[i]))
	}
}

func rmsProp[T number](s *step[T]) {
	for i, g := range s.grad {
		s.a[i] += (g*g - s.a[i]) * (1 - s.rho)
		s.b[i] = s.b[i]*s.momentum + g*s.lr/sqrt(s.a[i]+s.epsilon)
		s.w[i] -= s.b[i]
	}
}

func centeredRMSProp[T number](s *step[T]) {
	for i, g := range s.grad {
		s.a[i] += (g - s.a[i]) * (1 - s.rho)
		s.b[i] += (g*g - s.b[i]) * (1 - s.rho)
		s.c[i] = s.c[i]*s.momentum + g*s.lr/sqrt(s.b[i]-s.a[i]*s.a[i]+s.epsilon)
		s.w[i] -= s.c[i]
	}
}

func checkRegularized(s *settings[float64]) error {
	if ok := s.lr > 0 || (s.lr == 0 && s.multiplyLinear); !ok {
		return status.Invalidf("lr is %v, but must be positive", s.lr)
	}
	if ok := s.l1 >= 0 && s.l2 >= 0 && s.shrinkage >= 0; !ok {
		return status.Invalidf("l1, l2 and l2_shrinkage are %v, %v and %v, but none can be negative", s.l1, s.l2,
			s.shrinkage)
	}
	if ok := s.lrPower <= 0; !ok {
		return status.Invalidf("lr_power is %v, but cannot be positive", s.lrPower)
	}
	return nil
}

func ftrl(s *step[float64]) {
	scale, divisor := 1.0, s.lr
	if s.multiplyLinear {
		scale, divisor = s.lr, 1
	}
	for i, g := range s.grad {
		before := math.Pow(s.a[i], -s.lrPower)
		s.a[i] += g * g
		after := math.Pow(s.a[i], -s.lrPower)
		s.b[i] += (g+2*s.shrinkage*s.w[i])*scale - (after-before)/divisor*s.w[i]
		s.w[i] = 0
		if math.Abs(s.b[i]) > s.l1*scale {
			s.w[i] = -shrink(s.b[i], s.l1*scale) / (after/divisor + 2*s.l2*scale)
		}
	}
}

func proximalDescent(s *step[float64]) {
	for i, g := range s.grad {
		s.w[i] = shrink(s.w[i]-s.alpha*g, s.alpha*s.l1) / (1 + s.l2*s.alpha)
	}
}

func proximalAdagrad(s *step[float64]) {
	for i, g := range s.grad {
		s.a[i] += g * g
		rate := s.lr / math.Sqrt(s.a[i])
		s.w[i] = shrink(s.w[i]-rate*g, rate*s.l1) / (1 + s.l2*rate)
	}
}

func addSign(s *step[float64]) {
	for i, g := range s.grad {
		s.a[i] = s.a[i]*s.beta1 + g*(1-s.beta1)
		s.w[i] -= s.lr * (s.alpha + s.signDecay*sign(g)*sign(s.a[i])) * g
	}
}

func powerSign(s *step[float64]) {
	for i, g := range s.grad {
		s.a[i] = s.a[i]*s.beta1 + g*(1-s.beta1)
		s.w[i] -= s.lr * math.Exp(s.alpha*s.signDecay*sign(g)*sign(s.a[i])) * g
	}
}
