package loop

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// everyOperand is the scalars of a loop that takes one anywhere.
const everyOperand vec.Scalars = 0b111

// Vector returns a loop that stands for those of every dtype that package vec has a kernel for.
func Vector(o vec.Op) Loop {
	return Loop{find: func(dtype dense.DType) *Loop {
		kernel := o.Kernel(dtype)
		if kernel == nil {
			return nil
		}
		l := &Loop{dtype: dtype, cost: 1, run: kernel, one: o.PlainKernel(dtype), scalars: everyOperand}
		if dtype == dense.Float32 {
			l.byRow = rowKernels[o]
		}
		return l
	}}
}

var rowKernels = map[vec.Op]func(dst, x, y []float32){vec.OpAdd: vec.AddRow, vec.OpMul: vec.MulRow}

// Partwise is Vector for complex numbers, whose real and imaginary parts each go through the op.
func Partwise(o vec.Op) Loop {
	return Loop{find: func(dtype dense.DType) *Loop {
		if !dtype.IsComplex() {
			return nil
		}
		kernel := o.Kernel(dense.Float32)
		if dtype == dense.Complex128 {
			kernel = o.Kernel(dense.Float64)
		}
		return &Loop{dtype: dtype, cost: 2, run: func(dst, x, y, z unsafe.Pointer, n int, _ vec.Scalars) {
			kernel(dst, x, y, z, 2*n, 0)
		}}
	}}
}

// rewired returns a loop whose kernels are those of l, changed by wire.
func (l Loop) rewired(wire func(k vec.Kernel, dtype dense.DType) vec.Kernel) Loop {
	return Loop{find: func(dtype dense.DType) *Loop {
		found := l.find(dtype)
		if found != nil {
			if found.run = wire(found.run, dtype); found.one != nil {
				found.one = wire(found.one, dtype)
			}
		}
		return found
	}}
}

// Mirrored returns a binary loop from Vector with its operands exchanged.
func (l Loop) Mirrored() Loop {
	return l.rewired(func(k vec.Kernel, _ dense.DType) vec.Kernel {
		return func(dst, x, y, _ unsafe.Pointer, n int, s vec.Scalars) { k(dst, y, x, nil, n, s&1<<1|s>>1&1) }
	})
}

// Given returns a ternary loop from Vector with a number for its last operand. A unary op gives its input for both the
// others.
func (l Loop) Given(number float32, inputs int) Loop {
	return l.rewired(func(k vec.Kernel, dtype dense.DType) vec.Kernel {
		z := dense.Scalar(number).As(dtype).Pointer()
		if inputs == 1 {
			return func(dst, x, _, _ unsafe.Pointer, n int, s vec.Scalars) { k(dst, x, x, z, n, s&1*0b11|0b100) }
		}
		return func(dst, x, y, _ unsafe.Pointer, n int, s vec.Scalars) { k(dst, x, y, z, n, s|0b100) }
	})
}
