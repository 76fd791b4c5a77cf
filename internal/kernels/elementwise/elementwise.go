// Package elementwise defines the ops that compute each element of their output from the matching elements of their
// inputs. Each supplies only a loop for each dtype, which package loop broadcasts and shares among threads.
package elementwise

import "github.com/runnel-ml/runnel/internal/kernels/internal/loop"

// Defined reports whether an op, of any family, is element-wise.
func Defined(name string) bool { return loop.Defined(name) }

// bit compiles to no branch.
func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

// defineStepwise defines an op that is constant wherever it is continuous, and so has no gradient.
func defineStepwise(name string, loops ...loop.Loop) {
	loop.Define(name, loop.Op{Loops: loops, Grad: loop.NoGradient})
}
