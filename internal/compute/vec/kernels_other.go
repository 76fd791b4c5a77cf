//go:build !(amd64 || arm64) || purego

package vec

// runnable lists the implementations that this processor runs, best first.
func runnable() []*kernels { return []*kernels{&portable} }
