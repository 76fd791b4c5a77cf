//go:build !(amd64 || arm64) || purego

package nonzero

var simdKernels []*Kernels
