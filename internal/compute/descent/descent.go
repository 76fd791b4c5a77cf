// Package descent applies the update rules of optimizers, each in one pass over the weights and their slots. It knows
// slices, not tensors.
package descent

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

//go:generate go -C ../../../tools run ./asmgen/descent

// A Rule is an update, whose formula is in rules.go.
type Rule int

// The rules. Those after CenteredRMSProp need real numbers.
const (
	Plain Rule = iota
	Momentum
	Nesterov
	KerasMomentum
	KerasNesterov
	Adam
	Nadam
	Adadelta
	Adagrad
	FrozenAdagrad // leaves its accumulator
	RMSProp
	CenteredRMSProp
	Amsgrad
	AdaMax
	AdagradDA
	Ftrl
	RootFtrl // for a Power of 1/2
	Proximal
	ProximalAdagrad
	BySign
	rules
)

// IsReal reports whether r needs ordered numbers.
func (r Rule) IsReal() bool { return r > CenteredRMSProp }

// A kernelSet holds the kernels of one instruction set. Where one is nil, its twin serves.
type kernelSet struct {
	cpu.Features
	float32s [rules]func(*stepFloat32)
	float64s [rules]func(*stepFloat64)
}

// kernelSets lists what this processor can run, best first, and kernels is the set in use.
var (
	kernelSets = cpu.Runnable(append(simdKernels, new(kernelSet)))
	kernels    = kernelSets[0]
)

// slots returns how many of A, B and C the rule has.
func (r Rule) slots() int {
	switch r {
	case Plain, Proximal:
		return 0
	case Adam, Nadam, Adadelta, RMSProp, AdaMax, AdagradDA, Ftrl, RootFtrl:
		return 2
	case CenteredRMSProp, Amsgrad:
		return 3
	}
	return 1
}

// Apply takes the step. It cannot be interrupted, so that should have some tens of thousands of elements at most.
func (s *Step[T]) Apply(r Rule) {
	lengths := [...]int{len(s.W), len(s.A), len(s.B), len(s.C)}
	for _, n := range lengths[:1+r.slots()] {
		if n < len(s.Grad) {
			panic("descent: an operand is shorter than the gradient")
		}
	}
	p := unsafe.Pointer(scratch.OnStack(s))
	switch any(*new(T)).(type) {
	case float32:
		run((*Step[float32])(p), (*stepFloat32)(p), r, kernels.float32s[r])
	case float64:
		run((*Step[float64])(p), (*stepFloat64)(p), r, kernels.float64s[r])
	case complex64:
		applyComplex((*Step[complex64])(p), r, &calculators64)
	default:
		applyComplex((*Step[complex128])(p), r, &calculators128)
	}
}

func run[T float, Args any](s *Step[T], args *Args, r Rule, kernel func(*Args)) {
	switch {
	case kernel != nil:
		kernel(args)
	case r.IsReal():
		applyReal(s, r)
	default:
		applyAny(s, r)
	}
}
