package ops

import (
	"math"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/ops/raw"
)

var (
	opSoftmax    = eager.Op{Name: "Softmax"}
	opLogSoftmax = eager.Op{Name: "LogSoftmax"}
	opBiasAdd    = eager.Op{Name: "BiasAdd"}
)

// LeakyRelu returns x where it is positive, and slope * x elsewhere.
func LeakyRelu[A Operand](s *runnel.Scope, x A, slope float32) *runnel.Tensor {
	return unary(s, with("LeakyRelu", op.Attrs{"alpha": slope}), x)
}

// Swish returns x * sigmoid(x), which is also called SiLU.
func Swish[A Operand](s *runnel.Scope, x A) *runnel.Tensor {
	t := tensorOf(s, x)
	return Mul(s, t, Sigmoid(s, t))
}

// Gelu returns x times the normal distribution function of x, exactly rather than by tanh.
func Gelu[A Operand](s *runnel.Scope, x A) *runnel.Tensor {
	t := tensorOf(s, x)
	return Mul(s, Mul(s, 0.5, t), Add(s, 1, Erf(s, Div(s, t, math.Sqrt2))))
}

// Softmax returns exp(x), scaled to sum to one along the last axis.
func Softmax[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opSoftmax, x) }

// LogSoftmax returns the logarithm of [Softmax], without overflow.
func LogSoftmax[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opLogSoftmax, x) }

// BiasAdd adds a vector along the last axis of x.
func BiasAdd[A, B Operand](s *runnel.Scope, x A, bias B) *runnel.Tensor {
	return binary(s, &opBiasAdd, x, bias)
}

// CrossEntropy returns the loss of each row of logits, which has the shape [batch, classes]. The labels are either an
// integer class for each row, or probabilities with the shape of the logits.
func CrossEntropy(s *runnel.Scope, logits, labels *runnel.Tensor) *runnel.Tensor {
	issue := raw.SoftmaxCrossEntropyWithLogits
	if labels.DType().IsInteger() {
		issue = raw.SparseSoftmaxCrossEntropyWithLogits
	}
	loss, _ := issue(s, logits, labels)
	return loss
}

// WindowOption configures a convolution or a pool. By default there is no padding.
type WindowOption func(window)

type window struct{ attrs op.Attrs }

// Stride moves the window by so many rows and columns at a time.
func Stride(rows, columns int) WindowOption {
	return func(w window) { w.attrs["strides"] = []int{1, rows, columns, 1} }
}

// Dilation spreads a convolution's taps so many rows and columns apart.
func Dilation(rows, columns int) WindowOption {
	return func(w window) { w.attrs["dilations"] = []int{1, rows, columns, 1} }
}

// SamePadding pads the picture so that, at stride 1, the result is as large.
func SamePadding() WindowOption { return func(w window) { w.attrs["padding"] = "SAME" } }

// windowed issues a convolution or a pool.
func windowed(s *runnel.Scope, name string, attrs op.Attrs, options []WindowOption, in ...operand) *runnel.Tensor {
	attrs["padding"] = "VALID"
	if err := status.Apply(window{attrs}, options); err != nil {
		return runnel.Poison(err)
	}
	return apply(s, with(name, attrs), nil, in)
}

// Conv2D correlates pictures, of shape [batch, rows, columns, in], with a filter of shape [rows, columns, in, out].
// The default stride is 1.
func Conv2D[A, B Operand](s *runnel.Scope, x A, filter B, options ...WindowOption) *runnel.Tensor {
	return windowed(s, "Conv2D", op.Attrs{"strides": []int{1, 1, 1, 1}}, options, examine(x), examine(filter))
}

// DepthwiseConv2D is [Conv2D] for each channel on its own, with a filter of shape [rows, columns, in, multiplier].
func DepthwiseConv2D[A, B Operand](s *runnel.Scope, x A, filter B, options ...WindowOption) *runnel.Tensor {
	attrs := op.Attrs{"strides": []int{1, 1, 1, 1}}
	return windowed(s, "DepthwiseConv2dNative", attrs, options, examine(x), examine(filter))
}

// MaxPool returns the largest value in each window of so many rows and columns, of pictures laid out as for [Conv2D].
// The default stride is the size of the window.
func MaxPool[A Operand](s *runnel.Scope, x A, rows, columns int, options ...WindowOption) *runnel.Tensor {
	return windowed(s, "MaxPool", pool(rows, columns), options, examine(x))
}

// AvgPool is [MaxPool] for the mean. Padding does not count towards it.
func AvgPool[A Operand](s *runnel.Scope, x A, rows, columns int, options ...WindowOption) *runnel.Tensor {
	return windowed(s, "AvgPool", pool(rows, columns), options, examine(x))
}

func pool(rows, columns int) op.Attrs {
	size := []int{1, rows, columns, 1}
	return op.Attrs{"ksize": size, "strides": size}
}
