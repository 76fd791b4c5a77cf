package runnel_test

import (
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
)

func TestChannelsFirstEqualsChannelsLast(t *testing.T) {
	numbers := func(shape ...int) tensor {
		values := make([]float32, runnel.Shape(shape).Size())
		for i := range values {
			values[i] = float32(i*7%11 - 5)
		}
		return runnel.FromSlice(values, shape...)
	}
	layers := func(s scope, x tensor, format string, window ...int) tensor {
		layout, ones := runnel.Attrs{"data_format": format}, []int{1, 1, 1, 1}
		y := raw.BiasAdd(s, raw.Conv2D(s, x, numbers(3, 3, 2, 3), ones, "SAME", layout), numbers(3), layout)
		return raw.MaxPool(s, y, window, window, "SAME", layout)
	}
	s, x := newScope(t), numbers(1, 2, 5, 5)
	want := ops.Transpose(s, layers(s, ops.Transpose(s, x, 0, 2, 3, 1), "NHWC", 1, 2, 2, 1), 0, 3, 1, 2)
	ok(t, want.Err())
	everyWay(t, func(s scope, in tensors) tensors {
		return tensors{ops.Max(s, ops.Abs(s, ops.Sub(s, layers(s, in[0], "NCHW", 1, 1, 2, 2), want)))}
	}, tensors{x}, "0")
}
