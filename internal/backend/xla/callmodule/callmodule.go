//go:build linux || darwin

// Package callmodule is a device that is not one: it runs StableHLO on the CPU, through the op XlaCallModule of a real
// libtensorflow. That checks the numbers of every lowering where there is no GPU.
package callmodule

import (
	"context"
	"os"
	"strings"
	"sync"

	"github.com/runnel-ml/runnel/internal/backend/tfclient"
	"github.com/runnel-ml/runnel/internal/backend/xla"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// callingConvention is the version of XlaCallModule that TensorFlow 2.19 has.
const callingConvention = 9

type device struct{ library *tfclient.Library }

var opened sync.Map // from a path to what loads it once

// Open loads the libtensorflow at a path, unless it has been loaded already.
func Open(path string) (xla.Device, error) {
	load, _ := opened.LoadOrStore(path, sync.OnceValues(func() (*tfclient.Library, error) {
		if err := keepNaNs(); err != nil {
			return nil, err
		}
		return tfclient.Open(path)
	}))
	library, err := load.(func() (*tfclient.Library, error))()
	if err != nil {
		return nil, err
	}
	return device{library}, nil
}

// keepNaNs turns off a shortcut of XLA for the CPU that a GPU does not take: dropping NaNs in maxima and minima. Only
// the environment can say so.
func keepNaNs() error {
	const flag = "--xla_cpu_enable_fast_min_max"
	flags := os.Getenv("XLA_FLAGS")
	namesFile := flags != "" && !strings.HasPrefix(strings.TrimSpace(flags), "--")
	if namesFile || strings.Contains(flags, flag) {
		return nil
	}
	return os.Setenv("XLA_FLAGS", flag+"=false "+flags)
}

func (device) Handler() string { return "XlaCallModule" }

func (d device) Description() string {
	return "XLA on the CPU, in TensorFlow " + d.library.Version()
}

// Compile only keeps the text, which TensorFlow compiles at the first execution.
func (d device) Compile(module string, results []xla.Type) (xla.Executable, error) {
	dtypes, shapes := make([]dense.DType, len(results)), make([]op.Shape, len(results))
	for i, t := range results {
		dtypes[i], shapes[i] = t.DType, op.Dims(t.Dims...)
	}
	return executable{d.library, op.Attrs{
		"module": module, "version": callingConvention, "platforms": []string{"CPU"}, "Tout": dtypes, "Sout": shapes,
	}}, nil
}

func (device) Upload(t dense.Tensor) (xla.Buffer, error) { return buffer{t.Retain()}, nil }

type executable struct {
	library *tfclient.Library
	attrs   op.Attrs
}

func (e executable) Execute(_ context.Context, args []xla.Buffer) ([]xla.Buffer, error) {
	in := xslices.Map(args, func(b xla.Buffer) dense.Tensor { return b.(buffer).value })
	out, err := e.library.Execute("XlaCallModule", e.attrs, in...)
	return xslices.Map(out, func(t dense.Tensor) xla.Buffer { return buffer{t} }), err
}

// buffer never gives up its reference, so its memory is the collector's.
type buffer struct{ value dense.Tensor }

func (b buffer) Download(context.Context) (dense.Tensor, error) { return b.value.Retain(), nil }

func (buffer) Free() {}
