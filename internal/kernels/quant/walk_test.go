package quant_test

import (
	"math"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// Each shape is of the elements before the axis, along it and after it.
func TestEachElementMeetsItsOwnRange(t *testing.T) {
	for _, shape := range [][]int{{30001, 3, 1}, {300, 700, 1}, {9, 5, 127}, {3, 4, 5000}, {2, 1, 9}, {1, 300, 2}} {
		x, scales, zeros := dense.New(dense.Float32, shape...), make([]float32, shape[1]), make([]int32, shape[1])
		levels, restored := make([]int8, x.Len()), make([]float32, x.Len())
		for r := range scales {
			scales[r], zeros[r] = float32(math.Ldexp(1, r%5-3)), int32(r%7)
		}
		for i := range levels {
			r, level := i/shape[2]%shape[1], int32(i%101-50)
			dense.Data[float32](x)[i] = (float32(level) + 0.25) * scales[r]
			levels[i], restored[i] = int8(level+zeros[r]), float32(level)*scales[r]
		}
		attrs := op.Attrs{"quantization_min_val": -128, "quantization_max_val": 127, "quantization_axis": 1}
		attrs["Tout"] = dense.QInt8
		q := optest.Run(t, "UniformQuantize", attrs, x, dense.Of(scales), dense.Of(zeros))[0]
		optest.Close(t, q.Bitcast(dense.Int8, []int{q.Len()}), dense.Of(levels), 0)
		attrs["Tout"] = dense.Float32
		y := optest.Run(t, "UniformDequantize", attrs, q, dense.Of(scales), dense.Of(zeros))[0]
		optest.Close(t, y.Reshape([]int{y.Len()}), dense.Of(restored), 0)
	}
}
