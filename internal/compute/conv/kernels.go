package conv

import "github.com/runnel-ml/runnel/internal/compute/cpu"

// A kernelSet holds the float32 kernels of one instruction set.
type kernelSet struct {
	cpu.Features                       // that it needs
	lanes        int                   // divides the number of channels in every call
	spans        [8][2]func(*spanArgs) // by taps and stride-1; nil where there is none
	winograd     [len(tilings)]transforms
	gathers      [gatherForms]func(*gatherArgs) // by their steps
}

// transforms are the Winograd transforms from input pixels, from the gradient of output pixels, and to output pixels,
// and the kernel that weighs input pixels. Only windows of 3x3 have a gradient.
type transforms struct{ input, gradient, output, weigh func(*patchArgs) }

// kernelSets lists what this processor can run, best first, and kernels is the set in use.
var (
	kernelSets = cpu.Runnable(append(simdKernels, portableKernels()))
	kernels    = kernelSets[0]
)
