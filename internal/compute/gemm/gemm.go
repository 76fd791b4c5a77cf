// Package gemm multiplies matrices. It knows slices, not tensors. float32 runs on tuned kernels, which
// docs/internals/kernels.md explains; other types run on plain loops. Warm calls allocate nothing.
//
// Callers check sizes: an operand too short for its shape is a bug, and panics before any kernel runs.
package gemm

import (
	"fmt"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

//go:generate go -C ../../../tools run ./asmgen/gemm

// Number is an element type. Callers widen the others to one of these.
type Number interface {
	float32 | float64 | int64 | complex128
}

// SizeOf returns the size of a T in bytes.
func SizeOf[T Number]() int { return int(unsafe.Sizeof(T(0))) }

// Matrix is a view whose element (i, j) is Data[i*RowStride+j*ColStride]. Strides are not negative.
type Matrix[T Number] struct {
	Data                 []T
	Rows, Cols           int
	RowStride, ColStride int
}

// RowMajor views data as a dense matrix.
func RowMajor[T Number](data []T, rows, cols int) Matrix[T] {
	return Matrix[T]{data, rows, cols, cols, 1}
}

// Transposed returns the transposed view.
func (m Matrix[T]) Transposed() Matrix[T] {
	return Matrix[T]{m.Data, m.Cols, m.Rows, m.ColStride, m.RowStride}
}

// extent returns the number of elements from the first to the last.
func (m *Matrix[T]) extent() int {
	if m.Rows == 0 || m.Cols == 0 {
		return 0
	}
	return (m.Rows-1)*m.RowStride + (m.Cols-1)*m.ColStride + 1
}

// Epilogue is what follows a product: y = Activation(product * Scale + Bias + Residual). Each part is optional.
type Epilogue[T Number] struct {
	Scale      []float32      // one finite number per column; float32 only
	Bias       []T            // one number per column
	Residual   []T            // laid out as the result is; pass the result itself to accumulate into it
	Activation vec.Activation // float32 only
}

// Product describes C = A·B, followed by an epilogue. C overlaps neither A nor B, and its ColStride is 1.
type Product[T Number] struct {
	C, A, B Matrix[T]
	Epilogue[T]

	// Packed, if not nil, replaces B. It serves float32 only. See [Product.Packable].
	Packed *Packed

	// Windows, if set, says where the rows of A are, in place of A.RowStride.
	Windows Windows

	// Serial keeps the work on the calling thread, for a caller that shares out many products itself.
	Serial bool

	// Stop ends the product early, and leaves C undefined.
	Stop team.Stop
}

// Packable reports whether a packed B would give the same bits as B itself. A caller that has one only at times uses
// it only then. The other products gain little from it.
func (p *Product[T]) Packable() bool { return p.B.Cols > 1 && !p.usesDots() }

// Windows describes a matrix whose rows are gathered from an image. Row i is the concatenation of equally long runs,
// of which run r begins Rows[i]+Runs[r] bytes into the data. Each list ends with its largest offset.
type Windows struct{ Rows, Runs []int }

// Mul sets c to a·b.
func Mul[T Number](stop team.Stop, c, a, b Matrix[T]) {
	p := Product[T]{C: c, A: a, B: b, Stop: stop}
	p.Run()
}

// Run computes the product.
func (p *Product[T]) Run() {
	if p.C.Rows == 0 || p.C.Cols == 0 {
		return
	}
	p.check()
	p.Stop.Check()
	if fast, ok := any(p).(*Product[float32]); ok {
		run32(fast)
	} else {
		runGeneric(p)
	}
}

// check makes sure that kernels, which do not check bounds, stay within the operands.
func (p *Product[T]) check() {
	m, k, n := p.C.Rows, p.A.Cols, p.C.Cols
	ok := p.A.Rows == m && (p.C.ColStride == 1 || n == 1) && p.C.extent() <= len(p.C.Data) &&
		(p.Scale == nil || len(p.Scale) >= n) && (p.Bias == nil || len(p.Bias) >= n) &&
		(p.Residual == nil || p.C.extent() <= len(p.Residual))
	if p.Packed != nil {
		ok = ok && p.Packed.rows == k && p.Packed.cols == n
	} else {
		ok = ok && p.B.Rows == k && p.B.Cols == n && p.B.extent() <= len(p.B.Data)
	}
	if w := p.Windows; w.Rows != nil && k > 0 {
		last := (w.Rows[m-1]+w.Runs[len(w.Runs)-1])/SizeOf[T]() + (k/len(w.Runs)-1)*p.A.ColStride
		ok = ok && k%len(w.Runs) == 0 && last < len(p.A.Data)
	} else {
		ok = ok && p.A.extent() <= len(p.A.Data)
	}
	if !ok {
		panic(fmt.Sprintf("gemm: the operands of a %dx%dx%d product do not fit it", m, k, n))
	}
}
