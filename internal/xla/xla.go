// Package xla is the seam between the runtime and a device that compiles StableHLO: compile, upload, execute, download
// and free. Package pjrt implements it for real devices, and package callmodule on the CPU, to check lowerings.
//
// Everything here is safe for concurrent use, and cleans up after itself when it is collected.
package xla

import (
	"context"

	"github.com/runnel-ml/runnel/internal/dense"
)

// Device compiles modules and holds tensors. Running out of memory is RESOURCE_EXHAUSTED.
type Device interface {
	// Handler is what the op log calls the implementation.
	Handler() string
	// Description says what hardware it is.
	Description() string
	// Compile takes the text of a module whose function main has the given results.
	Compile(module string, results []Type) (Executable, error)
	// Upload may return before the copy is complete, but is then done with t.
	Upload(t dense.Tensor) (Buffer, error)
}

// Type is the dtype and shape of a buffer. No dtype here is quantized or boxed.
type Type struct {
	DType dense.DType
	Dims  []int
}

// Executable is a compiled module.
type Executable interface {
	// Execute may return before the results are computed. An argument that the module aliases to a result is consumed:
	// it must be in no other use, and can then only be freed.
	Execute(args []Buffer) ([]Buffer, error)
}

// Buffer is a tensor on a device.
type Buffer interface {
	// Download waits for the tensor and returns it, or the failure of what was to compute it.
	Download(ctx context.Context) (dense.Tensor, error)
	// Free gives back the memory once the executions that read it are over. It must be the last call.
	Free()
}
