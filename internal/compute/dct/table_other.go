//go:build !(amd64 || arm64) || purego

package dct

var simdKernels []*kernelSet
