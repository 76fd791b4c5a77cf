package fused

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/conv"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/product"
	"github.com/runnel-ml/runnel/internal/op"
)

// separableOp is a _DepthwiseConv with a multiplier of 1, after a 1x1 _Conv if expand is set, and before another if
// there is a layer more. Its operands are the filter and the bias of each layer, and then the last layer's residual if
// that attribute is set. The lists have an entry for each layer, and the window is that of the depthwise one.
const separableOp = "_SeparableConv"

func init() {
	op.Define(separableOp, op.Def{
		Signature: &op.Signature{
			Inputs: []op.Arg{
				{Name: "x", Type: dense.Float32}, {Name: "operands", Type: dense.Float32, NumberAttr: "N"},
			},
			Outputs: []op.Arg{{Name: "y", Type: dense.Float32}},
			Attrs: append([]op.AttrDef{
				{Name: "N", Kind: "int"},
				{Name: "expand", Kind: "bool"},
				{Name: "residual", Kind: "bool"},
				{Name: "activations", Kind: "list(string)"},
				{Name: "alphas", Kind: "list(float)"},
				{Name: "betas", Kind: "list(float)"},
				{Name: "scales", Kind: "list(tensor)"}, // empty for a layer that has none, as the depthwise one must
			}, windowAttrs...),
		},
		Shape: func(s *op.Infer) error {
			k := op.Must(parseSeparable(s.Node))
			_, dims, err := k.shapes(func(i int) []int { return s.WithRank(i, 4) })
			s.Set(0, dims[:4]...)
			return err
		},
		Kernel: func(n *op.Node) (op.Kernel, error) { return op.Must(parseSeparable(n)).run, nil },

		SelfChecking: true,
	})
}

type separable struct {
	*product.Window
	layers []epilogue // the filter of each is the input before its bias
	middle int        // which of them is the depthwise one
}

func parseSeparable(n *op.Node) (*separable, error) {
	w, err := product.ParseWindow(n)
	if err != nil {
		return nil, err
	}
	k := &separable{Window: w}
	names, alphas, betas := n.Strs("activations"), n.Floats("alphas"), n.Floats("betas")
	scales, _ := n.Attrs["scales"].([]dense.Tensor)
	operands := 2 * len(names)
	if n.Bool("residual") {
		operands++
	}
	if n.Bool("expand") {
		k.middle = 1
	}
	if after := len(names) - k.middle; after < 1 || after > 2 || operands != n.Int("N") || len(alphas) != len(names) ||
		len(betas) != len(names) || len(scales) != len(names) || scales[k.middle].Len() > 0 {
		return nil, status.Invalidf("%d operands and the attributes do not describe %d layers", n.Int("N"), len(names))
	}
	for i, name := range names {
		activation, err := vec.ParseActivation(name, alphas[i], betas[i])
		if err != nil {
			return nil, status.Invalidf("%w", err)
		}
		k.layers = append(k.layers, epilogue{bias: 2 + 2*i, activation: activation})
		if scales[i].Len() > 0 {
			k.layers[i].scale = data(scales[i].As(dense.Float32))
		}
	}
	if n.Bool("residual") {
		k.layers[len(names)-1].residual = operands
	}
	return k, nil
}

// shapes checks the input and the filters, and returns the depthwise convolution and the shape of the output.
func (k *separable) shapes(input func(int) []int) (s conv.Shape, dims [product.MaxRank]int, err error) {
	if len(input(0)) != 4 {
		return s, dims, status.Invalidf("x must have rank 4, but has shape %s", dense.FormatShape(input(0)))
	}
	copy(dims[:], input(0))
	for i, layer := range k.layers {
		w, want := input(layer.bias-1), [4]int{1, 1, dims[3], op.Unknown}
		if i == k.middle {
			want = [4]int{op.Unknown, op.Unknown, dims[3], 1}
		}
		if !slices.EqualFunc(w, want[:], op.CompatibleDims) || slices.Contains(w, 0) {
			return s, dims, status.Invalidf("the filter of layer %d has shape %s, want %s and not empty",
				i, dense.FormatShape(w), dense.FormatShape(want[:]))
		}
		if i != k.middle {
			dims[3] = w[3]
		} else if s, dims, err = k.Geometry(dims[:4], w); err != nil {
			return s, dims, err
		}
	}
	return s, dims, nil
}

func (k *separable) run(c *op.Call) error {
	s, dims, err := k.shapes(func(i int) []int { return c.In[i].Shape() })
	if err != nil {
		return err
	}
	block := conv.Separable{Shape: s, Stop: c.Stop()}
	for i := range k.layers {
		e, layer := &k.layers[i], [...]*conv.Layer{&block.Expand, &block.Depthwise, &block.Project}[i+1-k.middle]
		w, channels := c.In[e.bias-1], s.OutChannels
		if i < len(k.layers)-1 {
			err = fill(c, e, &layer.Epilogue, channels)
		} else {
			channels = dims[3]
			err = output(c, e, &layer.Epilogue, dims[:4])
		}
		if err != nil {
			return err
		}
		if layer.Weights = gemm.RowMajor(data(w), dense.Count(w.Shape())/channels, channels); i != k.middle {
			layer.Packed = product.Packed(&w, &gemm.Product[float32]{B: layer.Weights})
		}
	}
	y := c.Out[0]
	if y.Len() == 0 {
		return nil
	}
	if c.In[0].Len() == 0 {
		return status.Invalidf("x has the empty shape %s", dense.FormatShape(c.In[0].Shape()))
	}
	block.Forward(data(y), data(c.In[0]))
	return nil
}
