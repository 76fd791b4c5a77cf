package neural_test

import (
	"maps"
	"math"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

type tensors = []dense.Tensor

func random(seed uint64, shape ...int) dense.Tensor {
	return optest.Random(seed, dense.Float64, shape...)
}

func single(seed uint64, shape ...int) dense.Tensor {
	return optest.Random(seed, dense.Float32, shape...)
}

func ints(values ...int) dense.Tensor { return dense.OfInts(dense.Int32, values) }

func floats(values []float32, shape ...int) dense.Tensor { return dense.Of(values, shape...) }

func window(size, stride int, padding string) op.Attrs {
	return op.Attrs{"ksize": []int{1, size, size, 1}, "strides": []int{1, stride, stride, 1}, "padding": padding}
}

func with(attrs op.Attrs, name string, value any) op.Attrs {
	attrs = maps.Clone(attrs)
	attrs[name] = value
	return attrs
}

var dilation = op.Attrs{"strides": []int{1, 1, 1, 1}, "rates": []int{1, 2, 1, 1}, "padding": "SAME"}

func TestValues(t *testing.T) {
	nan, ln3 := float32(math.NaN()), float32(math.Log(3))
	square, logits := floats([]float32{1, 2, 4, 3}, 1, 2, 2, 1), floats([]float32{1000, 1000 + 1}, 1, 2)
	depth := op.Attrs{"ksize": []int{1, 1, 1, 2}, "strides": []int{1, 1, 1, 2}, "padding": "VALID"}
	for _, c := range []struct {
		op     string
		attrs  op.Attrs
		in     tensors
		output int
		want   dense.Tensor
	}{
		{"Softmax", nil, tensors{floats([]float32{0, ln3})}, 0, floats([]float32{0.25, 0.75})},
		{"LogSoftmax", nil, tensors{logits}, 0, floats([]float32{-1.3132617, -0.3132617}, 1, 2)},
		{"SparseSoftmaxCrossEntropyWithLogits", nil, tensors{logits, ints(1)}, 0, floats([]float32{0.3132617})},
		{
			"SoftmaxCrossEntropyWithLogits", nil, tensors{logits, floats([]float32{1, 0}, 2, 1)}, 0,
			floats([]float32{1.6265234, 0}),
		},
		{"AvgPool", window(2, 1, "SAME"), tensors{square}, 0, floats([]float32{2.5, 2.5, 3.5, 3}, 1, 2, 2, 1)},
		{
			"MaxPool", window(2, 1, "SAME"), tensors{square.As(dense.Uint8)}, 0,
			dense.Of([]uint8{4, 3, 4, 3}, 1, 2, 2, 1),
		},
		{
			"MaxPool", window(2, 2, "SAME"), tensors{floats([]float32{nan, 1, 2, nan}, 1, 1, 2, 2)}, 0,
			floats([]float32{2, 1}, 1, 1, 1, 2),
		},
		{"MaxPool", depth, tensors{square.Reshape([]int{1, 1, 1, 4})}, 0, floats([]float32{2, 4}, 1, 1, 1, 2)},
		{"MaxPool", window(2, 2, "VALID"), tensors{single(1, 0, 4, 4, 3)}, 0, single(1, 0, 2, 2, 3)},
		{"MaxPoolWithArgmax", window(2, 1, "VALID"), tensors{square}, 1, dense.Of([]int64{2}, 1, 1, 1, 1)},
		{
			"Dilation2D", dilation, tensors{square, floats([]float32{1, 5}, 1, 2, 1)}, 0,
			floats([]float32{7, 3, 8, 4}, 1, 2, 2, 1),
		},
		{
			"LRN", op.Attrs{"bias": 0}, tensors{floats([]float32{3, 4}, 1, 1, 1, 2)}, 0,
			floats([]float32{0.6, 0.8}, 1, 1, 1, 2),
		},
		{"DataFormatDimMap", nil, tensors{ints(0, 1, -1)}, 0, ints(0, 2, 1)},
		{"DataFormatVecPermute", nil, tensors{ints(1, 2, 3, 4)}, 0, ints(1, 4, 2, 3)},
	} {
		t.Run(c.op, func(t *testing.T) {
			optest.Close(t, optest.Run(t, c.op, c.attrs, c.in...)[c.output], c.want, 1e-6)
		})
	}
}

func TestGradients(t *testing.T) {
	x, w, c := random(1, 2, 5, 4, 2), window(3, 2, "SAME"), random(2, 2)
	pooled := optest.Run(t, "MaxPoolWithArgmax", w, x)
	cube := op.Attrs{"ksize": []int{1, 2, 2, 2, 1}, "strides": []int{1, 1, 2, 1, 1}, "padding": "SAME"}
	labels := dense.Of([]int64{0, 0, 0, 1, 1, 0}, 3, 2)
	for _, c := range []struct {
		op    string
		attrs op.Attrs
		in    tensors
	}{
		{"Softmax", nil, tensors{x}},
		{"LogSoftmax", nil, tensors{x}},
		{"SparseSoftmaxCrossEntropyWithLogits", nil, tensors{random(1, 2, 3), ints(2, 0)}},
		{"MaxPool", w, tensors{x}},
		{
			"MaxPool", with(with(w, "padding", "EXPLICIT"), "explicit_paddings", []int{0, 0, 1, 2, 0, 1, 0, 0}),
			tensors{x},
		},
		{"MaxPoolV2", op.Attrs{"padding": "VALID"}, tensors{x, ints(1, 2, 2, 1), ints(1, 1, 2, 1)}},
		{"MaxPoolGrad", w, tensors{x, pooled[0], random(3, 2, 3, 2, 2)}},
		{"MaxPoolWithArgmax", w, tensors{x}},
		{"MaxPoolGradWithArgmax", w, tensors{x, pooled[0], pooled[1]}},
		{"AvgPool", w, tensors{x}},
		{"AvgPoolGrad", w, tensors{ints(2, 5, 4, 2), pooled[0]}},
		{"AvgPool3D", cube, tensors{random(1, 1, 3, 3, 2, 2)}},
		{"Dilation2D", dilation, tensors{x, random(2, 2, 3, 2)}},
		{
			"BatchNormWithGlobalNormalization", op.Attrs{"variance_epsilon": 2, "scale_after_normalization": true},
			tensors{x, c, random(3, 2), random(4, 2), random(5, 2)},
		},
	} {
		t.Run(c.op, func(t *testing.T) { optest.CheckGradient(t, c.op, c.attrs, c.in...) })
	}
	for _, merge := range []bool{false, true} {
		checkSlope(t, "CTCLoss", op.Attrs{"ctc_merge_repeated": merge},
			tensors{random(1, 5, 2, 3), labels, ints(1, 1, 0), ints(5, 3)},
			func(out tensors, _ dense.Tensor) dense.Tensor { return out[1] }, dense.Of([]float64{1, 1}))
	}
}

func dot(a, b dense.Tensor) (sum float64) {
	for i := range a.Len() {
		sum += a.Float(i) * b.Float(i)
	}
	return sum
}

// checkSlope compares the gradient of an op's first input with a central difference along one direction. It suits
// float32, and ops whose gradient ignores some outputs.
func checkSlope(
	t *testing.T, name string, attrs op.Attrs, in tensors, gradient func(tensors, dense.Tensor) dense.Tensor,
	dy dense.Tensor,
) {
	t.Helper()
	const h = 1e-2
	direction := random(9, in[0].Shape()...)
	loss := func(step float64) float64 {
		moved := dense.New(dense.Float64, in[0].Shape()...)
		for i := range moved.Len() {
			dense.Data[float64](moved)[i] = in[0].Float(i) + step*direction.Float(i)
		}
		return dot(optest.Run(t, name, attrs, append(tensors{moved.As(in[0].DType())}, in[1:]...)...)[0], dy)
	}
	got := dot(gradient(optest.Run(t, name, attrs, in...), dy), direction)
	optest.Close(t, dense.Scalar(got), dense.Scalar((loss(h)-loss(-h))/(2*h)), 2e-3)
}

func TestFloat32Gradients(t *testing.T) {
	x, dy, scale := single(1, 3, 4, 5, 3), single(2, 3, 4, 5, 3), single(3, 3)
	checkSlope(t, "LRN", nil, tensors{x}, func(out tensors, dy dense.Tensor) dense.Tensor {
		return optest.Run(t, "LRNGrad", nil, dy, x, out[0])[0]
	}, dy)
	for _, training := range []bool{false, true} {
		attrs := op.Attrs{"is_training": training, "epsilon": 1.5}
		checkSlope(t, "FusedBatchNormV3", attrs, tensors{x, scale, scale, scale, scale},
			func(out tensors, dy dense.Tensor) dense.Tensor {
				return optest.Run(t, "FusedBatchNormGradV3", attrs, dy, x, scale, out[3], out[4], out[5])[0]
			}, dy)
	}
}

func TestBatchNormMoments(t *testing.T) {
	const pixels, channels = 5 * 41 * 37, 5 // several tiles, and a partial strip
	x, one := single(1, 5, 41, 37, channels), floats([]float32{1, 1, 1, 1, 1})
	out := optest.Run(t, "FusedBatchNormV3", op.Attrs{"exponential_avg_factor": 0.25, "epsilon": 0}, x, one, one, one,
		one)
	for ch := range channels {
		var sum, squares float64
		for i := ch; i < x.Len(); i += channels {
			sum, squares = sum+x.Float(i), squares+x.Float(i)*x.Float(i)
		}
		mean, last := sum/pixels, x.Len()-channels+ch
		variance := squares/pixels - mean*mean
		got := []float64{out[0].Float(last), out[1].Float(ch), out[2].Float(ch)}
		want := []float64{
			(x.Float(last)-mean)/math.Sqrt(variance) + 1, 0.75 + mean/4, 0.75 + variance*pixels/(pixels-1)/4,
		}
		optest.Close(t, dense.Of(got), dense.Of(want), 1e-6)
	}
}

// The vector kernels, the plain loops and the channels-first layout must all agree.
func TestPathsAgree(t *testing.T) {
	first := func(x dense.Tensor) dense.Tensor {
		if x.Rank() != 4 {
			return x
		}
		return optest.Run(t, "Transpose", nil, x, ints(0, 3, 1, 2))[0]
	}
	check := func(name string, attrs op.Attrs, in ...dense.Tensor) dense.Tensor {
		want, moved := optest.Run(t, name, attrs, in...)[0], with(attrs, "data_format", "NCHW")
		for name := range attrs.Only("ksize", "strides") {
			moved[name] = []int{1, 1, attrs.Ints(name)[1], attrs.Ints(name)[2]}
		}
		for i := range in {
			in[i] = first(in[i])
		}
		if name == "AvgPoolGrad" {
			in[0] = ints(in[0].Int(0), in[0].Int(3), in[0].Int(1), in[0].Int(2))
		}
		optest.Close(t, optest.Run(t, name, moved, in...)[0], first(want), 1e-6)
		return want
	}
	x, v := single(1, 3, 9, 8, 19), single(2, 19)
	for _, w := range []op.Attrs{window(2, 2, "VALID"), window(3, 2, "SAME"), window(1, 3, "VALID"),
		window(10, 1, "SAME")} {
		check("MaxPoolGrad", w, x, check("MaxPool", w, x), check("AvgPool", w, x))
		check("AvgPoolGrad", w, ints(x.Shape()...), check("AvgPool", w, x))
	}
	training := op.Attrs{"epsilon": 2}
	check("FusedBatchNormGrad", training, single(3, x.Shape()...), check("FusedBatchNorm", training, x, v, v, v, v), v,
		v, v)
}

// With a beam that holds every prefix, the search is exact, and must score its paths as the loss does.
func TestCTCDecoders(t *testing.T) {
	logits, lengths := random(1, 4, 1, 3), ints(4)
	out := optest.Run(t, "CTCBeamSearchDecoder", op.Attrs{"beam_width": 64, "top_paths": 2, "merge_repeated": false},
		logits, lengths)
	for path := range 2 {
		loss := optest.Run(t, "CTCLoss", nil, logits, out[path], out[2+path].As(dense.Int32), lengths)[0]
		optest.Close(t, dense.Scalar(out[6].Float(path)), dense.Scalar(-loss.Float(0)), 1e-12)
	}
	peaked := floats([]float32{1, 0, 1, 0, 0, 1, 1, 0}, 4, 1, 2)
	greedy := optest.Run(t, "CTCGreedyDecoder", op.Attrs{"merge_repeated": true}, peaked, lengths)
	optest.Close(t, greedy[1], dense.Of([]int64{0, 0}), 0)
}

func TestErrors(t *testing.T) {
	x, w, v := single(1, 1, 2, 2, 3), window(2, 1, "VALID"), single(2, 3)
	y := single(3, 1, 1, 1, 3)
	optest.Fails(t, status.InvalidArgument, "rank 1 or more", "Softmax", nil, dense.Scalar(1.0))
	optest.Fails(t, status.InvalidArgument, "label 0 is 3",
		"SparseSoftmaxCrossEntropyWithLogits", nil, random(1, 1, 3), ints(3))
	optest.Fails(t, status.InvalidArgument, "does not fit", "MaxPool", window(5, 1, "VALID"), x)
	optest.Fails(t, status.InvalidArgument, "must be positive", "MaxPool", window(2, 0, "VALID"), x)
	optest.Fails(t, status.Unimplemented, "cannot pool over the batch",
		"AvgPool", with(w, "ksize", []int{2, 1, 1, 1}), x)
	optest.Fails(t, status.InvalidArgument, "grad must have shape", "MaxPoolGrad", w, x, y, x)
	optest.Fails(t, status.InvalidArgument, "argmax 2 is 12",
		"MaxPoolGradWithArgmax", w, x, y, dense.Of([]int64{0, 1, 12}, 1, 1, 1, 3))
	optest.Fails(t, status.InvalidArgument, "scale has 2 values", "FusedBatchNorm", nil, x, single(2, 2), v, v, v)
	optest.Fails(t, status.InvalidArgument, "label index [1 0]",
		"CTCLoss", nil, random(1, 2, 1, 3), dense.Of([]int64{1, 0}, 1, 2), ints(0), ints(2))
	optest.Fails(t, status.FailedPrecondition, "sequence 0 has length 3",
		"CTCGreedyDecoder", nil, random(1, 2, 1, 3), ints(3))
}
