package vec

import (
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/cpu"
)

// An Op is a function of one to three operands x, y and z, for many dtypes. Integers wrap around. Floats round after
// each step, except that a half is rounded only from the result in float32.
type Op uint8

// The ops. A comparison gives bools.
const (
	OpAdd Op = iota + 1
	OpSub
	OpMul
	OpDiv // of floats
	OpSquaredDifference
	OpMulNoNan // 0 where y is
	OpAddThree // x+y+z
	OpMulAdd   // x*y+z
	OpAbs
	OpNeg
	OpSquare
	OpSign    // of signed integers
	OpMaximum // NaN if either is
	OpMinimum
	OpClip // x, but at most z and then at least y; it ignores a bound that is NaN

	OpEqual
	OpNotEqual
	OpLess
	OpLessEqual
	OpNear   // |x-y| <= z
	OpSelect // y where the bool x holds, and z elsewhere

	OpAnd // of integers or bools
	OpOr
	OpXor
	OpNot
	OpShiftLeft // by y, clamped to less than the width
	OpShiftRight
	OpCountOnes // as a uint8

	OpRelu
	OpRelu6
	OpSoftsign

	// These are TensorFlow's ops of the same names.
	OpReluGrad
	OpRelu6Grad
	OpLeakyReluGrad // z is the slope
	OpEluGrad
	OpSeluGrad
	OpSigmoidGrad
	OpTanhGrad
	OpSoftsignGrad

	ops
)

// A Kernel sets n elements at dst from those at x, y and z. dst may be an operand of its own width that is no scalar. A
// kernel checks nothing and cannot be interrupted, so n should be some tens of thousands at most.
type Kernel = func(dst, x, y, z unsafe.Pointer, n int, scalars Scalars)

// opKernels is one instruction set's kernels for the ops that are not derived from others.
type opKernels struct {
	cpu.Features
	table  opTable
	totals totalTable
	spread [9]func(dst, x unsafe.Pointer, count, rowBytes int) // by size; both numbers are positive
}

type (
	opTable    [ops][dense.Uint64 + 1]Kernel
	totalTable [dense.Uint64 + 1]totalKernel
)

// The dtypes, as generated tables name them.
const (
	ofFloat32, ofFloat64, ofFloat16, ofBFloat16 = dense.Float32, dense.Float64, dense.Float16, dense.BFloat16
	ofInt8, ofInt16, ofInt32, ofInt64           = dense.Int8, dense.Int16, dense.Int32, dense.Int64
	ofUint8, ofUint16, ofUint32, ofUint64       = dense.Uint8, dense.Uint16, dense.Uint32, dense.Uint64
	ofBool                                      = dense.Bool
)

var activeOps = append(cpu.Runnable(opSets), new(opKernels))[0]

// Kernel returns the best kernel of o for operands of a dtype, or nil. Only some ops have one for halves.
func (o Op) Kernel(dtype dense.DType) Kernel {
	return o.kernel(dtype, func(o Op, dtype dense.DType) Kernel {
		if k := activeOps.table[o][dtype]; k != nil {
			return k
		}
		return o.twin(dtype)
	})
}

// PlainKernel is Kernel in plain Go, which is quicker on a few elements. Halves have no arithmetic in it.
func (o Op) PlainKernel(dtype dense.DType) Kernel { return o.kernel(dtype, Op.twin) }

// kernel derives o from the ops that find knows.
func (o Op) kernel(dtype dense.DType, find func(Op, dense.DType) Kernel) Kernel {
	size := dtype.Size()
	if size == 0 || size > 8 || dtype.IsComplex() && o != OpSelect {
		return nil
	}
	bits := [...]dense.DType{1: ofUint8, 2: ofUint16, 4: ofUint32, 8: ofUint64}[size]
	sign := uint64(1) << (8*size - 1)
	constant := func(bits dense.DType, v uint64) unsafe.Pointer { return dense.Scalar(v).As(bits).Pointer() }
	switch float := dtype.IsFloat(); {
	case o == OpSelect, dtype == ofBool && o != OpNot:
		return find(o, bits)
	case o == OpNot && dtype == ofBool:
		return withConstants(find(OpXor, bits), constant(bits, 1), nil)
	case o == OpNot:
		return withConstants(find(OpXor, dtype), constant(bits, math.MaxUint64), nil)
	case o == OpNeg && float:
		return withConstants(find(OpXor, bits), constant(bits, sign), nil)
	case o == OpAbs && float:
		return withConstants(find(OpAnd, bits), constant(bits, sign-1), nil)
	case o == OpRelu && float: // unlike a maximum, this leaves a NaN as it is
		return withConstants(find(OpClip, dtype), constant(dtype, 0), dense.Scalar(math.Inf(1)).As(dtype).Pointer())
	case o == OpRelu:
		return withConstants(find(OpMaximum, dtype.Storage()), constant(dtype, 0), nil)
	case o == OpRelu6:
		return withConstants(find(OpClip, dtype), constant(dtype, 0), constant(dtype, 6))
	case o == OpSign && dtype.IsInteger() && !dtype.IsUnsigned():
		return withConstants(find(OpClip, dtype), constant(bits, math.MaxUint64), constant(bits, 1))
	case o == OpNeg:
		if sub, zero := find(OpSub, dtype), constant(bits, 0); sub != nil {
			return func(dst, x, _, _ unsafe.Pointer, n int, s Scalars) { sub(dst, zero, x, nil, n, s&1<<1|1) }
		}
	case o == OpSquare:
		if mul := find(OpMul, dtype); mul != nil {
			return func(dst, x, _, _ unsafe.Pointer, n int, s Scalars) { mul(dst, x, x, nil, n, s&1*0b11) }
		}
	}
	return find(o, dtype)
}

// withConstants returns k with scalars for the operands after the first.
func withConstants(k Kernel, y, z unsafe.Pointer) Kernel {
	if k == nil {
		return nil
	}
	return func(dst, x, _, _ unsafe.Pointer, n int, s Scalars) { k(dst, x, y, z, n, s|0b110) }
}
