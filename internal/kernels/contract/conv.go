package contract

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/conv"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/kernels/weights"
	"github.com/runnel-ml/runnel/internal/op"
)

// A convolution, its input gradient and its filter gradient are the three derivatives of one form that is linear in
// the image, the filter and the output's gradient. So each op computes one of these from the other two, and its own
// gradients are the other two ops.
const (
	image = iota
	filter
	result
)

// A family names the op that computes each of the three.
type family [3]string

func init() {
	for _, f := range []family{
		{"Conv2DBackpropInput", "Conv2DBackpropFilter", "Conv2D"},
		{"Conv3DBackpropInputV2", "Conv3DBackpropFilterV2", "Conv3D"},
		{"DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter", "DepthwiseConv2dNative"},
	} {
		for computed, name := range f {
			def := op.Def{
				Shape: convShape, Kernel: convKernel, SelfChecking: true,
				Widen: widen, Saves: op.SavesInputs, Grad: func(g *op.Backward) { f.grad(g, computed) },
			}
			if computed != result {
				def.Shape, def.SelfChecking = func(s *op.Infer) error { return backpropShape(s, computed) }, false
			}
			op.Define(name, def)
		}
	}
}

// grad serves the op that computes one of the three. A backprop op has the shape of that one in its place.
func (f family) grad(g *op.Backward, computed int) {
	attrs := g.Only("strides", "padding", "explicit_paddings", "data_format", "dilations")
	for i := range g.Inputs {
		if i == computed || !g.Wants(i) {
			continue
		}
		var inputs [3]op.Value
		copy(inputs[:], g.Inputs)
		inputs[computed] = g.Upstream(0)
		if i == result {
			g.Set(i, g.OpWith(f[i], attrs, inputs[:result]...))
		} else {
			inputs[i] = g.ShapeOf(g.Input(i))
			g.Set(i, g.OpWith(f[i], attrs, inputs[:]...))
		}
	}
}

func convShape(s *op.Infer) error {
	w := op.Must(parseWindow(s.Node))
	_, dims, err := w.geometry(s.WithRank(image, w.rank), s.WithRank(filter, w.rank))
	s.Set(0, dims[:w.rank]...)
	return err
}

func backpropShape(s *op.Infer, computed int) error {
	w := op.Must(parseWindow(s.Node))
	s.Set(0, op.UnknownDims(w.rank)...)
	s.WithRank(computed, 1)
	var shapes [3][]int
	for i := range shapes {
		if i == computed {
			shapes[i] = s.ShapeValue(i)
		} else {
			shapes[i] = s.WithRank(i, w.rank)
		}
	}
	if sizes := shapes[image]; len(sizes) == 2 && s.Op == "Conv2DBackpropInput" { // just the height and the width
		first, channels := w.positions()
		shapes[image] = []int{shapes[result][0], 0, 0, 0}
		shapes[image][channels] = shapes[filter][2]
		copy(shapes[image][first:], sizes)
	}
	_, dims, err := w.geometry(shapes[image], shapes[filter])
	if err != nil {
		return err
	}
	if want := op.Dims(dims[:w.rank]...); !want.Compatible(s.Input(result)) {
		return status.Invalidf("out_backprop has shape %s, but the convolution's output has %s", s.Input(result), want)
	}
	s.Set(0, shapes[computed]...)
	return nil
}

func convKernel(n *op.Node) (op.Kernel, error) {
	k := &convolution{computed: result}
	switch {
	case strings.Contains(n.Op, "BackpropInput"):
		k.computed = image
	case strings.Contains(n.Op, "BackpropFilter"):
		k.computed = filter
	}
	k.window, k.epilogue = op.Must(parseWindow(n)), op.Must(parseEpilogue(n))
	switch n.OutTypes[0] {
	case dense.Float32:
		return func(c *op.Call) error { return convolve[float32](k, c) }, nil
	case dense.Float64:
		return func(c *op.Call) error { return convolve[float64](k, c) }, nil
	default:
		return func(c *op.Call) error { return convolve[int64](k, c) }, nil
	}
}

// convolution is the kernel of every op of a family.
type convolution struct {
	*window
	epilogue
	computed int
}

func convolve[T conv.Number](k *convolution, c *op.Call) error {
	var tensors [3]dense.Tensor
	copy(tensors[:], c.In)
	if k.computed != result {
		tensors[k.computed] = c.Output(0)
	}
	s, dims, err := k.geometry(tensors[image].Shape(), tensors[filter].Shape())
	if err != nil {
		return err
	}
	var e gemm.Epilogue[T]
	if k.computed == result {
		if err := output(c, &k.epilogue, &e, dims[:k.rank]); err != nil {
			return err
		}
		tensors[result] = c.Out[0]
	}
	var data [3][]T
	for i, t := range tensors {
		data[i] = dense.Data[T](t)
	}
	if len(data[image]) == 0 || slices.Contains(tensors[filter].Shape(), 0) || len(data[result]) == 0 {
		if rows := len(data[k.computed]) / max(1, s.OutChannels); k.computed == result { // sums of nothing
			p := gemm.Product[T]{C: gemm.RowMajor(data[result], rows, s.OutChannels), Epilogue: e}
			p.A.Rows, p.B.Cols = rows, s.OutChannels
			p.Run()
		} else {
			clear(data[k.computed])
		}
		return nil
	}
	if err := checkPadded(&s, tensors[image].DType()); err != nil {
		return err
	}
	channels := [3]int{image: s.InChannels, result: s.OutChannels}
	for _, i := range []int{image, result} {
		if k.channelsFirst {
			data[i] = op.Scratch[T](c, len(data[i]))
			if i != k.computed {
				transposeEach(data[i], dense.Data[T](tensors[i]), channels[i], len(data[i])/s.Batch/channels[i])
			}
		}
	}
	switch k.computed {
	case image:
		conv.InputGradient(c.Stop(), &s, data[image], data[filter], data[result])
	case filter:
		conv.FilterGradient(c.Stop(), &s, data[filter], data[image], data[result])
	default:
		if k.scale != nil && s.IsDepthwise() {
			return status.Invalidf("a filter with one input channel for each group takes no scale")
		}
		forward(c.Stop(), &s, data[result], data[image], tensors[filter], e)
	}
	if i := k.computed; k.channelsFirst && i != filter {
		transposeEach(dense.Data[T](tensors[i]), data[i], len(data[i])/s.Batch/channels[i], channels[i])
	}
	return nil
}

// forward convolves with a prepared filter if that is float32 and likely to be used again.
func forward[T conv.Number](stop team.Stop, s *conv.Shape, y, x []T, w dense.Tensor, e gemm.Epilogue[T]) {
	if e32, ok := any(e).(gemm.Epilogue[float32]); ok {
		if f, ok := preparedFilter(s, w); ok {
			y32, _ := any(y).([]float32)
			x32, _ := any(x).([]float32)
			f.Forward(stop, s, y32, x32, e32)
			return
		}
	}
	conv.Forward(stop, s, y, x, dense.Data[T](weights.Plain(w)), e)
}

func preparedFilter(s *conv.Shape, w dense.Tensor) (conv.Filter, bool) {
	if !s.NeedsFilter() {
		return conv.Filter{}, false
	}
	if w.StandsFor() != nil && s.IsProduct() {
		return conv.FilterOf(weights.Packed(w)), true
	}
	type form struct {
		method           conv.Method
		channels, groups int
	}
	key := form{s.Method(), s.OutChannels, s.Groups}
	w = weights.Plain(w)
	return dense.Derived(w, key, func() conv.Filter { return *conv.Prepare(s, dense.Data[float32](w)) })
}

// transposeEach transposes each of the consecutive matrices of src.
func transposeEach[T conv.Number](dst, src []T, rows, cols int) {
	for i := 0; i < len(src); i += rows * cols {
		gemm.Copy(dst[i:], rows, gemm.RowMajor(src[i:], rows, cols).Transposed())
	}
}
