//go:build dlopen && (linux || darwin)

package main

import (
	"context"
	"log/slog"
	"os"
	"sync"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/gpu"
)

func init() { modes["gpu"] = mode{scope: gpuScope} }

// opLog is the file that RUNNEL_OP_LOG names, to which the op logs of models are appended.
var opLog = sync.OnceValues(func() (*slog.Logger, error) {
	path := os.Getenv("RUNNEL_OP_LOG")
	if path == "" {
		return nil, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	return slog.New(slog.NewTextHandler(file, nil)), err
})

// gpuScope uses a PJRT plugin if there is one, and else XLA on the CPU, from the library that RUNNEL_LIBTENSORFLOW
// names. Only a model may fall back to the host's kernels.
func gpuScope(ctx context.Context, r *request, options []runnel.Option) (*runnel.Scope, error) {
	if r.Path != "" {
		log, err := opLog()
		if err != nil {
			return nil, err
		}
		if options = append(options, runnel.WithSoftPlacement()); log != nil {
			options = append(options, runnel.WithOpLog(log.With("case", r.ID)))
		}
	}
	rt := runnel.New(options...)
	_, err := gpu.Attach(rt)
	if library := os.Getenv("RUNNEL_LIBTENSORFLOW"); err != nil && library != "" {
		_, err = gpu.Attach(rt, gpu.WithEmulator(library))
	}
	return rt.Scope(ctx).On("GPU:0"), err
}
