// Package raster interpolates, filters and recolours rows of pixels, whose channels are neighbours.
package raster

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

//go:generate go -C ../../../tools run ./asmgen/raster

// A kernelSet holds the kernels of one instruction set.
type kernelSet struct {
	cpu.Features     // that it needs
	lanes        int // 0 if there are no kernels
	mix          func(*mixArgs)
	bilinear     [2]bilinearKernels   // from float32 and from uint8
	colours      [4]func(*colourArgs) // by Change
}

// bilinearKernels are for pixels of up to four channels, of which they read and write four; of at least four; and of at
// least a vector.
type bilinearKernels struct{ pixel, quads, vectors func(*bilinearArgs) }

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
