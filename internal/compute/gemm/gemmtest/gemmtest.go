// Package gemmtest measures arithmetic kernels for tests and benchmarks.
package gemmtest

import (
	"runtime/debug"
	"slices"
	"testing"
	"time"
)

// CheckNoAllocations runs run on one thread, and fails if it allocates once warm. The race detector makes pools lose
// their items, so under it nothing is counted.
func CheckNoAllocations(t *testing.T, run func()) {
	t.Helper()
	n := testing.AllocsPerRun(20, run)
	race := debug.BuildSetting{Key: "-race", Value: "true"}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, race) {
		return
	}
	if n > 0 {
		t.Errorf("%v allocations per call, want 0", n)
	}
}

// Measure benchmarks run, which does the given number of multiplications. It reports the speed of the lower quartile
// of the times, which a busy machine disturbs less than it does their mean.
func Measure(b *testing.B, multiplications int, run func()) {
	run()
	var times []time.Duration
	repeats := 1 + 1<<16/multiplications // outlasts reading the clock
	for b.Loop() {
		began := time.Now()
		for range repeats {
			run()
		}
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	nanoseconds := float64(times[len(times)/4]) / float64(repeats)
	b.ReportMetric(nanoseconds, "ns/op")
	b.ReportMetric(2*float64(multiplications)/nanoseconds, "GFLOP/s")
}
