package elementwise

import (
	"math/bits"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
)

func init() {
	defineStepwise("LogicalAnd", onBools(and[uint8]))
	defineStepwise("LogicalOr", onBools(or[uint8]))
	defineStepwise("LogicalNot", loop.Map1(not))
	defineStepwise("BitwiseAnd",
		loop.Map2(and[int32]), loop.Map2(and[int64]), loop.Map2(and[uint32]), loop.Map2(and[uint64]))
	defineStepwise("BitwiseOr",
		loop.Map2(or[int32]), loop.Map2(or[int64]), loop.Map2(or[uint32]), loop.Map2(or[uint64]))
	defineStepwise("BitwiseXor",
		loop.Map2(xor[int32]), loop.Map2(xor[int64]), loop.Map2(xor[uint32]), loop.Map2(xor[uint64]))
	defineStepwise("Invert",
		loop.Map1(invert[int32]), loop.Map1(invert[int64]), loop.Map1(invert[uint32]), loop.Map1(invert[uint64]))
	defineStepwise("LeftShift",
		loop.Map2(leftShift[int8]), loop.Map2(leftShift[int16]), loop.Map2(leftShift[int32]), loop.Map2(leftShift[int64]),
		loop.Map2(leftShift[uint8]), loop.Map2(leftShift[uint16]), loop.Map2(leftShift[uint32]), loop.Map2(leftShift[uint64]))
	defineStepwise("RightShift",
		loop.Map2(rightShift[int8]), loop.Map2(rightShift[int16]), loop.Map2(rightShift[int32]), loop.Map2(rightShift[int64]),
		loop.Map2(rightShift[uint8]), loop.Map2(rightShift[uint16]), loop.Map2(rightShift[uint32]),
		loop.Map2(rightShift[uint64]))
	defineStepwise("PopulationCount",
		loop.Map1(countOnes[int8]), loop.Map1(countOnes[int16]), loop.Map1(countOnes[int32]), loop.Map1(countOnes[int64]),
		loop.Map1(countOnes[uint8]), loop.Map1(countOnes[uint16]), loop.Map1(countOnes[uint32]), loop.Map1(countOnes[uint64]))
}

// onBools runs a loop over bytes, which needs no branches, on bools.
func onBools(f func(dst, x, y []uint8)) loop.Loop { return loop.Map2(f).For(dense.Bool) }

func not(dst, x []bool) {
	for i, v := range x {
		dst[i] = !v
	}
}

func width[T dense.Integer](v T) T { return T(8 * unsafe.Sizeof(v)) }

// distance clamps a shift to the width of its type, as TensorFlow does.
func distance[T dense.Integer](v T) T { return min(max(v, 0), width(v)-1) }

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

func invert[T dense.Integer](dst, x []T) {
	for i, v := range x {
		dst[i] = ^v
	}
}

func leftShift[T dense.Integer](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v << distance(y[i])
	}
}

func rightShift[T dense.Integer](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v >> distance(y[i])
	}
}

func countOnes[T dense.Integer](dst []uint8, x []T) {
	for i, v := range x {
		dst[i] = uint8(bits.OnesCount64(uint64(v) << (64 - width(v))))
	}
}
