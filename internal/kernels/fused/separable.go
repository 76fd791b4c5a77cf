package fused

import (
	"cmp"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/conv"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/kernels/internal/product"
	"github.com/runnel-ml/runnel/internal/kernels/weights"
	"github.com/runnel-ml/runnel/internal/op"
)

// _SeparableConv is a _DepthwiseConv with a multiplier of 1, after a 1x1 _Conv if expand is set, and before another if
// there is an epilogue more. Its operands are the filter and the bias of each layer, and then any residual of the last.
// The window is that of the depthwise layer.
func init() {
	op.Define("_SeparableConv", op.Def{
		Signature: &op.Signature{
			Inputs: append(float32s("x"), op.Arg{Name: "operands", TypeListAttr: WeightsAttr}), Outputs: float32s("y"),
			Attrs: append([]op.AttrDef{
				weightsAttr("list(type)"), {Name: "expand", Kind: "bool"}, structAttr[[]Epilogue]("epilogues"),
			}, windowAttrs...),
		},
		Shape: func(s *op.Infer) error {
			k := op.Must(parseSeparable(s.Node))
			_, dims, err := k.shapes(func(i int) []int { return weights.WithRank(s, i, 4) })
			s.Set(0, dims[:4]...)
			return err
		},
		Kernel: func(n *op.Node) (op.Kernel, error) { return op.Must(parseSeparable(n)).run, nil },

		SelfChecking: true,
	})
}

type separable struct {
	*product.Window
	layers []Epilogue
	middle int // which of them is the depthwise one
}

// EpiloguesOf returns the epilogue of each layer of a _SeparableConv, or the only one of a single layer.
func EpiloguesOf(n *op.Node) []Epilogue {
	if n.Op != "_SeparableConv" {
		return []Epilogue{EpilogueOf(n)}
	}
	return op.Get[[]Epilogue](n.Attrs, "epilogues")
}

func depthwiseLayer(n *op.Node) int {
	if n.Bool("expand") {
		return 1
	}
	return 0
}

func parseSeparable(n *op.Node) (*separable, error) {
	w, err := product.ParseWindow(n)
	k := &separable{Window: w, layers: EpiloguesOf(n), middle: depthwiseLayer(n)}
	operands, after, valid := len(k.layers), len(k.layers)-k.middle, true
	for i, e := range k.layers {
		operands += e.inputs()
		valid = valid && e.Bias && (!e.Residual || i == len(k.layers)-1) && (e.Scale == nil || i != k.middle)
	}
	if !valid || after < 1 || after > 2 || operands != len(n.InTypes)-1 {
		return nil, status.Invalidf("%d operands and the attributes do not describe %d layers", len(n.InTypes)-1, len(k.layers))
	}
	return k, cmp.Or(err, checkHandles(n))
}

// shapes checks the input and the filters, and returns the depthwise convolution and the shape of the output.
func (k *separable) shapes(input func(int) []int) (s conv.Shape, dims [product.MaxRank]int, err error) {
	if len(input(0)) != 4 {
		return s, dims, status.Invalidf("x must have rank 4, but has shape %s", dense.FormatShape(input(0)))
	}
	copy(dims[:], input(0))
	for i := range k.layers {
		w, want := input(1+2*i), [4]int{1, 1, dims[3], op.Unknown}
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
	s, dims, err := k.shapes(func(i int) []int { return weights.Shape(c.In[i]) })
	if err != nil {
		return err
	}
	block := conv.Separable{Shape: s, Stop: c.Stop()}
	for i := range k.layers {
		e, layer := &k.layers[i], [...]*conv.Layer{&block.Expand, &block.Depthwise, &block.Project}[i+1-k.middle]
		w, channels := c.In[1+2*i], s.OutChannels
		if i < len(k.layers)-1 {
			e.fill(c, 2+2*i, &layer.Epilogue, channels)
		} else {
			channels = dims[3]
			e.output(c, 2+2*i, &layer.Epilogue, dims[:4])
		}
		layer.Weights = gemm.RowMajor[float32](nil, dense.Count(weights.Shape(w))/channels, channels)
		if weights.IsHandle(w) {
			layer.Packed = weights.Packed(w)
		} else if layer.Weights.Data = data(w); i != k.middle {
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
