//go:build !(amd64 || arm64) || purego

package fft

var simdKernels []*kernelSet
