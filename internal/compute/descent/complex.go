package descent

import (
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
)

// Complex numbers have no kernels of their own. A rule is taken one operation at a time, on blocks that stay in cache.

const complexBlock = 128

type anyComplex interface{ complex64 | complex128 }

// A calculator has the operations on blocks, and room for them. Each operation sets dst, and returns it.
type calculator[T anyComplex] struct {
	x, y [complexBlock]T
	// The settings stay between steps, since a sparse update takes one for each row.
	rate, momentum, epsilon, decay1, decay2, keep1, keep2 setting[T]

	plus, minus vec.Kernel // of the parts
	times, over func(dst, x, y []T)
	root        func(dst, x []T)
}

var (
	calculators64 = sync.Pool{New: func() any {
		return &calculator[complex64]{
			plus: vec.OpAdd.Kernel(dense.Float32), minus: vec.OpSub.Kernel(dense.Float32),
			times: vmath.ComplexMul.Narrow, over: vmath.ComplexDiv.Narrow, root: vmath.ComplexSqrt.Narrow,
		}
	}}
	calculators128 = sync.Pool{New: func() any {
		return &calculator[complex128]{
			plus: vec.OpAdd.Kernel(dense.Float64), minus: vec.OpSub.Kernel(dense.Float64),
			times: vmath.ComplexMul.Wide, over: vmath.ComplexDiv.Wide, root: vmath.ComplexSqrt.Wide,
		}
	}}
)

func byParts[T anyComplex](k vec.Kernel, dst, x, y []T) []T {
	k(unsafe.Pointer(&dst[0]), unsafe.Pointer(&x[:len(dst)][0]), unsafe.Pointer(&y[:len(dst)][0]), nil, 2*len(dst), 0)
	return dst
}

func (f *calculator[T]) add(dst, x, y []T) []T { return byParts(f.plus, dst, x, y) }
func (f *calculator[T]) sub(dst, x, y []T) []T { return byParts(f.minus, dst, x, y) }
func (f *calculator[T]) mul(dst, x, y []T) []T { f.times(dst, x, y); return dst }
func (f *calculator[T]) div(dst, x, y []T) []T { f.over(dst, x, y); return dst }
func (f *calculator[T]) sqrt(dst, x []T) []T   { f.root(dst, x); return dst }

// approach moves an average towards a sample, by way of the block spare.
func (f *calculator[T]) approach(average, sample, weight, spare []T) {
	f.add(average, average, f.mul(spare, f.sub(spare, sample, average), weight))
}

// A setting is a block that repeats one number.
type setting[T anyComplex] [complexBlock]T

// of returns the block, filled with a value.
func (s *setting[T]) of(value *T) []T {
	bits := func(z *T) string { return unsafe.String((*byte)(unsafe.Pointer(z)), unsafe.Sizeof(*z)) }
	if bits(&s[0]) != bits(value) {
		for i := range s {
			s[i] = *value
		}
	}
	return s[:]
}

func applyComplex[T anyComplex](s *Step[T], r Rule, calculators *sync.Pool) {
	f := calculators.Get().(*calculator[T])
	defer calculators.Put(f)
	for lo := 0; lo < len(s.Grad); lo += complexBlock {
		hi := min(lo+complexBlock, len(s.Grad))
		var slots [3][]T
		for i, slot := range [][]T{s.A, s.B, s.C}[:r.slots()] {
			slots[i] = slot[lo:hi]
		}
		w, a, b, c, g := s.W[lo:hi], slots[0], slots[1], slots[2], s.Grad[lo:hi]
		x, y := f.x[:len(g)], f.y[:len(g)]
		switch r {
		case Plain:
			f.sub(w, w, f.mul(x, g, f.rate.of(&s.Rate)))
		case Momentum, Nesterov:
			direction := f.add(a, f.mul(x, a, f.momentum.of(&s.Momentum)), g)
			if r == Nesterov {
				direction = f.add(x, g, f.mul(x, a, f.momentum.of(&s.Momentum)))
			}
			f.sub(w, w, f.mul(x, direction, f.rate.of(&s.Rate)))
		case KerasMomentum, KerasNesterov:
			change := f.sub(a, f.mul(x, a, f.momentum.of(&s.Momentum)), f.mul(y, g, f.rate.of(&s.Rate)))
			if r == KerasNesterov {
				change = f.sub(x, f.mul(x, a, f.momentum.of(&s.Momentum)), y)
			}
			f.add(w, w, change)
		case Adam, Nadam:
			f.approach(a, g, f.decay1.of(&s.Decay1), x)
			f.approach(b, f.mul(x, g, g), f.decay2.of(&s.Decay2), x)
			if r == Nadam {
				a = f.add(x, f.mul(x, g, f.decay1.of(&s.Decay1)), f.mul(y, a, f.keep1.of(&s.Keep1)))
			}
			f.sub(w, w, f.div(x, f.mul(x, a, f.rate.of(&s.Rate)), f.add(y, f.sqrt(y, b), f.epsilon.of(&s.Epsilon))))
		case Adadelta:
			f.add(a, f.mul(x, a, f.keep2.of(&s.Keep2)), f.mul(y, f.mul(y, g, g), f.decay2.of(&s.Decay2)))
			f.div(x, f.sqrt(x, f.add(x, b, f.epsilon.of(&s.Epsilon))), f.sqrt(y, f.add(y, a, f.epsilon.of(&s.Epsilon))))
			change := f.mul(x, x, g)
			f.sub(w, w, f.mul(y, change, f.rate.of(&s.Rate)))
			f.add(b, f.mul(y, b, f.keep2.of(&s.Keep2)), f.mul(x, f.mul(x, change, change), f.decay2.of(&s.Decay2)))
		case Adagrad, FrozenAdagrad:
			if r == Adagrad {
				f.add(a, a, f.mul(x, g, g))
			}
			f.sub(w, w, f.div(x, f.mul(x, g, f.rate.of(&s.Rate)), f.add(y, f.sqrt(y, a), f.epsilon.of(&s.Epsilon))))
		case RMSProp, CenteredRMSProp:
			variance, velocity := a, b
			if r == RMSProp {
				f.approach(a, f.mul(x, g, g), f.decay2.of(&s.Decay2), x)
			} else {
				f.approach(a, g, f.decay2.of(&s.Decay2), x)
				f.approach(b, f.mul(x, g, g), f.decay2.of(&s.Decay2), x)
				variance, velocity = f.sub(y, b, f.mul(y, a, a)), c
			}
			f.div(x, f.mul(x, g, f.rate.of(&s.Rate)), f.sqrt(y, f.add(y, variance, f.epsilon.of(&s.Epsilon))))
			f.sub(w, w, f.add(velocity, f.mul(y, velocity, f.momentum.of(&s.Momentum)), x))
		}
	}
}
