// Package vec holds the float32 vector kernels. It knows slices, not tensors.
//
// Each kernel has a portable version in Go and, for NEON, AVX2 and AVX-512, one in generated assembly.
// The build tag purego leaves the assembly out.
//
// The length of dst decides how many elements a function computes; a shorter operand panics. dst may be an operand
// itself, but must not overlap one otherwise. An element's result does not depend on its position in the slice. Error
// bounds are in units in the last place (ULP); a function that states none rounds correctly. NaN stays NaN.
//
// Assembly cannot be preempted, so long slices are processed in several calls.
package vec

//go:generate go -C ../../../tools run ./asmgen/vec
