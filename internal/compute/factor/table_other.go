//go:build !(amd64 || arm64) || purego

package factor

var simdKernels []*kernelSet
