//go:build dlopen && (linux || darwin)

package main

import (
	"fmt"
	"os"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/gpu"
)

// xlaLogLevel is the environment variable that keeps a plugin from writing notes and warnings to standard error.
const xlaLogLevel = "TF_CPP_MIN_LOG_LEVEL"

// attach adds the GPUs to rt, and returns a row of a table for each.
func (f *gpuFlags) attach(rt *runnel.Runtime) (rows string, err error) {
	if os.Getenv(xlaLogLevel) == "" {
		if err := os.Setenv(xlaLogLevel, "2"); err != nil {
			return "", err
		}
	}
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
