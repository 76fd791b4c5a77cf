package kernels_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// countdown is a context that is cancelled once it has been asked often enough.
type countdown struct {
	context.Context
	left atomic.Int32
}

func (c *countdown) Err() error {
	if c.left.Add(-1) < 0 {
		return context.Canceled
	}
	return nil
}

// Each op gets a single image, matrix or sequence, so that checking between the members of a batch is not enough.
func TestLongKernelsKeepCheckingTheirContext(t *testing.T) {
	const checks = 12
	type in = []dense.Tensor
	ints, random := optest.Ints, graphtest.Weights
	longs := func(values ...int64) dense.Tensor { return dense.Of(values) }
	zeros := func(dims ...int) dense.Tensor { return dense.New(dense.Int64, dims...) }
	square, one := random(200, 200), random(1, 1)
	definite := optest.Run(t, "MatMul", op.Attrs{"transpose_b": true}, square, square)[0]
	window := op.Attrs{"ksize": []int{1, 50, 50, 1}, "strides": []int{1, 1, 1, 1}, "padding": "SAME"}
	image, gray := random(1, 1, 400, 64), random(1, 100, 100, 1)
	volume := op.Attrs{"ksize": []int{1, 9, 9, 9, 1}, "strides": []int{1, 1, 1, 1, 1}, "padding": "SAME"}
	dilation := op.Attrs{"rates": []int{1, 1, 1, 1}, "strides": []int{1, 1, 1, 1}, "padding": "SAME"}
	patches := op.Attrs{"ksizes": []int{1, 9, 9, 1}, "rates": []int{1, 1, 1, 1}, "strides": []int{1, 1, 1, 1}, "padding": "SAME"}
	sequence := zeros(1000, 2)
	for i := range sequence.Dim(0) {
		dense.Data[int64](sequence)[2*i+1] = int64(i)
	}
	text := in{sequence, zeros(1000), longs(1, 1000)}
	long, number := random(1<<20), dense.Scalar[float32]
	logits, steps := random(100, 1, 5), ints(100)
	same := op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "SAME"}
	strip, deep, wide := random(1, 1, 400, 2), random(1, 24, 24, 32), random(1, 400, 2, 1)
	heads, axes := random(1, 1, 100, 4000), []int{0, 1, 2, 3}
	attention := op.Attrs{"N": 0, "M": 0, "scale": float32(1), "axes": fused.AttentionAxes{Q: axes, K: axes, V: axes, Y: axes}}
	pixels, letters := dense.New(dense.Uint8, 200, 8, 1), dense.Scalar(strings.Repeat("a", 1<<16))
	tinyFrames := "GIF89a\x01\x00\x01\x00\x80\x00\x00abcdef" +
		strings.Repeat(",\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02\x44\x01\x00", 100)
	for _, c := range []struct {
		op     string
		attrs  op.Attrs
		inputs in
	}{
		{"Cholesky", nil, in{definite}},
		{"Lu", nil, in{square}},
		{"MatrixDeterminant", nil, in{square}},
		{"MatrixInverse", nil, in{square}},
		{"MatrixSolve", nil, in{square, square}},
		{"MatrixSolveLs", nil, in{square, square, dense.Scalar(1.0)}},
		{"MatrixTriangularSolve", nil, in{square, square}},
		{"BandedTriangularSolve", nil, in{square, square}},
		{"Qr", nil, in{square}},
		{"Svd", nil, in{square}},
		{"SelfAdjointEigV2", nil, in{square}},
		{"Eig", op.Attrs{"Tout": dense.Complex64}, in{square}},
		{"MatrixSquareRoot", nil, in{square}},
		{"MatrixExponential", nil, in{square}},
		{"MatrixLogarithm", nil, in{square.As(dense.Complex64)}},

		{"MatMul", nil, in{random(6, 30000), random(30000, 8)}},
		{"MatMul", op.Attrs{"transpose_b": true}, in{random(1, 200), square}},
		{"MatMul", nil, in{square.As(dense.Float64), square.As(dense.Float64)}},
		{"BatchMatMulV2", nil, in{zeros(1, 200, 200), zeros(1, 200, 200)}},
		{"Einsum", op.Attrs{"equation": "ij->ji"}, in{square}},
		{"Conv2D", same, in{random(1, 48, 48, 32), random(3, 3, 32, 32)}},
		{"Conv2D", same, in{gray, random(100, 100, 1, 2)}},
		{"Conv2DBackpropInput", same, in{ints(1, 100, 100, 1), random(30, 30, 1, 1), gray}},
		{"Conv2DBackpropFilter", same, in{gray, ints(30, 30, 1, 1), gray}},
		{"Conv2DBackpropFilter", same, in{deep, ints(3, 3, 32, 32), deep}},
		{"DepthwiseConv2dNative", same, in{strip, wide}},
		{"DepthwiseConv2dNativeBackpropInput", same, in{ints(1, 1, 400, 2), wide, strip}},
		{"DepthwiseConv2dNativeBackpropFilter", same, in{strip, ints(1, 400, 2, 1), strip}},
		{"_Attention", attention, in{heads, heads, heads}},
		{"CudnnRNN", nil, in{logits, random(1, 1, 5), random(1, 1, 5), random(240)}},

		{"FFT", nil, in{dense.New(dense.Complex64, 65537)}},
		{"RFFT", nil, in{random(2 * 65537), ints(2 * 65537)}},
		{"FFT2D", nil, in{dense.New(dense.Complex64, 256, 256)}},
		{"AudioSpectrogram", op.Attrs{"window_size": 512, "stride": 1}, in{random(1024, 1)}},
		{"Mfcc", nil, in{random(1, 400, 257), optest.Int(16000)}},

		{"MaxPool", window, in{image}},
		{"MaxPool", window, in{gray}},
		{"MaxPoolWithArgmax", window, in{gray}},
		{"MaxPoolGrad", window, in{image, image, image}},
		{"MaxPoolGradGrad", window, in{gray, gray, gray}},
		{"AvgPool", window, in{image}},
		{"AvgPoolGrad", window, in{ints(1, 1, 400, 64), image}},
		{"AvgPool3D", volume, in{random(1, 20, 20, 20, 1)}},
		{"Dilation2D", dilation, in{gray, random(20, 20, 1)}},
		{"Dilation2DBackpropFilter", dilation, in{gray, random(20, 20, 1), gray}},
		{"LRN", op.Attrs{"depth_radius": 10000}, in{random(1, 1, 1, 10000)}},
		{"CTCLoss", nil, in{logits, zeros(1, 2), ints(1), steps}},
		{"CTCBeamSearchDecoder", op.Attrs{"beam_width": 10, "top_paths": 1}, in{logits, steps}},
		{"Softmax", nil, in{random(1000, 100)}},

		{"Fill", nil, in{ints(1 << 21), dense.Scalar(true)}},
		{"Tile", nil, in{one, ints(2000, 1000)}},
		{"BroadcastTo", nil, in{one, ints(2000, 1000)}},
		{"Pad", nil, in{one, optest.Matrix(2, 0, 2000, 0, 1000)}},
		{"ExtractImagePatches", patches, in{gray}},
		{"GatherV2", nil, in{random(1, 1000), zeros(1000), optest.Int(0)}},

		{"Mul", nil, in{random(1000, 1), random(1000)}},
		{"AddV2", nil, in{random(2000, 1024), random(1024)}},
		{"Igamma", nil, in{random(500, 1), random(500)}},
		{"Cast", op.Attrs{"DstT": dense.Int32}, in{long}},
		{"Sum", nil, in{long, optest.Int(0)}},
		{"ArgMax", nil, in{long.Reshape([]int{1 << 10, 1 << 10}), optest.Int(1)}},
		{"CumulativeLogsumexp", nil, in{long, optest.Int(0)}},
		{"TopKV2", nil, in{long, optest.Int(1 << 20)}},
		{"Unique", nil, in{long}},
		{"LowerBound", nil, in{one, long.Reshape([]int{1, 1 << 20})}},
		{"SegmentMean", nil, in{random(20), optest.Counting(20).As(dense.Int32)}},
		{"FakeQuantWithMinMaxArgs", nil, in{long}},

		{"RandomStandardNormal", op.Attrs{"dtype": dense.Float16}, in{ints(1 << 20)}},
		{"RandomGamma", nil, in{ints(1 << 20), one}},
		{"ParameterizedTruncatedNormal", nil, in{ints(1 << 14), number(0), number(1), number(2), number(3)}},
		{"Multinomial", nil, in{one, optest.Int(1 << 16)}},
		{"RandomShuffle", nil, in{long}},

		{"ResizeBilinear", nil, in{gray, ints(1000, 1000)}},
		{"ResizeNearestNeighbor", nil, in{gray, ints(2000, 2000)}},
		{"ResizeBicubic", nil, in{gray, ints(1, 1000)}},
		{"ResizeBicubicGrad", nil, in{random(1000, 2, 2, 1), random(1000, 2, 2, 1)}},
		{"ScaleAndTranslate", nil, in{strip, ints(1, 1000), dense.Of([]float32{1, 0.01}), random(2)}},
		{"CropAndResize", nil, in{gray, random(1, 4), ints(0), ints(100, 100)}},
		{"ImageProjectiveTransformV2", op.Attrs{"interpolation": "NEAREST"}, in{gray, random(1, 8), ints(300, 300)}},
		{"ExtractGlimpse", nil, in{gray, ints(300, 300), random(1, 2)}},
		{"DrawBoundingBoxes", nil, in{gray, random(1, 100, 4)}},
		{"NonMaxSuppressionV2", nil, in{random(100, 4), random(100), optest.Int(100), number(1)}},
		{"EncodeJpeg", nil, in{pixels}},
		{"EncodePng", nil, in{pixels}},
		{"DecodeJpeg", nil, optest.Run(t, "EncodeJpeg", nil, pixels)},
		{"DecodePng", nil, optest.Run(t, "EncodePng", nil, pixels)},
		{"DecodeImage", op.Attrs{"expand_animations": false}, in{dense.Scalar(tinyFrames)}},
		{"StaticRegexFullMatch", op.Attrs{"pattern": "ab(a*)*"}, in{letters}},
		{"StaticRegexFullMatch", op.Attrs{"pattern": "(.*)*b"}, in{dense.Scalar(strings.Repeat("é", 1<<14) + "b")}},
		{"StaticRegexReplace", op.Attrs{"pattern": "a*b|a", "rewrite": ""}, in{letters}},
		{"StringLength", nil, in{dense.New(dense.String, 1000)}},
		{"ParseExample", op.Attrs{"sparse_types": []dense.DType{}, "dense_shapes": []op.Shape{}, "Nsparse": 0, "Ndense": 0},
			in{dense.New(dense.String, 100), dense.New(dense.String, 0)}},

		{"EditDistance", nil, append(text, text...)},
		{"SparseTensorDenseMatMul", nil, in{zeros(1000, 2), random(1000), longs(1, 1), random(1, 1000)}},
		{"SparseSegmentSum", nil, in{random(1, 1000), zeros(1000), zeros(1000)}},
		{"SparseSegmentMeanGrad", nil, in{random(1, 1000), zeros(1000), zeros(1000), optest.Int(1)}},
	} {
		t.Run(c.op, func(t *testing.T) {
			ctx := &countdown{Context: context.Background()}
			ctx.left.Store(checks)
			if _, err := op.Eval(op.NewEnv(ctx), c.op, c.attrs, c.inputs...); status.CodeOf(err) != status.Cancelled {
				t.Errorf("it checked %d times, and gave %v", checks-ctx.left.Load(), err)
			}
		})
	}
}
