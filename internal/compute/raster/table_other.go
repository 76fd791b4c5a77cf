//go:build !(amd64 || arm64) || purego

package raster

var simdKernels []*kernelSet
