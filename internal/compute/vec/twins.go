package vec

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// twin returns the kernel in Go of an op that is not derived from others, or nil.
func (o Op) twin(dtype dense.DType) Kernel {
	switch dtype {
	case ofFloat32:
		return floatTwin[float32](o)
	case ofFloat64:
		return floatTwin[float64](o)
	case ofInt8:
		return integerTwin[int8](o)
	case ofInt16:
		return integerTwin[int16](o)
	case ofInt32:
		return integerTwin[int32](o)
	case ofInt64:
		return integerTwin[int64](o)
	case ofUint8:
		return integerTwin[uint8](o)
	case ofUint16:
		return integerTwin[uint16](o)
	case ofUint32:
		return integerTwin[uint32](o)
	case ofUint64:
		return integerTwin[uint64](o)
	}
	return nil
}

func realTwin[T dense.Real](o Op) Kernel {
	switch o {
	case OpAdd:
		return twinOf2(add[T])
	case OpSub:
		return twinOf2(sub[T])
	case OpMul:
		return twinOf2(mul[T])
	case OpSquaredDifference:
		return twinOf2(squaredDifference[T])
	case OpMaximum:
		return twinOf2(maximum[T])
	case OpMinimum:
		return twinOf2(minimum[T])
	case OpClip:
		return twinOf3(clip[T])
	case OpEqual:
		return twinOf2(equal[T])
	case OpNotEqual:
		return twinOf2(notEqual[T])
	case OpLess:
		return twinOf2(less[T])
	case OpLessEqual:
		return twinOf2(lessEqual[T])
	case OpReluGrad:
		return twinOf2(reluGrad[T])
	case OpRelu6Grad:
		return twinOf2(relu6Grad[T])
	}
	return nil
}

func floatTwin[T dense.Float](o Op) Kernel {
	switch o {
	case OpDiv:
		return twinOf2(div[T])
	case OpMulNoNan:
		return twinOf2(mulNoNan[T])
	case OpAddThree:
		return twinOf3(addThree[T])
	case OpMulAdd:
		return twinOf3(mulAdd[T])
	case OpNear:
		return twinOf3(near[T])
	case OpLeakyReluGrad:
		return twinOf3(leakyReluGrad[T])
	case OpEluGrad:
		return twinOf2(func(dst, dy, y []T) { exponentialUnitGrad(dst, dy, y, 1, 1) })
	case OpSeluGrad:
		return twinOf2(func(dst, dy, y []T) { exponentialUnitGrad(dst, dy, y, SeluSlope, SeluDepth) })
	case OpSigmoidGrad:
		return twinOf2(sigmoidGrad[T])
	case OpTanhGrad:
		return twinOf2(tanhGrad[T])
	case OpSoftsign:
		return twinOf1(softsign[T])
	case OpSoftsignGrad:
		return twinOf2(softsignGrad[T])
	}
	return realTwin[T](o)
}

func integerTwin[T dense.Integer](o Op) Kernel {
	switch o {
	case OpAbs:
		return twinOf1(absInteger[T])
	case OpSelect:
		return twinOf3(blend[T])
	case OpAnd:
		return twinOf2(and[T])
	case OpOr:
		return twinOf2(or[T])
	case OpXor:
		return twinOf2(xor[T])
	case OpShiftLeft:
		return twinOf2(shiftLeft[T])
	case OpShiftRight:
		return twinOf2(shiftRight[T])
	case OpCountOnes:
		return twinOf1(countOnes[T])
	}
	return realTwin[T](o)
}

func elements[T any](p unsafe.Pointer, n int) []T { return unsafe.Slice((*T)(p), n) }

// These are not inlined, so that all their callers share one closure.

//go:noinline
func twinOf1[D, T any](f func(dst []D, x []T)) (k Kernel) {
	return func(dst, x, _, _ unsafe.Pointer, n int, scalars Scalars) {
		if scalars == 0 || n == 1 {
			f(elements[D](dst, n), elements[T](x, n))
		} else {
			spreading(k, dst, [3]unsafe.Pointer{x}, n, scalars, dense.SizeOf[D](), dense.SizeOf[T]())
		}
	}
}

//go:noinline
func twinOf2[D, T any](f func(dst []D, x, y []T)) (k Kernel) {
	return func(dst, x, y, _ unsafe.Pointer, n int, scalars Scalars) {
		if scalars == 0 || n == 1 {
			f(elements[D](dst, n), elements[T](x, n), elements[T](y, n))
		} else {
			spreading(k, dst, [3]unsafe.Pointer{x, y}, n, scalars, dense.SizeOf[D](), dense.SizeOf[T](), dense.SizeOf[T]())
		}
	}
}

//go:noinline
func twinOf3[D, X, T any](f func(dst []D, x []X, y, z []T)) (k Kernel) {
	return func(dst, x, y, z unsafe.Pointer, n int, scalars Scalars) {
		if scalars == 0 || n == 1 {
			f(elements[D](dst, n), elements[X](x, n), elements[T](y, n), elements[T](z, n))
		} else {
			spreading(k, dst, [3]unsafe.Pointer{x, y, z}, n, scalars, dense.SizeOf[D](), dense.SizeOf[X](), dense.SizeOf[T](), dense.SizeOf[T]())
		}
	}
}

// spreading calls k with copies in place of the scalars, given the sizes of the elements of the result and the
// operands.
func spreading(k Kernel, dst unsafe.Pointer, starts [3]unsafe.Pointer, n int, scalars Scalars,
	result int, sizes ...int) {
	const block = 64
	var room [3][block]uint64
	copies, steps := scratch.OnStack(&room), [3]int{}
	for i, size := range sizes {
		if steps[i] = size; scalars>>i&1 != 0 {
			spreadPlainly(unsafe.Pointer(&copies[i]), starts[i], size, 1, min(n, block))
			starts[i], steps[i] = unsafe.Pointer(&copies[i]), 0
		}
	}
	for done := 0; done < n; done += block {
		at := func(i int) unsafe.Pointer { return unsafe.Add(starts[i], done*steps[i]) }
		k(unsafe.Add(dst, done*result), at(0), at(1), at(2), min(block, n-done), 0)
	}
}
