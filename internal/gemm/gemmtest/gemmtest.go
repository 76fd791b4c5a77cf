// Package gemmtest times arithmetic kernels for benchmarks.
package gemmtest

import (
	"slices"
	"testing"
	"time"
)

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
