package vec

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/plain"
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
		return twinOf2(plain.Add[T])
	case OpSub:
		return twinOf2(plain.Sub[T])
	case OpMul:
		return twinOf2(plain.Mul[T])
	case OpSquaredDifference:
		return twinOf2(plain.SquaredDifference[T])
	case OpMaximum:
		return twinOf2(maximum[T])
	case OpMinimum:
		return twinOf2(minimum[T])
	case OpClip:
		return twinOf3(clip[T])
	case OpEqual:
		return twinOf2(plain.Equal[T])
	case OpNotEqual:
		return twinOf2(plain.NotEqual[T])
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
		return twinOf2(plain.Div[T])
	case OpMulNoNan:
		return twinOf2(plain.MulNoNan[T])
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
		return twinOf2(plain.SigmoidGrad[T])
	case OpTanhGrad:
		return twinOf2(plain.TanhGrad[T])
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

func sizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// These are not inlined, so that all their callers share one closure.

//go:noinline
func twinOf1[D, T any](f func(dst []D, x []T)) (k Kernel) {
	return func(dst, x, _, _ unsafe.Pointer, n int, scalars Scalars) {
		if scalars == 0 || n == 1 {
			f(elements[D](dst, n), elements[T](x, n))
		} else {
			spreading(k, dst, [3]unsafe.Pointer{x}, n, scalars, sizeOf[D](), sizeOf[T]())
		}
	}
}

//go:noinline
func twinOf2[D, T any](f func(dst []D, x, y []T)) (k Kernel) {
	return func(dst, x, y, _ unsafe.Pointer, n int, scalars Scalars) {
		if scalars == 0 || n == 1 {
			f(elements[D](dst, n), elements[T](x, n), elements[T](y, n))
		} else {
			spreading(k, dst, [3]unsafe.Pointer{x, y}, n, scalars, sizeOf[D](), sizeOf[T](), sizeOf[T]())
		}
	}
}

//go:noinline
func twinOf3[D, X, T any](f func(dst []D, x []X, y, z []T)) (k Kernel) {
	return func(dst, x, y, z unsafe.Pointer, n int, scalars Scalars) {
		if scalars == 0 || n == 1 {
			f(elements[D](dst, n), elements[X](x, n), elements[T](y, n), elements[T](z, n))
		} else {
			spreading(k, dst, [3]unsafe.Pointer{x, y, z}, n, scalars, sizeOf[D](), sizeOf[X](), sizeOf[T](), sizeOf[T]())
		}
	}
}

// spreading calls k with copies in place of the scalars, given the sizes of the elements of the result and the operands.
func spreading(k Kernel, dst unsafe.Pointer, starts [3]unsafe.Pointer, n int, scalars Scalars, result int, sizes ...int) {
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

// bit compiles to no branch.
func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

// maximum and minimum give x where both are zeros, as x86's kernels and TensorFlow do.
func maximum[T dense.Real](dst, x, y []T) {
	for i, v := range x {
		if v != y[i] {
			v = max(v, y[i])
		}
		dst[i] = v
	}
}

func minimum[T dense.Real](dst, x, y []T) {
	for i, v := range x {
		if v != y[i] {
			v = min(v, y[i])
		}
		dst[i] = v
	}
}

func clip[T dense.Real](dst, x, lo, hi []T) {
	for i, v := range x {
		if v > hi[i] {
			v = hi[i]
		}
		if v < lo[i] {
			v = lo[i]
		}
		dst[i] = v
	}
}

func less[T dense.Real](dst []bool, x, y []T) {
	for i, v := range x {
		dst[i] = v < y[i]
	}
}

func lessEqual[T dense.Real](dst []bool, x, y []T) {
	for i, v := range x {
		dst[i] = v <= y[i]
	}
}

func near[T dense.Float](dst []bool, x, y, tolerance []T) {
	for i, v := range x {
		dst[i] = magnitude(v-y[i]) <= tolerance[i]
	}
}

func magnitude[T dense.Float](x T) T { return T(math.Abs(float64(x))) }

func addThree[T dense.Float](dst, x, y, z []T) {
	for i, v := range x {
		dst[i] = v + y[i] + z[i]
	}
}

func mulAdd[T dense.Float](dst, x, y, z []T) {
	for i, v := range x {
		dst[i] = T(v*y[i]) + z[i]
	}
}

func reluGrad[T dense.Real](dst, dy, x []T) {
	for i, v := range x {
		dst[i] = dy[i] * T(bit(v > 0))
	}
}

func relu6Grad[T dense.Real](dst, dy, x []T) {
	for i, v := range x {
		dst[i] = dy[i] * T(bit(v > 0)&bit(v < 6))
	}
}

func leakyReluGrad[T dense.Float](dst, dy, x, slope []T) {
	for i, v := range x {
		dst[i] = dy[i] * [2]T{slope[i], 1}[bit(v > 0)&1]
	}
}

func exponentialUnitGrad[T dense.Float](dst, dy, y []T, slope, depth T) {
	for i, v := range y {
		dst[i] = dy[i] * [2]T{slope, v + depth}[bit(v < 0)&1]
	}
}

func softsign[T dense.Float](dst, x []T) {
	for i, v := range x {
		dst[i] = v / (1 + magnitude(v))
	}
}

func softsignGrad[T dense.Float](dst, dy, x []T) {
	for i, v := range x {
		d := 1 + magnitude(v)
		dst[i] = dy[i] / (d * d)
	}
}

func absInteger[T dense.Integer](dst, x []T) {
	for i, v := range x {
		if v < 0 {
			v = -v
		}
		dst[i] = v
	}
}

// blend has no branch, which a random mask would mispredict.
func blend[T dense.Integer](dst []T, mask []bool, yes, no []T) {
	for i, holds := range mask {
		dst[i] = no[i] ^ (no[i]^yes[i])&-T(bit(holds))
	}
}

func and[T dense.Integer](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v & y[i]
	}
}

func or[T dense.Integer](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v | y[i]
	}
}

func xor[T dense.Integer](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v ^ y[i]
	}
}

func shiftLeft[T dense.Integer](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v << min(max(y[i], 0), T(8*unsafe.Sizeof(v)-1))
	}
}

func shiftRight[T dense.Integer](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v >> min(max(y[i], 0), T(8*unsafe.Sizeof(v)-1))
	}
}

func countOnes[T dense.Integer](dst []uint8, x []T) {
	for i, v := range x {
		dst[i] = uint8(bits.OnesCount64(uint64(v) << (64 - 8*unsafe.Sizeof(v))))
	}
}
