//go:build !amd64 || purego

package conv

func simdKernels() []*kernelSet { return nil }
