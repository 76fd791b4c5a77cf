package vec

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// WithScalar runs a kernel of two operands of type T on x, which may be of any length, and a number.
func WithScalar[T dense.Real](k Kernel, dst, x []T, y T) {
	for ; len(dst) > maxCall; dst, x = dst[maxCall:], x[maxCall:] {
		WithScalar(k, dst[:maxCall], x, y)
	}
	if n := len(dst); n > 0 {
		k(unsafe.Pointer(&dst[0]), unsafe.Pointer(&x[:len(x):len(x)][:n][0]), unsafe.Pointer(scratch.OnStack(&y)), nil, n, 0b10)
	}
}
