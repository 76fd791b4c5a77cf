package vec

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// This file has the Ops that other kernels are made of, on slices of float32.

// A floatKernel is a Kernel with methods that keep its calls short.
type floatKernel Kernel

func forFloats(o Op) floatKernel { return o.Kernel(ofFloat32) }

var (
	addFloats, subFloats, mulFloats, divFloats = forFloats(OpAdd), forFloats(OpSub), forFloats(OpMul), forFloats(OpDiv)

	maximumFloats, minimumFloats, absFloats = forFloats(OpMaximum), forFloats(OpMinimum), forFloats(OpAbs)
	lessEqualFloats, selectFloats           = forFloats(OpLessEqual), forFloats(OpSelect)
	reluGradFloats, mulAddFloats            = forFloats(OpReluGrad), forFloats(OpMulAdd)
)

// first returns the address of x, which must have n elements.
func first[T any](x []T, n int) unsafe.Pointer {
	return unsafe.Pointer(unsafe.SliceData(x[:len(x):len(x)][:n]))
}

func runFloats[D, X any](k floatKernel, dst []D, x []X, y, z []float32) {
	for ; len(dst) > maxCall; dst, x, y, z = dst[maxCall:], x[maxCall:], y[maxCall:], z[maxCall:] {
		runFloats(k, dst[:maxCall], x, y, z)
	}
	n := len(dst)
	k(first(dst, n), first(x, n), first(y, n), first(z, n), n, 0)
}

func (k floatKernel) run(dst, x, y []float32) {
	for ; len(dst) > maxCall; dst, x, y = dst[maxCall:], x[maxCall:], y[maxCall:] {
		k.run(dst[:maxCall], x, y)
	}
	n := len(dst)
	k(first(dst, n), first(x, n), first(y, n), nil, n, 0)
}

func (k floatKernel) runWith(dst, x []float32, s float32) {
	for ; len(dst) > maxCall; dst, x = dst[maxCall:], x[maxCall:] {
		k.runWith(dst[:maxCall], x, s)
	}
	n := len(dst)
	k(first(dst, n), first(x, n), unsafe.Pointer(scratch.OnStack(&s)), nil, n, 0b10)
}

// Add sets dst[i] to x[i]+y[i].
func Add(dst, x, y []float32) { addFloats.run(dst, x, y) }

// AddScalar sets dst[i] to x[i]+s.
func AddScalar(dst, x []float32, s float32) { addFloats.runWith(dst, x, s) }

// Sub sets dst[i] to x[i]-y[i].
func Sub(dst, x, y []float32) { subFloats.run(dst, x, y) }

// SubScalar sets dst[i] to x[i]-s.
func SubScalar(dst, x []float32, s float32) { subFloats.runWith(dst, x, s) }

// Mul sets dst[i] to x[i]*y[i].
func Mul(dst, x, y []float32) { mulFloats.run(dst, x, y) }

// MulScalar sets dst[i] to x[i]*s.
func MulScalar(dst, x []float32, s float32) { mulFloats.runWith(dst, x, s) }

// Div sets dst[i] to x[i]/y[i].
func Div(dst, x, y []float32) { divFloats.run(dst, x, y) }

// DivScalar sets dst[i] to x[i]/s.
func DivScalar(dst, x []float32, s float32) { divFloats.runWith(dst, x, s) }

// Maximum sets dst[i] to the greater of x[i] and y[i], or NaN if either is.
func Maximum(dst, x, y []float32) { maximumFloats.run(dst, x, y) }

// MaximumScalar sets dst[i] to the greater of x[i] and s, or NaN if either is.
func MaximumScalar(dst, x []float32, s float32) { maximumFloats.runWith(dst, x, s) }

// Minimum sets dst[i] to the lesser of x[i] and y[i], or NaN if either is.
func Minimum(dst, x, y []float32) { minimumFloats.run(dst, x, y) }

// MinimumScalar sets dst[i] to the lesser of x[i] and s, or NaN if either is.
func MinimumScalar(dst, x []float32, s float32) { minimumFloats.runWith(dst, x, s) }

// Abs sets dst[i] to |x[i]|.
func Abs(dst, x []float32) { absFloats.run(dst, x, x) }

// Square sets dst[i] to x[i]*x[i].
func Square(dst, x []float32) { Mul(dst, x, x) }

// MulAdd sets dst[i] to x[i]*scale[i]+shift[i], exactly as Mul and then Add do.
func MulAdd(dst, x, scale, shift []float32) { runFloats(mulAddFloats, dst, x, scale, shift) }

// ReluGrad sets dst[i] to dy[i] times 1 where x[i] > 0, and times 0 elsewhere.
func ReluGrad(dst, dy, x []float32) { reluGradFloats.run(dst, dy, x) }

// LessEqual sets dst[i] to x[i] <= y[i].
func LessEqual(dst []bool, x, y []float32) { runFloats(lessEqualFloats, dst, x, y, y) }

// Choose sets dst[i] to x[i] where mask[i] holds, and to y[i] elsewhere.
func Choose(dst []float32, mask []bool, x, y []float32) { runFloats(selectFloats, dst, mask, x, y) }
