//go:build !amd64 || purego

package gemm

func simdKernels() []*kernelSet { return nil }
