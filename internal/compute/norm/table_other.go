//go:build !(amd64 || arm64) || purego

package norm

var simdKernels []*kernelSet
