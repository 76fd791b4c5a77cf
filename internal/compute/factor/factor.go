// Package factor has the steps of matrix factorizations that are not products. It knows slices, not tensors.
//
// Callers check sizes: an operand too short for its shape is a bug, and panics before any kernel runs.
package factor

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
)

//go:generate go -C ../../../tools run ./asmgen/factor

// Number is an element type.
type Number interface{ float32 | float64 | complex128 }

// A kernelSet holds the kernels of one instruction set.
type kernelSet struct {
	cpu.Features                         // that it needs
	substituteFloat32, substituteFloat64 func(*substituteArgs)
	substituteComplex                    func(*substituteArgs) // may be nil
	rotate                               func(*rotateArgs)
	turn                                 func(*turnArgs)
	sweep                                func(*sweepArgs)
	pivot                                func(*pivotArgs)
	deduct, divide, dot, mix, jacobi     func(*cellArgs)
}

var (
	runnable = cpu.Runnable(append(simdKernels, &kernelSet{
		substituteFloat32: substitutePortable[float32], substituteFloat64: substitutePortable[float64],
		rotate: rotatePortable, turn: turnPortable, sweep: sweepPortable, pivot: pivotPortable,
		deduct: deductPortable, divide: dividePortable, dot: dotPortable, mix: mixPortable, jacobi: jacobiPortable,
	}))
	active = runnable[0]
)

// Triangle says which part of a square matrix is read.
type Triangle struct {
	Lower bool
	Unit  bool // the diagonal is taken for ones
}

// Substitute overwrites x, which has contiguous rows and at most [MaxOrder] of them, with the solution y of t·y = x.
func Substitute[T Number](x, t gemm.Matrix[T], part Triangle) {
	if x.Rows == 0 || x.Cols == 0 {
		return
	}
	if x.Rows > MaxOrder {
		panic("factor: too many rows to substitute in")
	}
	last, size := x.Rows-1, dense.SizeOf[T]()
	lastRow, corner := x.Data[last*x.RowStride : len(x.Data) : len(x.Data)][:x.Cols], &t.Data[last*(t.RowStride+t.ColStride)]
	a := substituteArgs{
		x: unsafe.Pointer(&x.Data[0]), triangle: unsafe.Pointer(&t.Data[0]), rows: x.Rows, cols: x.Cols,
		xStep: size * x.RowStride, rowStep: size * t.RowStride, colStep: size * t.ColStride, divide: 1,
	}
	if !part.Lower {
		a.x, a.triangle = unsafe.Pointer(&lastRow[0]), unsafe.Pointer(corner)
		a.xStep, a.rowStep, a.colStep = -a.xStep, -a.rowStep, -a.colStep
	}
	if part.Unit {
		a.divide = 0
	}
	switch {
	case size == 16 && substituteComplex(&a):
	case size == 16 || x.Cols == 1:
		substitutePortable[T](&a)
	case size == 8:
		active.substituteFloat64(scratch.OnStack(&a))
	default:
		active.substituteFloat32(scratch.OnStack(&a))
	}
}

// substituteComplex reports false where dividing is quicker than finding reciprocals, or they are not safe.
func substituteComplex(a *substituteArgs) bool {
	if active.substituteComplex == nil || a.cols == 1 || a.rows*a.cols <= 16 {
		return false
	}
	var reciprocals [MaxOrder]complex128
	for i := range a.rows * a.divide {
		z := *(*complex128)(unsafe.Add(a.triangle, i*(a.rowStep+a.colStep)))
		square := real(z)*real(z) + imag(z)*imag(z)
		if safe := square > 0x1p-900 && square < 0x1p900; !safe {
			return false
		}
		reciprocals[i] = complex(real(z)/square, -imag(z)/square)
	}
	a.cols, a.reciprocals = 2*a.cols, unsafe.Pointer(scratch.OnStack(&reciprocals))
	active.substituteComplex(scratch.OnStack(a))
	return true
}

// Rotate turns each pair of neighbouring rows (x, y), from the first on, into (c·x + s·y, c·y - s·x). turns holds c and
// s for each pair. Rows have [Strip] numbers.
func Rotate(rows, turns []float64) {
	if count := len(turns) / 2; count > 0 {
		_ = rows[(count+1)*Strip-1]
		active.rotate(scratch.OnStack(&rotateArgs{unsafe.Pointer(&rows[0]), unsafe.Pointer(&turns[0]), count}))
	}
}

// Conjugate returns the rotation whose matrix is the conjugate.
func (t Turn) Conjugate() Turn { return Turn{t.C, complex(real(t.S), -imag(t.S))} }

// Of returns C·x + S·y and C·y - conj(S)·x.
func (t Turn) Of(x, y complex128) (complex128, complex128) {
	return complex(t.C*real(x), t.C*imag(x)) + t.S*y, complex(t.C*real(y), t.C*imag(y)) - complex(real(t.S), -imag(t.S))*x
}

// Apply rotates each number of x with that of y.
func (t Turn) Apply(x, y []complex128) {
	y, whole := y[:len(x)], len(x)&^(turnUnit-1)
	if whole > 0 {
		active.turn(scratch.OnStack(&turnArgs{unsafe.Pointer(&x[0]), unsafe.Pointer(&y[0]), whole, t}))
	}
	for i := whole; i < len(x); i++ {
		x[i], y[i] = t.Of(x[i], y[i])
	}
}

// Sweep applies turn k to numbers k and k+1 of each row, for one k after the other. A row may be there twice.
func Sweep(rows *[SweepRows][]complex128, turns []Turn) {
	a := sweepArgs{turns: unsafe.Pointer(&turns[0]), count: len(turns)}
	for i, row := range rows {
		a.rows[i] = unsafe.Pointer(&row[: len(turns)+1 : len(row)][0])
	}
	active.sweep(scratch.OnStack(&a))
}
