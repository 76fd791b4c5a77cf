package elementwise

import (
	"math/bits"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

func init() {
	Define("LogicalAnd", Op{Loops: Loops{onBools(and[uint8])}, Grad: none})
	Define("LogicalOr", Op{Loops: Loops{onBools(or[uint8])}, Grad: none})
	Define("LogicalNot", Op{Loops: Loops{Map1(not)}, Grad: none})
	Define("BitwiseAnd", Op{Grad: none, Loops: Loops{
		Map2(and[int32]), Map2(and[int64]), Map2(and[uint32]), Map2(and[uint64]),
	}})
	Define("BitwiseOr", Op{Grad: none, Loops: Loops{
		Map2(or[int32]), Map2(or[int64]), Map2(or[uint32]), Map2(or[uint64]),
	}})
	Define("BitwiseXor", Op{Grad: none, Loops: Loops{
		Map2(xor[int32]), Map2(xor[int64]), Map2(xor[uint32]), Map2(xor[uint64]),
	}})
	Define("Invert", Op{Grad: none, Loops: Loops{
		Map1(invert[int32]), Map1(invert[int64]), Map1(invert[uint32]), Map1(invert[uint64]),
	}})
	Define("LeftShift", Op{Grad: none, Loops: Loops{
		Map2(leftShift[int8]), Map2(leftShift[int16]), Map2(leftShift[int32]), Map2(leftShift[int64]),
		Map2(leftShift[uint8]), Map2(leftShift[uint16]), Map2(leftShift[uint32]), Map2(leftShift[uint64]),
	}})
	Define("RightShift", Op{Grad: none, Loops: Loops{
		Map2(rightShift[int8]), Map2(rightShift[int16]), Map2(rightShift[int32]), Map2(rightShift[int64]),
		Map2(rightShift[uint8]), Map2(rightShift[uint16]), Map2(rightShift[uint32]), Map2(rightShift[uint64]),
	}})
	Define("PopulationCount", Op{Grad: none, Loops: Loops{
		Map1(countOnes[int8]), Map1(countOnes[int16]), Map1(countOnes[int32]), Map1(countOnes[int64]),
		Map1(countOnes[uint8]), Map1(countOnes[uint16]), Map1(countOnes[uint32]), Map1(countOnes[uint64]),
	}})
}

// onBools runs a loop over bytes, which needs no branches, on bools.
func onBools(f func(dst, x, y []uint8)) Loop {
	l := Map2(f)
	l.dtype = dense.Bool
	return l
}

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
