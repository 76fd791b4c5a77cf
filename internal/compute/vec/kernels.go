package vec

import "github.com/runnel-ml/runnel/internal/compute/cpu"

// maxCall is the most elements that one call of a kernel takes: some tens of microseconds of work.
const maxCall = 1 << 15

// Kernels trust their operands' lengths; their run methods check them and keep the calls short. Each run method
// recurses because a Go function's prologue is where the scheduler can stop a goroutine.
type (
	unary      func(dst, x []float32)
	withScalar func(dst, x []float32, s float32)
	strided    func(dst, x []float32, rows, cols, stride int, alpha, beta float32) // rows > 0
	withRow    func(dst, x, y []float32, rows int)                                 // rows > 0
	reduction  func(x []float32) float32
	window     func(dst, x []float32, rows, rowStride, cols, colStride int, scale float32) // rows, cols > 0
)

// kernels is one implementation of the package.
type kernels struct {
	cpu.Features // that it needs

	axpy withScalar

	sqrt, erf, softmax unary

	activations          [len(kindNames)]strided // nil for KindNone
	scaleShift           strided
	addRow, mulRow       withRow
	sum, max, min        reduction
	maxWindow, sumWindow window

	dot       func(x, y []float32) float32
	expSum    func(dst, x []float32, shift float32) float32
	layerNorm func(dst, x, gamma, beta []float32, epsilon, count float32)
	lstmCell  func(hidden, cell, input, forget, update, output []float32)
}

// runnable lists the implementations that this processor runs, best first.
func runnable() []*kernels { return cpu.Runnable(append(simdKernels, &portable)) }

// active is the best implementation that this processor runs.
var active = runnable()[0]

// head returns x[:n], and unlike that expression refuses to reach into x's spare capacity.
func head(x []float32, n int) []float32 { return x[:len(x):len(x)][:n] }

func (k unary) run(dst, x []float32) {
	for ; len(dst) > maxCall; dst, x = dst[maxCall:], x[maxCall:] {
		k.run(dst[:maxCall], x)
	}
	k(dst, head(x, len(dst)))
}

func (k withScalar) run(dst, x []float32, s float32) {
	for ; len(dst) > maxCall; dst, x = dst[maxCall:], x[maxCall:] {
		k.run(dst[:maxCall], x, s)
	}
	k(dst, head(x, len(dst)), s)
}

// run leaves a single row, which may be of any length, to long.
func (k withRow) run(long func(dst, x, y []float32), dst, x, y []float32) {
	switch n := len(y); {
	case len(dst) == 0:
	case len(dst) == n:
		long(dst, x, y)
	case len(dst)%n != 0:
		panic("vec: not a whole number of rows")
	case len(dst) > maxCall:
		half := len(dst) / n / 2 * n
		k.run(long, dst[:half], x, y)
		k.run(long, dst[half:], x[half:], y)
	default:
		k(dst, head(x, len(dst)), y, len(dst)/n)
	}
}

func (k strided) run(dst, x []float32, alpha, beta float32) {
	for ; len(dst) > maxCall; dst, x = dst[maxCall:], x[maxCall:] {
		k.run(dst[:maxCall], x, alpha, beta)
	}
	k(dst, head(x, len(dst)), 1, len(dst), 0, alpha, beta)
}

// run reduces x by halves, which also keeps the rounding error of a long sum small.
func (k reduction) run(x []float32, combine func(a, b float32) float32) float32 {
	if len(x) <= maxCall {
		return k(x)
	}
	half := split(len(x))
	return combine(k.run(x[:half], combine), k.run(x[half:], combine))
}

// split returns about half of n > maxCall, rounded to keep vectors aligned.
func split(n int) int { return n / 2 &^ 63 }

// checkGrid panics unless x holds width elements at each point of a grid with rows, cols > 0.
func checkGrid(x []float32, width, rows, rowStride, cols, colStride int) {
	if rowStride < 0 || colStride < 0 || (rows-1)*rowStride+(cols-1)*colStride+width > len(x) {
		panic("vec: strided access out of range")
	}
}
