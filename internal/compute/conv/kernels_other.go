//go:build !(amd64 || arm64) || purego

package conv

func simdKernels() []*kernelSet { return nil }
