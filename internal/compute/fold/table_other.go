//go:build !(amd64 || arm64) || purego

package fold

var simdKernels []*kernels
