package fft

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

// A kernelSet holds the kernels of one instruction set.
type kernelSet struct {
	cpu.Features // that it needs
	float32      laneKernels
	float64      laneKernels
}

// laneKernels are the kernels for one type of lane.
type laneKernels struct {
	lanes       int
	inner, last [unrolled + 2]func(*passArgs) // by radix; the last is for any larger one
	twist       func(*twistArgs)

	multiply, multiplyConjugate func(*productArgs) // the latter conjugates y

	// transpose moves squares with sides of lanes numbers. split makes an element of as many neighbouring complex
	// numbers, in an order of its own, and join undoes that. splitInOrder is slower.
	transpose, split, join, splitInOrder func(*moveArgs)
}

// kernelSets lists what this processor can run, best first, and kernels is the set in use.
var (
	portable   = &kernelSet{float32: portableKernels[float32](), float64: portableKernels[float64]()}
	kernelSets = cpu.Runnable(append(simdKernels, portable))
	kernels    = kernelSets[0]
)

func kernelsOf[T Float](set *kernelSet) *laneKernels {
	if dense.SizeOf[T]() == 4 {
		return &set.float32
	}
	return &set.float64
}

// first returns the address of x, which must have n elements or more.
func first[T any](x []T, n int) unsafe.Pointer {
	_ = x[n-1]
	return unsafe.Pointer(unsafe.SliceData(x))
}
