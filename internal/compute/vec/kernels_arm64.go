//go:build !purego

package vec

// runnable lists the implementations that this processor runs, best first. Go requires NEON.
func runnable() []*kernels { return []*kernels{&neon, &portable} }
