package elementwise_test

import (
	"math"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func of[T dense.Element](x ...T) dense.Tensor     { return dense.Of(x) }
func inputs(x ...dense.Tensor) []dense.Tensor     { return x }
func halves(x ...float32) dense.Tensor            { return dense.Of(x).As(dense.Float16) }
func zeros(shape ...int) dense.Tensor             { return dense.New(dense.Float32, shape...) }
func matrix[T dense.Element](x ...T) dense.Tensor { return dense.Of(x, 2, len(x)/2) }

func TestValues(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for _, c := range []struct {
		op    string
		attrs op.Attrs
		in    []dense.Tensor
		want  dense.Tensor
	}{
		{"Add", nil, inputs(of("a", "b"), dense.Scalar("c")), of("ac", "bc")},
		{"AddN", nil, inputs(of[uint8](200, 1), of[uint8](50, 2), of[uint8](10, 3)), of[uint8](4, 6)},
		{"FloorDiv", nil, inputs(of[int32](-7, 7, math.MinInt32), of[int32](2, -7, -1)),
			of[int32](-4, -1, math.MinInt32)},
		{"FloorDiv", nil, inputs(halves(1), halves(0.0909)), halves(11)},
		{"FloorMod", nil, inputs(of(-7.0, 7), of(3.0, -3)), of(2.0, -2)},
		{"Div", nil, inputs(of[int32](), dense.Scalar[int32](0)), of[int32]()},
		{"Mul", nil, inputs(zeros(0, 32), zeros(32)), zeros(0, 32)},
		{"DivNoNan", nil, inputs(of(nan, 1), of(0.0, 2)), of(0, 0.5)},
		{"Xlogy", nil, inputs(of(0.0, 2), of(0, math.E)), of(0.0, 2)},
		{"Pow", nil, inputs(of[int8](3, -2), of[int8](5, 0)), of[int8](-13, 1)},
		{"Pow", nil, inputs(of[float32](-2, 3), dense.Scalar[float32](3)), of[float32](-8, 27)},
		{"Maximum", nil, inputs(of(nan, 1, -inf), of(1, nan, 2)), of(nan, nan, 2)},
		{"SqrtGrad", nil, inputs(of(0.0, 2), of(0.0, 1)), of(0, 0.25)},
		{"Cosh", nil, inputs(of(-710.0)), of(1.1169973830808557e308)},
		{"Tanh", nil, inputs(of(-400 + 1i)), of(-1 + 0i)},
		{"Atan", nil, inputs(of(2i)), of(complex(math.Pi/2, math.Log(3)/2))},
		{"Round", nil, inputs(of(0.5, 1.5, -2.5)), of(0.0, 2, -2)},
		{"Sign", nil, inputs(of(3+4i, 0)), of(0.6+0.8i, 0)},
		{"Softplus", nil, inputs(of(1000.0, -1000, 0)), of(1000, 0, math.Ln2)},
		{"LeftShift", nil, inputs(of[int8](1, 1), of[int8](100, -1)), of[int8](-128, 1)},
		{"PopulationCount", nil, inputs(of[int16](-1, 5)), of[uint8](16, 2)},
		{"IsFinite", nil, inputs(of(nan, inf, 1)), of(false, false, true)},
		{"NotEqual", op.Attrs{"incompatible_shape_error": false}, inputs(zeros(2), zeros(3)), dense.Scalar(true)},
		{"Select", nil, inputs(of(true, false), matrix(1.0, 2, 3, 4), matrix(5.0, 6, 7, 8)), matrix(1.0, 2, 7, 8)},
		{"ClipByValue", nil, inputs(of(-1.0, 5), dense.Scalar(0.0), of(3.0, 4)), of(0.0, 4)},
		{"BiasAdd", op.Attrs{"data_format": "NCHW"}, inputs(zeros(1, 2, 2), of[float32](1, 2)),
			dense.Of([]float32{1, 1, 2, 2}, 1, 2, 2)},
		{"ComplexAbs", nil, inputs(of[complex64](3 + 4i)), of[float32](5)},
		{"Cast", op.Attrs{"DstT": dense.BFloat16, "Truncate": true}, inputs(of[float32](1.999)),
			of[float32](2 - 1./128).As(dense.BFloat16)},
		{"Cast", op.Attrs{"DstT": dense.Float64}, inputs(optest.Random(1, dense.Float32, 50001)),
			optest.Random(1, dense.Float32, 50001).As(dense.Float64)},
	} {
		t.Run(c.op, func(t *testing.T) { optest.Close(t, optest.Run(t, c.op, c.attrs, c.in...)[0], c.want, 1e-12) })
	}
}

func TestErrors(t *testing.T) {
	optest.Table(t,
		optest.Call("AddV2", nil, zeros(2, 3), zeros(2)).Fails("do not broadcast"),
		optest.Call("AddN", nil, zeros(2), zeros(1)).Fails("must have one shape"),
		optest.Call("FloorMod", nil, of[int64](1, 2), of[int64](1, 0)).Fails("division by zero"),
		optest.Call("Pow", nil, of[int32](2), of[int32](-1)).Fails("negative power"),
		optest.Call("BiasAdd", nil, zeros(2, 3), zeros(1)).Fails("the length of bias"),
		optest.Call("ReluGrad", nil, zeros(2), zeros(1)).Fails("must have the same shape"),
		optest.Call("TanhGrad", nil, zeros(2), zeros(3)).Fails("the numbers of elements"),
		optest.Call("Select", nil, of(true), zeros(2, 1), zeros(2, 1)).Fails("the length of condition"),
		optest.Call("ClipByValue", nil, zeros(2), zeros(1), zeros()).Fails("t and clip_value_min"),
	)
	optest.Fails(t, status.Unimplemented, "cannot cast string", "Cast", op.Attrs{"DstT": dense.Float32}, of("1"))
	optest.Fails(t, status.NotFound, "no kernel for T=int32", "RealDiv", nil, of[int32](1), of[int32](1))
	optest.Fails(t, status.NotFound, "with Tout=float32", "Real", nil, of(1i))
}

func TestGradients(t *testing.T) {
	// within returns values between lo and lo+0.8.
	within := func(seed uint64, lo float64, shape ...int) dense.Tensor {
		x := optest.Random(seed, dense.Float64, shape...)
		for i, v := range dense.Data[float64](x) {
			dense.Data[float64](x)[i] = lo + 0.4*(v+1)
		}
		return x
	}
	signed, positive, other := within(1, -0.4, 2, 3), within(2, 0.1, 2, 3), within(3, 0.1, 2, 3)
	for _, c := range []struct {
		ops string
		in  []dense.Tensor
	}{
		{"Abs Neg Square Exp Expm1 Log1p Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Atanh", inputs(signed)},
		{"Erf Erfc Sigmoid Relu Relu6 LeakyRelu Elu Selu Softplus Softsign Sign Floor", inputs(signed)},
		{"Log Sqrt Rsqrt Reciprocal Inv", inputs(positive)},
		{"Acosh", inputs(within(4, 1.1, 3))},
		{"AddV2 Sub Mul MulNoNan RealDiv Div DivNoNan FloorMod Pow Maximum Minimum SquaredDifference Atan2",
			inputs(within(5, 0.1, 2, 1), within(6, 0.1, 3))},
		{"Xdivy Xlogy Xlog1py BiasAdd BiasAddV1", inputs(signed, within(7, 0.1, 3))},
		{"AddN SqrtGrad RsqrtGrad ReciprocalGrad TanhGrad SigmoidGrad", inputs(positive, other)},
		{"ReluGrad Relu6Grad LeakyReluGrad EluGrad SeluGrad SoftplusGrad", inputs(other, signed)},
		{"Select", inputs(of(true, false), signed, other)},
		{"SelectV2", inputs(of(true, false, true), signed, dense.Scalar(2.0))},
		{"ClipByValue", inputs(signed, dense.Scalar(-0.1), positive)},
	} {
		for name := range strings.FieldsSeq(c.ops) {
			t.Run(name, func(t *testing.T) { optest.CheckGradient(t, name, nil, c.in...) })
		}
	}
}
