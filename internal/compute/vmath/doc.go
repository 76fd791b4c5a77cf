// Package vmath holds mathematical functions on slices: elementary and special functions, roundings, divisions, complex
// arithmetic, random numbers and quantization.
//
// Each has a twin in Go and, for NEON, AVX2 and AVX-512, a formula in generated assembly. A formula may leave rare
// arguments to the twin, such as the sine of a vast angle. The build tag purego leaves the assembly out.
//
// The length of dst decides how many elements a function computes; a shorter operand panics. dst may be an operand
// itself, but must not overlap one otherwise. An element's result does not depend on its position in the slice, or on
// its neighbours. Error bounds are in units in the last place (ULP). NaN stays NaN.
package vmath

//go:generate go -C ../../../tools run ./asmgen/vmath
