// Package vec holds the float32 vector kernels. It knows slices, not tensors.
package vec
