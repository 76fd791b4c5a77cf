//go:build !(amd64 || arm64) || purego

package descent

var simdKernels []*kernelSet
