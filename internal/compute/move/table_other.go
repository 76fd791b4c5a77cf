//go:build !(amd64 || arm64) || purego

package move

var simdKernels []*kernels
