// Package xla is the seam between the runtime and a device that compiles StableHLO: compile, upload, execute, download
// and free. Package pjrt implements it for real devices, and package callmodule on the CPU, to check lowerings.
//
// Everything here is safe for concurrent use, and cleans up after itself when it is collected.
package xla

import (
	"context"

	"github.com/runnel-ml/runnel/internal/base/dense"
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
	// Execute returns once the results are computed, so that none holds a failure, and leaves the arguments as they
	// are. It may return sooner with the error of ctx, though the device goes on.
	Execute(ctx context.Context, args []Buffer) ([]Buffer, error)
}

// Buffer is a tensor on a device.
type Buffer interface {
	// Download copies the tensor to the host.
	Download(ctx context.Context) (dense.Tensor, error)
	// Free gives back the memory once the executions that read it are over. It must be the last call.
	Free()
}
