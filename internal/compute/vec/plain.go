package vec

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// This file has the loops of the Ops in plain Go.

func add[T dense.Real](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v + y[i]
	}
}

func sub[T dense.Real](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v - y[i]
	}
}

func mul[T dense.Real](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v * y[i]
	}
}

func div[T dense.Real](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v / y[i]
	}
}

func squaredDifference[T dense.Real](dst, x, y []T) {
	for i, v := range x {
		dst[i] = (v - y[i]) * (v - y[i])
	}
}

func mulNoNan[T dense.Real](dst, x, y []T) {
	for i, v := range y {
		if v == 0 {
			dst[i] = 0
		} else {
			dst[i] = x[i] * v
		}
	}
}

func equal[T dense.Real](dst []bool, x, y []T) {
	for i, v := range x {
		dst[i] = v == y[i]
	}
}

func notEqual[T dense.Real](dst []bool, x, y []T) {
	for i, v := range x {
		dst[i] = v != y[i]
	}
}

func sigmoidGrad[T dense.Real](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v * y[i] * (1 - v)
	}
}

func tanhGrad[T dense.Real](dst, x, y []T) {
	for i, v := range x {
		dst[i] = (1 - T(v*v)) * y[i] // not fused
	}
}

// bit compiles to no branch.
func bit(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

// Clamp raises x to lo and lowers it to hi. Unlike Go's max and min it keeps a zero's sign, as maximum and minimum do.
func Clamp[T dense.Real](x, lo, hi T) T {
	if x < lo {
		x = lo
	}
	if x > hi {
		x = hi
	}
	return x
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
		dst[i] = T(v*y[i]) + z[i] // not fused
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
