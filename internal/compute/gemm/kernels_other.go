//go:build !(amd64 || arm64) || purego

package gemm

func simdKernels() []*kernelSet { return nil }
