//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op/grant"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// The fields that matter here of ConfigProto and RunOptions, and of the messages inside them.
const (
	deviceCountField, softPlacementField, logPlacementField, gpuOptionsField = 1, 7, 8, 6
	graphOptionsField, operationTimeoutField                                 = 10, 11
	optimizerOptionsField, jitLevelField, allowGrowthField                   = 3, 5, 4
	keyField, valueField                                                     = 1, 2
	traceLevelField, runTimeoutField                                         = 1, 2

	fullTrace = 3
	maxCPUs   = 1 << 10
)

// compilerFlags are the process's settings for XLA. Here they switch the optimizer's passes of the same purpose, in
// the contexts and sessions that are made afterwards.
var compilerFlags struct {
	autoJIT                atomic.Int32 // below zero for off, and zero for whatever the ConfigProto says
	noFolding, cpuJIT, now atomic.Bool
}

func readConfig(data *byte, size int) tfpb.Raw {
	config := slices.Clone(array(data, size))
	check(new(optimize.Options).Configure(config))
	return config
}

// runtimeConfig returns the options that a ConfigProto describes. As in TensorFlow, ops can reach any file.
func runtimeConfig(config tfpb.Raw) eager.Config {
	c := eager.Config{SoftPlacement: config.Int(softPlacementField) != 0, Files: grant.All{}}
	for entry := range config.All(deviceCountField) {
		if string(entry.Get(keyField)) == "CPU" {
			c.CPUs = entry.Int(valueField)
		}
	}
	if c.CPUs > maxCPUs {
		invalid("the ConfigProto asks for %d CPU devices, and the most is %d", c.CPUs, maxCPUs)
	}
	if config.Int(logPlacementField) != 0 {
		c.OpLog = slog.Default()
	}
	check(c.Optimize.Configure(config))
	if level := compilerFlags.autoJIT.Load(); level != 0 {
		c.Optimize.Switch(optimize.JIT, level > 0)
	}
	if compilerFlags.noFolding.Load() {
		c.Optimize.Switch(optimize.Fold, false)
	}
	return c
}

// withJIT returns a ConfigProto with its JIT level set.
func withJIT(config tfpb.Raw, on bool) tfpb.Raw {
	level := -1
	if on {
		level = 1
	}
	options := config.Get(graphOptionsField)
	optimizer := options.Get(optimizerOptionsField).Without(jitLevelField).WithInt(jitLevelField, level)
	options = options.Without(optimizerOptionsField).With(optimizerOptionsField, optimizer)
	return config.Without(graphOptionsField).With(graphOptionsField, options)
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
	count := tfpb.Raw{}.With(keyField, []byte("CPU")).WithInt(valueField, int(cpus))
	gpu := tfpb.Raw{}.WithInt(allowGrowthField, int(min(allowGrowth, 1)))
	return newBuffer(withJIT(tfpb.Raw{}.With(deviceCountField, count).With(gpuOptionsField, gpu), jit != 0))
}

//export TF_CreateRunOptions
func TF_CreateRunOptions(trace byte) *C.TF_Buffer {
	defer contain()
	return newBuffer(tfpb.Raw{}.WithInt(traceLevelField, fullTrace*int(min(trace, 1))))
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
