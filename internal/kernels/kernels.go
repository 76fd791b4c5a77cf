// Package kernels links every family of built-in ops. Import it for that effect.
package kernels
