package descent

import "math"

// These are the twins of the kernels.

type float interface{ float32 | float64 }

func sqrt[T float](x T) T { return T(math.Sqrt(float64(x))) }

// flush makes a subnormal float32 zero, as TensorFlow does. A dead unit's moments would stay so, and slow every step.
func flush[T float](x T) T {
	if v, ok := any(x).(float32); ok && -0x1p-126 < v && v < 0x1p-126 {
		return 0
	}
	return x
}

func abs[T float](x T) T { return T(math.Abs(float64(x))) }

func sign[T float](x T) T {
	if x == 0 || x != x {
		return x
	}
	return T(math.Copysign(1, float64(x)))
}

// shrink moves x towards zero by a positive amount, and stops there.
func shrink[T float](x, by T) T { return sign(x) * max(abs(x)-max(by, 0), 0) }

func applyAny[T float](s *Step[T], r Rule) {
	w, a, b, c := s.W, s.A, s.B, s.C
	for i, g := range s.Grad {
		switch r {
		case Plain:
			w[i] -= s.Rate * g
		case Momentum:
			a[i] = a[i]*s.Momentum + g
			w[i] -= a[i] * s.Rate
		case Nesterov:
			a[i] = a[i]*s.Momentum + g
			w[i] -= (g + a[i]*s.Momentum) * s.Rate
		case KerasMomentum:
			a[i] = a[i]*s.Momentum - g*s.Rate
			w[i] += a[i]
		case KerasNesterov:
			a[i] = a[i]*s.Momentum - g*s.Rate
			w[i] += a[i]*s.Momentum - g*s.Rate
		case Adam, Nadam:
			a[i], b[i] = flush(a[i]+(g-a[i])*s.Decay1), flush(b[i]+(g*g-b[i])*s.Decay2)
			m := a[i]
			if r == Nadam {
				m = g*s.Decay1 + s.Keep1*m
			}
			w[i] -= m * s.Rate / (sqrt(b[i]) + s.Epsilon)
		case Adadelta:
			a[i] = a[i]*s.Keep2 + g*g*s.Decay2
			change := sqrt(b[i]+s.Epsilon) / sqrt(a[i]+s.Epsilon) * g
			w[i] -= change * s.Rate
			b[i] = b[i]*s.Keep2 + change*change*s.Decay2
		case Adagrad, FrozenAdagrad:
			if r == Adagrad {
				a[i] += g * g
			}
			w[i] -= g * s.Rate / (sqrt(a[i]) + s.Epsilon)
		case RMSProp:
			a[i] += (g*g - a[i]) * s.Decay2
			b[i] = b[i]*s.Momentum + g*s.Rate/sqrt(a[i]+s.Epsilon)
			w[i] -= b[i]
		case CenteredRMSProp:
			a[i] += (g - a[i]) * s.Decay2
			b[i] += (g*g - b[i]) * s.Decay2
			c[i] = c[i]*s.Momentum + g*s.Rate/sqrt(b[i]-a[i]*a[i]+s.Epsilon)
			w[i] -= c[i]
		}
	}
}

func applyReal[T float](s *Step[T], r Rule) {
	w, a, b, c := s.W, s.A, s.B, s.C
	for i, g := range s.Grad {
		switch r {
		case Amsgrad:
			a[i] += (g - a[i]) * s.Decay1
			b[i] += (g*g - b[i]) * s.Decay2
			c[i] = max(c[i], b[i])
			w[i] -= a[i] * s.Rate / (sqrt(c[i]) + s.Epsilon)
		case AdaMax:
			a[i] += (g - a[i]) * s.Decay1
			b[i] = max(s.Keep2*b[i], abs(g))
			w[i] -= a[i] * s.Rate / (b[i] + s.Epsilon)
		case AdagradDA:
			a[i] += g
			b[i] += g * g
			w[i] = -s.Rate * shrink(a[i], s.L1) / (s.L2*s.Rate + sqrt(b[i]))
		case Ftrl, RootFtrl:
			before := T(math.Pow(float64(a[i]), float64(s.Power)))
			a[i] += g * g
			after := T(math.Pow(float64(a[i]), float64(s.Power)))
			b[i] += (g+2*s.Shrinkage*w[i])*s.Scale - (after-before)/s.Rate*w[i]
			if w[i] = 0; abs(b[i]) > s.L1 {
				w[i] = -shrink(b[i], s.L1) / (after/s.Rate + 2*s.L2)
			}
		case Proximal, ProximalAdagrad:
			rate := s.Rate
			if r == ProximalAdagrad {
				a[i] += g * g
				rate /= sqrt(a[i])
			}
			w[i] = shrink(w[i]-rate*g, rate*s.L1) / (1 + s.L2*rate)
		case BySign:
			a[i] = a[i]*s.Keep1 + g*s.Decay1
			gain := sign(g) * sign(a[i]) // which stays if it is NaN
			switch gain {
			case -1:
				gain = s.Against
			case 0:
				gain = s.Neutral
			case 1:
				gain = s.Along
			}
			w[i] -= s.Rate * gain * g
		}
	}
}
