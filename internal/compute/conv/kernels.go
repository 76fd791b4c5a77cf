package conv

import "github.com/runnel-ml/runnel/internal/compute/cpu"

// A kernelSet holds the kernels of one instruction set, which are for float32 unless they say otherwise.
type kernelSet struct {
	cpu.Features             // that it needs
	lanes          int       // divides the 32-bit words of the channels in every call
	spans, spans64 spanTable // of float32 and float64
	winograd       [len(tilings)]transforms
	gathers        [gatherForms]func(*gatherArgs) // by their steps
}

// A spanTable has depthwise kernels by taps and stride-1, and nil where there is none.
type spanTable [8][2]func(*spanArgs)

// transforms are the Winograd transforms from input pixels, from the gradient of output pixels, and to output pixels,
// and the kernel that weighs input pixels. Only windows of 3x3 have a gradient.
type transforms struct{ input, gradient, output, weigh func(*patchArgs) }

// kernelSets lists what this processor can run, best first, and kernels is the set in use.
var (
	kernelSets = cpu.Runnable(append(simdKernels, portableKernels()))
	kernels    = kernelSets[0]
)
