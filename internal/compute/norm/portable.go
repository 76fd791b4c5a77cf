package norm

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

// A kernelSet holds the kernels of one instruction set.
type kernelSet struct {
	cpu.Features                     // that it needs
	sum, squares, sumGradient, apply func(*rowArgs)
	sumReluGradient, applyGradient   func(*rowArgs)
}

var (
	portable = kernelSet{
		sum: sumPortable, squares: squaresPortable, sumGradient: sumGradientPortable,
		sumReluGradient: sumReluGradientPortable, apply: applyPortable, applyGradient: applyGradientPortable,
	}
	// kernelSets lists what this processor can run, best first, and kernels is the set in use.
	kernelSets = cpu.Runnable(append(simdKernels, &portable))
	kernels    = kernelSets[0]
)

func (a *rowArgs) row(p unsafe.Pointer, r int) []float32 {
	return unsafe.Slice((*float32)(unsafe.Add(p, 4*r*a.width)), a.width)
}

func sumPortable(a *rowArgs) {
	sums := a.row(a.sums, 0)
	for r := range a.rows {
		for i, x := range a.row(a.x, r) {
			sums[i] += x
		}
	}
}

func squaresPortable(a *rowArgs) {
	products, center := a.row(a.products, 0), a.row(a.center, 0)
	for r := range a.rows {
		for i, x := range a.row(a.x, r) {
			products[i] += (x - center[i]) * (x - center[i])
		}
	}
}

func sumGradientPortable(a *rowArgs) {
	sums, products, center := a.row(a.sums, 0), a.row(a.products, 0), a.row(a.center, 0)
	for r := range a.rows {
		dy := a.row(a.dy, r)
		for i, x := range a.row(a.x, r) {
			sums[i] += dy[i]
			products[i] += (x - center[i]) * dy[i]
		}
	}
}

func sumReluGradientPortable(a *rowArgs) {
	sums, products := a.row(a.sums, 0), a.row(a.products, 0)
	for r := range a.rows {
		dst, dy, gate := a.row(a.dst, r), a.row(a.dy, r), a.row(a.gate, r)
		for i, x := range a.row(a.x, r) {
			var open float32
			if gate[i] > 0 {
				open = 1
			}
			dst[i] = dy[i] * open
			sums[i] += dst[i]
			products[i] += x * dst[i]
		}
	}
}

func applyPortable(a *rowArgs) {
	center, scale, shift := a.row(a.center, 0), a.row(a.scale, 0), a.row(a.shift, 0)
	for r := range a.rows {
		dst := a.row(a.dst, r)
		for i, x := range a.row(a.x, r) {
			dst[i] = (x-center[i])*scale[i] + shift[i]
		}
	}
}

func applyGradientPortable(a *rowArgs) {
	center, scale, shift, gain := a.row(a.center, 0), a.row(a.scale, 0), a.row(a.shift, 0), a.row(a.gain, 0)
	for r := range a.rows {
		dst, dy := a.row(a.dst, r), a.row(a.dy, r)
		for i, x := range a.row(a.x, r) {
			dst[i] = dy[i]*gain[i] + shift[i] + (x-center[i])*scale[i]
		}
	}
}
