// Package vec holds the vector kernels of element-wise functions. It knows slices, not tensors. An [Op] has a kernel
// for each of many dtypes, and the other functions are for float32. The package also gives package dense its
// conversions.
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
