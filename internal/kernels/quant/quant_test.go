package quant_test

import (
	"math"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

type tensors = []dense.Tensor

func floats(values ...float32) dense.Tensor { return dense.Of(values) }

func number(v float32) dense.Tensor { return dense.Scalar(v) }

func qint8s(values ...int8) dense.Tensor {
	return dense.Of(values).Bitcast(dense.QInt8, []int{len(values)})
}

func TestValues(t *testing.T) {
	x, dy, low, high := floats(-3, -0.4, 0.5, 1.5, 9), floats(1, 2, 3, 4, 5), number(-1.1), number(1.9)
	twoBits, scaled := op.Attrs{"num_bits": 2},
		op.Attrs{"T": dense.QInt8, "mode": "SCALED", "round_mode": "HALF_TO_EVEN"}
	uniform := op.Attrs{"quantization_min_val": -4, "quantization_max_val": 4, "Tout": dense.QInt8}
	for _, c := range []struct {
		op       string
		attrs    op.Attrs
		in, want tensors
	}{
		{
			"FakeQuantWithMinMaxArgs", op.Attrs{"num_bits": 2, "min": -1.1, "max": 1.9}, tensors{x},
			tensors{floats(-1, 0, 1, 2, 2)},
		},
		{"FakeQuantWithMinMaxVars", twoBits, tensors{x, number(-1), number(2)}, tensors{floats(-1, 0, 1, 2, 2)}},
		{
			"FakeQuantWithMinMaxVarsGradient", twoBits, tensors{dy, x, low, high},
			tensors{floats(0, 2, 3, 4, 0), number(1), number(5)},
		},
		{
			"FakeQuantWithMinMaxVarsPerChannel", twoBits, tensors{floats(5, 5), floats(0, 0), floats(0, 3)},
			tensors{floats(0, 3)},
		},
		{"QuantizeAndDequantize", twoBits, tensors{floats(-4, 0.9, 1.1)}, tensors{floats(-4, 0, 2)}},
		{
			"QuantizeAndDequantizeV2", op.Attrs{"num_bits": 3, "range_given": true},
			tensors{x, number(-4), number(3)}, tensors{floats(-3, 0, 0, 2, 3)},
		},
		{
			"QuantizeAndDequantizeV4Grad", nil, tensors{dy, x, low, high},
			tensors{floats(0, 2, 3, 4, 0), number(0), number(0)},
		},
		{
			"QuantizeV2", scaled, tensors{x, number(-100), number(127)},
			tensors{qint8s(-3, 0, 0, 2, 9), number(-128), number(127)},
		},
		{"UniformQuantize", uniform, tensors{x, number(0.5), dense.Scalar(int32(1))}, tensors{qint8s(-4, 0, 2, 4, 4)}},
		{
			"FakeQuantWithMinMaxVarsGradient", twoBits, // nothing is above a range that overflows
			tensors{floats(1), floats(float32(math.Inf(1))), number(-3e38), number(3e38)},
			tensors{floats(0), number(0), number(0)},
		},
		{
			"UniformDequantize", op.Attrs{"quantization_min_val": -4, "quantization_max_val": 4, "Tout": dense.Float32},
			tensors{qint8s(-4, 2), number(0.5), dense.Scalar(int32(1))}, tensors{floats(-2.5, 0.5)},
		},
	} {
		t.Run(c.op, func(t *testing.T) {
			for i, got := range optest.Run(t, c.op, c.attrs, c.in...) {
				optest.Close(t, got, c.want[i], 1e-6)
			}
		})
	}
}

func TestDequantizeUndoesQuantize(t *testing.T) {
	x := optest.Random(1, dense.Float32, 4, 2, 5)
	for dtype, within := range map[dense.DType]float64{dense.QInt8: 1e-2, dense.QUint8: 1e-2, dense.QInt16: 4e-5} {
		for _, mode := range []string{"MIN_COMBINED", "MIN_FIRST", "SCALED"} {
			attrs, low, high := op.Attrs{"T": dtype, "mode": mode, "axis": 1}, floats(-1, -2), floats(2, 1)
			if mode == "MIN_FIRST" {
				attrs["axis"], low, high = -1, number(-1), number(2)
			}
			if mode != "SCALED" || dtype != dense.QUint8 { // which has no negative levels
				quantized := optest.Run(t, "QuantizeV2", attrs, x, low, high)
				optest.Close(t, optest.Run(t, "Dequantize", attrs, quantized...)[0], x, within)
			}
		}
	}
}

func TestErrors(t *testing.T) {
	x, one := floats(1, 2), number(1)
	optest.Fails(t, status.InvalidArgument, "num_bits is 1", "FakeQuantWithMinMaxArgs", op.Attrs{"num_bits": 1}, x)
	optest.Fails(t, status.InvalidArgument, "must have shape [2]",
		"FakeQuantWithMinMaxVarsPerChannel", nil, x, floats(0), floats(1))
	optest.Fails(t, status.InvalidArgument, "greater than max_range",
		"QuantizeV2", op.Attrs{"T": dense.QInt8}, x, one, number(0))
	optest.Fails(t, status.InvalidArgument, "axis is 1", "Dequantize", op.Attrs{"axis": 1}, qint8s(1), one, one)
	optest.Fails(t, status.InvalidArgument, "num_bits is 64",
		"QuantizeAndDequantizeV3", nil, x, one, one, dense.Scalar(int32(64)))
}
