package dense

import (
	"math"
	"math/bits"
	"strconv"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// MaxRank is the highest rank that any tensor can have, as in TensorFlow. The limit may be lower.
const MaxRank = 254

// CheckShape returns the number of elements in a shape, or why no tensor of that dtype and shape can be made.
func CheckShape(dtype DType, shape []int) (int, error) {
	if !limit.Rank.Allows(len(shape)) {
		return 0, limit.Rank.Exceeded("rank %d", len(shape))
	}
	n := uint64(1)
	for _, d := range shape {
		if d < 0 {
			return 0, status.Invalidf("shape %s has a negative dimension", formatDims(shape, ""))
		}
		var high uint64
		if high, n = bits.Mul64(n, uint64(d)); high != 0 || n > math.MaxInt64 {
			return 0, status.Invalidf("shape %s has too many elements to count", FormatShape(shape))
		}
	}
	if high, size := bits.Mul64(n, uint64(dtype.Size())); high != 0 || !limit.TensorBytes.Allows(int(size)) {
		return 0, limit.TensorBytes.Exceeded("a tensor %s%s", dtype, FormatShape(shape))
	}
	return int(n), nil
}

// Admit is CheckShape for a caller that is about to make the tensor with New: it also asks whether there is memory.
func Admit(dtype DType, shape []int) (int, error) {
	n, err := CheckShape(dtype, shape)
	if size := n * dtype.Size(); size >= reservedFrom {
		err = limit.Reserve(size)
	}
	return n, err
}

func mustCount(dtype DType, shape []int) int {
	if len(shape) == 0 {
		return 1
	}
	n, err := CheckShape(dtype, shape)
	if err != nil {
		panic(err)
	}
	return n
}

// Count returns the product of dims, or -1 if one of them is unknown (negative). It stops at math.MaxInt.
func Count(dims []int) int {
	n := 1
	for _, d := range dims {
		if d < 0 {
			return -1
		}
		high, low := bits.Mul(uint(n), uint(d))
		if n = int(low); high != 0 || n < 0 {
			n = math.MaxInt
		}
	}
	return n
}

// Strides returns the distance in elements between neighbours along each axis of a row-major array.
func Strides(shape []int) []int {
	strides := make([]int, len(shape))
	for i, step := len(shape)-1, 1; i >= 0; i-- {
		strides[i] = step
		step *= shape[i]
	}
	return strides
}

// FormatShape writes a shape as [2,?,3], where ? is an unknown (negative) size.
func FormatShape(shape []int) string { return formatDims(shape, "?") }

func formatDims(shape []int, unknown string) string {
	text := []byte{'['}
	for i, d := range shape {
		if i > 0 {
			text = append(text, ',')
		}
		if d < 0 && unknown != "" {
			text = append(text, unknown...)
		} else {
			text = strconv.AppendInt(text, int64(d), 10)
		}
	}
	return string(append(text, ']'))
}
