//go:build !(amd64 || arm64) || purego

package vmath

var simdKernels []*set
