//go:build dlopen && (linux || darwin)

package main

import (
	"fmt"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/gpu"
)

// attach adds the GPUs to rt, and returns a row of a table for each.
func (f *gpuFlags) attach(rt *runnel.Runtime) (rows string, err error) {
	options := []gpu.Option{gpu.WithPlugin(f.plugin), gpu.WithEmulator(f.emulator), gpu.WithMemoryFraction(f.fraction)}
	if f.tensorFloat32 {
		options = append(options, gpu.WithTensorFloat32())
	}
	devices, err := gpu.Attach(rt, options...)
	for i, d := range devices {
		rows += fmt.Sprintf("GPU:%d\t%s\t%s\n", i, d.Description, d.Library)
	}
	return rows, err
}
