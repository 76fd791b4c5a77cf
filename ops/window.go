package ops

import (
	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// WindowOption configures a convolution or a pool. By default there is no padding.
type WindowOption func(*window)

// window has rows and columns in each pair.
type window struct {
	size, stride, dilation [2]int
	pools, dilated, same   bool
}

func (w window) attrs() op.Attrs {
	spatial := func(pair [2]int) []int { return []int{1, pair[0], pair[1], 1} }
	attrs := op.Attrs{"strides": spatial(w.stride), "padding": "VALID"}
	if w.pools {
		attrs["ksize"] = spatial(w.size)
	}
	if w.dilated {
		attrs["dilations"] = spatial(w.dilation)
	}
	if w.same {
		attrs["padding"] = "SAME"
	}
	return attrs
}

var (
	convolutions = eager.Variants[window]{Name: "Conv2D", Attrs: window.attrs}
	depthwise    = eager.Variants[window]{Name: "DepthwiseConv2dNative", Attrs: window.attrs}
	maxPools     = eager.Variants[window]{Name: "MaxPool", Attrs: window.attrs}
	avgPools     = eager.Variants[window]{Name: "AvgPool", Attrs: window.attrs}
)

// Stride moves the window by so many rows and columns at a time.
func Stride(rows, columns int) WindowOption {
	return func(w *window) { w.stride = [2]int{rows, columns} }
}

// Dilation spreads a convolution's taps so many rows and columns apart.
func Dilation(rows, columns int) WindowOption {
	return func(w *window) { w.dilation, w.dilated = [2]int{rows, columns}, true }
}

// SamePadding pads the picture so that, at stride 1, the result is as large.
func SamePadding() WindowOption { return func(w *window) { w.same = true } }

// windowed issues a convolution or a pool.
func windowed(
	s *runnel.Scope, ops *eager.Variants[window], w window, options []WindowOption, in ...operand,
) *runnel.Tensor {
	if len(options) > 0 {
		changed := w // on the heap
		if err := status.Apply(&changed, options); err != nil {
			return runnel.Poison(err)
		}
		w = changed
	}
	return apply(s, ops.Of(w), nil, in)
}

// Conv2D correlates pictures, of shape [batch, rows, columns, in], with a filter of shape [rows, columns, in, out].
// The default stride is 1.
func Conv2D[A, B Operand](s *runnel.Scope, x A, filter B, options ...WindowOption) *runnel.Tensor {
	return windowed(s, &convolutions, window{stride: [2]int{1, 1}}, options, examine(x), examine(filter))
}

// DepthwiseConv2D is [Conv2D] for each channel on its own, with a filter of shape [rows, columns, in, multiplier].
func DepthwiseConv2D[A, B Operand](s *runnel.Scope, x A, filter B, options ...WindowOption) *runnel.Tensor {
	return windowed(s, &depthwise, window{stride: [2]int{1, 1}}, options, examine(x), examine(filter))
}

// MaxPool returns the largest value in each window of so many rows and columns, of pictures laid out as for [Conv2D].
// The default stride is the size of the window.
func MaxPool[A Operand](s *runnel.Scope, x A, rows, columns int, options ...WindowOption) *runnel.Tensor {
	return windowed(s, &maxPools, pool(rows, columns), options, examine(x))
}

// AvgPool is [MaxPool] for the mean. Padding does not count towards it.
func AvgPool[A Operand](s *runnel.Scope, x A, rows, columns int, options ...WindowOption) *runnel.Tensor {
	return windowed(s, &avgPools, pool(rows, columns), options, examine(x))
}

func pool(rows, columns int) window {
	return window{size: [2]int{rows, columns}, stride: [2]int{rows, columns}, pools: true}
}
