// Package raster interpolates, filters and recolours rows of pixels, whose channels are neighbours.
package raster

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

//go:generate go -C ../../../tools run ./asmgen/raster

// A kernelSet holds the kernels of one instruction set.
type kernelSet struct {
	cpu.Features                         // that it needs
	lanes        int                     // of float32; 0 if there are no kernels
	sampling     [3]samplingKernels      // from float32, uint8 and int32
	colours      [2][4]func(*colourArgs) // of float32 and of float64, by Change
}

type samplingKernels struct {
	mix func(*mixArgs)

	// These interpolate pixels of up to four channels, of which they read and write four; of at least four; and of at
	// least a vector.
	pixel, quads, vectors func(*bilinearArgs)
}

// Sample is a type that kernels can read as it is.
type Sample interface{ float32 | uint8 | int32 }

func samplingOf[T Sample]() *samplingKernels {
	switch any(T(0)).(type) {
	case uint8:
		return &kernels.sampling[1]
	case int32:
		return &kernels.sampling[2]
	}
	return &kernels.sampling[0]
}

// kernelSets lists what this processor can run, best first, and kernels is the set in use.
var (
	kernelSets = cpu.Runnable(append(simdKernels, &kernelSet{}))
	kernels    = kernelSets[0]
)

// piece is about the most numbers that one call of a kernel computes, unless a single pixel has more.
const piece = 1 << 16

// first returns the address of x, which must have n elements or more.
func first[T any](x []T, n int) unsafe.Pointer {
	_ = x[n-1]
	return unsafe.Pointer(unsafe.SliceData(x))
}
