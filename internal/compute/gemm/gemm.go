// Package gemm multiplies matrices. It knows slices, not tensors. One driver cuts the products of every type into
// tiles, for the kernels that docs/internals/kernels.md explains. Warm calls allocate nothing.
//
// Callers check sizes: an operand too short for its shape is a bug, and panics before any kernel runs.
package gemm

import (
	"fmt"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

//go:generate go -C ../../../tools run ./asmgen/gemm

// Product describes C = A·B, followed by an epilogue. C overlaps neither A nor B, and its ColStride is 1.
type Product[T Number] struct {
	C, A, B Matrix[T]
	Epilogue[T]

	// Subtract makes the result Residual - A·B. It needs a Residual, and allows no other part of the epilogue.
	Subtract bool

	// ConjugateA and ConjugateB take the conjugate of a complex operand.
	ConjugateA, ConjugateB bool

	// Packed, if not nil, replaces B. See [Product.Packable].
	Packed *Packed

	// Windows, if set, says where the rows of A are, in place of A.RowStride. It is for real numbers.
	Windows Windows

	// Serial keeps the work on the calling thread, for a caller that shares out many products itself.
	Serial bool

	// Stop ends the product early, and leaves C undefined.
	Stop team.Stop
}

// Packable reports whether a packed B would give the same bits as B itself. A caller that has one only at times uses
// it only then. The other products gain little from it.
func (p *Product[T]) Packable() bool { return p.B.Cols > 1 && !p.usesDots() && driverOf[T]() != nil }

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
	p.Stop.Check()
	switch q := any(p).(type) {
	case *Product[complex64]:
		multiplyComplex[float32](q)
	case *Product[complex128]:
		multiplyComplex[float64](q)
	default:
		d := driverOf[T]()
		p.check(d.kernelSet)
		d.multiply(p)
	}
}

// transpose turns a product whose result is one contiguous row or column, with no bias or scale, into its transpose.
func (p *Product[T]) transpose() {
	p.C = RowMajor(p.C.Data, p.C.Cols, p.C.Rows)
	p.A, p.B, p.ConjugateA, p.ConjugateB = p.B.Transposed(), p.A.Transposed(), p.ConjugateB, p.ConjugateA
}

// check makes sure that kernels, which do not check bounds, stay within the operands.
func (p *Product[T]) check(kernels *kernelSet) {
	m, k, n := p.C.Rows, p.A.Cols, p.C.Cols
	ok := p.A.Rows == m && (p.C.ColStride == 1 || n == 1) && p.C.extent() <= len(p.C.Data) &&
		(p.Scale == nil || len(p.Scale) >= n) && (p.Bias == nil || len(p.Bias) >= n) &&
		(p.Residual == nil || p.C.extent() <= len(p.Residual))
	if _, floats := any(T(0)).(float32); !floats {
		ok = ok && p.Scale == nil && p.Activation.Kind == vec.KindNone
	}
	if p.Subtract {
		ok = ok && p.Residual != nil && p.Scale == nil && p.Bias == nil
	}
	if p.Packed != nil {
		ok = ok && p.Packed.kernels == kernels && p.Packed.rows == k && p.Packed.cols == n
	} else {
		ok = ok && p.B.Rows == k && p.B.Cols == n && p.B.extent() <= len(p.B.Data)
	}
	if w := p.Windows; w.Rows != nil && k > 0 {
		last := (w.Rows[m-1]+w.Runs[len(w.Runs)-1])/dense.SizeOf[T]() + (k/len(w.Runs)-1)*p.A.ColStride
		ok = ok && k%len(w.Runs) == 0 && last < len(p.A.Data)
	} else {
		ok = ok && p.A.extent() <= len(p.A.Data)
	}
	if !ok {
		panic(fmt.Sprintf("gemm: the operands of a %dx%dx%d product do not fit it", m, k, n))
	}
}
