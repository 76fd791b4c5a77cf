package contract

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/conv"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/kernels/internal/product"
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
				Shape: product.ConvShape, Kernel: convKernel, SelfChecking: true,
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

func backpropShape(s *op.Infer, computed int) error {
	w := op.Must(product.ParseWindow(s.Node))
	s.Set(0, op.UnknownDims(w.Rank)...)
	s.WithRank(computed, 1)
	var shapes [3][]int
	for i := range shapes {
		if i == computed {
			shapes[i] = s.ShapeValue(i)
		} else {
			shapes[i] = s.WithRank(i, w.Rank)
		}
	}
	if sizes := shapes[image]; len(sizes) == 2 && s.Op == "Conv2DBackpropInput" { // just the height and the width
		first, channels := w.Positions()
		shapes[image] = []int{shapes[result][0], 0, 0, 0}
		shapes[image][channels] = shapes[filter][2]
		copy(shapes[image][first:], sizes)
	}
	_, dims, err := w.Geometry(shapes[image], shapes[filter])
	if err != nil {
		return err
	}
	if want := op.Dims(dims[:w.Rank]...); !want.Compatible(s.Input(result)) {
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
	k.Window = op.Must(product.ParseWindow(n))
	switch n.OutTypes[0] {
	case dense.Float32:
		return func(c *op.Call) error { return convolve[float32](k, c) }, nil
	case dense.Float64:
		return func(c *op.Call) error { return convolve[float64](k, c) }, nil
	case dense.Int32, dense.Uint32:
		return func(c *op.Call) error { return convolve[int32](k, c) }, nil
	default:
		return func(c *op.Call) error { return convolve[int64](k, c) }, nil
	}
}

// convolution is the kernel of every op of a family.
type convolution struct {
	*product.Window
	computed int
}

func convolve[T conv.Number](k *convolution, c *op.Call) error {
	var tensors [3]dense.Tensor
	copy(tensors[:], c.In)
	if k.computed != result {
		tensors[k.computed] = c.Output(0)
	}
	s, dims, err := k.Geometry(tensors[image].Shape(), tensors[filter].Shape())
	if err != nil {
		return err
	}
	if k.computed == result {
		tensors[result] = c.NewOutput(0, dims[:k.Rank]...)
	}
	var data [3][]T
	for i, t := range tensors {
		data[i] = dense.Data[T](t)
	}
	if len(data[image]) == 0 || slices.Contains(tensors[filter].Shape(), 0) || len(data[result]) == 0 {
		clear(data[k.computed]) // sums of nothing
		return nil
	}
	if err := product.CheckPadded(&s, tensors[image].DType()); err != nil {
		return err
	}
	channels := [3]int{image: s.InChannels, result: s.OutChannels}
	for _, i := range []int{image, result} {
		if k.ChannelsFirst {
			data[i] = op.Scratch[T](c, len(data[i]))
			if i != k.computed {
				product.TransposeEach(data[i], dense.Data[T](tensors[i]), channels[i], len(data[i])/s.Batch/channels[i])
			}
		}
	}
	switch k.computed {
	case image:
		conv.InputGradient(c.Stop(), &s, data[image], data[filter], data[result])
	case filter:
		conv.FilterGradient(c.Stop(), &s, data[filter], data[image], data[result])
		if k.Rank == 5 { // where TensorFlow does not pad the image
			conv.DropPadding(c.Stop(), &s, data[filter], data[image], data[result])
		}
	default:
		err = product.Convolve(c.Stop(), &s, data[result], data[image], tensors[filter], gemm.Epilogue[T]{})
	}
	if i := k.computed; k.ChannelsFirst && i != filter {
		product.TransposeEach(dense.Data[T](tensors[i]), data[i], len(data[i])/s.Batch/channels[i], channels[i])
	}
	return err
}
