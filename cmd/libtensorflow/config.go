//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"cmp"
	"log/slog"
	"strconv"
	"strings"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op/grant"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

const maxCPUs = 1 << 10

// compilerFlags are the process's settings for XLA. Here they switch the optimizer's passes of the same purpose, in
// the contexts and sessions that are made afterwards.
var compilerFlags struct {
	autoJIT                atomic.Int32 // below zero for off, and zero for whatever the ConfigProto says
	noFolding, cpuJIT, now atomic.Bool
}

// runtimeConfig returns the options that a ConfigProto describes. As in TensorFlow, ops can reach any file.
func runtimeConfig(config *tfpb.ConfigProto) eager.Config {
	c := eager.Config{SoftPlacement: config.GetAllowSoftPlacement(), Files: grant.All{}}
	if c.CPUs = int(config.GetDeviceCount()["CPU"]); c.CPUs > maxCPUs {
		invalid("the ConfigProto asks for %d CPU devices, and the most is %d", c.CPUs, maxCPUs)
	}
	if config.GetLogDevicePlacement() {
		c.OpLog = slog.Default()
	}
	c.Optimize.Configure(config)
	if level := compilerFlags.autoJIT.Load(); level != 0 {
		c.Optimize.Switch(optimize.JIT, level > 0)
	}
	if compilerFlags.noFolding.Load() {
		c.Optimize.Switch(optimize.Fold, false)
	}
	return c
}

// withJIT sets the JIT level of a ConfigProto, which may be nil, and returns it.
func withJIT(config *tfpb.ConfigProto, on bool) *tfpb.ConfigProto {
	optimizer := &tfpb.OptimizerOptions{GlobalJitLevel: tfpb.OptimizerOptions_OFF}
	if on {
		optimizer.GlobalJitLevel = tfpb.OptimizerOptions_ON_1
	}
	config = cmp.Or(config, new(tfpb.ConfigProto))
	proto.Merge(config, &tfpb.ConfigProto{GraphOptions: &tfpb.GraphOptions{OptimizerOptions: optimizer}})
	return config
}

//export TF_EnableXLACompilation
func TF_EnableXLACompilation(options ref, enable byte) {
	defer contain()
	o := deref[sessionOptions](options)
	o.config = withJIT(o.config, enable != 0)
}

//export TF_CreateConfig
func TF_CreateConfig(jit, allowGrowth byte, cpus uint32) *C.TF_Buffer {
	defer contain()
	return newBuffer(encode(withJIT(&tfpb.ConfigProto{
		DeviceCount: map[string]int32{"CPU": int32(cpus)}, GpuOptions: &tfpb.GPUOptions{AllowGrowth: allowGrowth != 0},
	}, jit != 0)))
}

//export TF_CreateRunOptions
func TF_CreateRunOptions(trace byte) *C.TF_Buffer {
	defer contain()
	var options tfpb.RunOptions
	if trace != 0 {
		options.TraceLevel = tfpb.RunOptions_FULL_TRACE
	}
	return newBuffer(encode(&options))
}

//export TF_SetXlaAutoJitMode
func TF_SetXlaAutoJitMode(mode *C.char) {
	defer contain()
	text := strings.TrimSuffix(strings.TrimPrefix(goString(mode), "single-gpu("), ")")
	level, err := strconv.ParseInt(text, 10, 32)
	if text == "fusible" {
		level = 1
	} else if err != nil {
		invalid("%q is not an auto-JIT mode", goString(mode))
	}
	compilerFlags.autoJIT.Store(int32(level))
}

//export TF_GetXlaAutoJitEnabled
func TF_GetXlaAutoJitEnabled() bool { return compilerFlags.autoJIT.Load() > 0 }

//export TF_SetXlaConstantFoldingDisabled
func TF_SetXlaConstantFoldingDisabled(disabled byte) { compilerFlags.noFolding.Store(disabled != 0) }

//export TF_GetXlaConstantFoldingDisabled
func TF_GetXlaConstantFoldingDisabled() bool { return compilerFlags.noFolding.Load() }

// The next three tune choices that this runtime does not have: it compiles whole functions, at once, on any device.

//export TF_SetTfXlaCpuGlobalJit
func TF_SetTfXlaCpuGlobalJit(enable byte) (was bool) { return compilerFlags.cpuJIT.Swap(enable != 0) }

//export TF_SetXlaEnableLazyCompilation
func TF_SetXlaEnableLazyCompilation(enable byte) (was bool) {
	return !compilerFlags.now.Swap(enable == 0)
}

//export TF_SetXlaMinClusterSize
func TF_SetXlaMinClusterSize(_ int32) {}
