package fused

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/product"
	"github.com/runnel-ml/runnel/internal/op"
)

// The fused layers compute activation(product(x, w) + bias + residual) in float32. Their extra inputs are the bias,
// one number per output channel, and then the residual, of the output's shape; each is present if its attribute says
// so. The optimizer emits them after gradients are taken, so they have none.
//
// A convolution may also have a scale: a factor on the product in each output channel, so that a batch norm needs no
// scaled copy of the weights.

var windowAttrs = []op.AttrDef{
	{Name: "strides", Kind: "list(int)"},
	{Name: "padding", Kind: "string", Strings: []string{"SAME", "VALID", "EXPLICIT"}},
	{Name: "explicit_paddings", Kind: "list(int)", Default: []int{}},
	{Name: "dilations", Kind: "list(int)", Default: []int{1, 1, 1, 1}},
}

func init() {
	for _, name := range []string{"_Conv", "_DepthwiseConv"} {
		sig := fusedSignature(windowAttrs...)
		if name == "_Conv" {
			sig.Attrs = append(sig.Attrs, op.AttrDef{Name: "scale", Kind: "tensor", Default: dense.Tensor{}})
		}
		op.Define(name, op.Def{Signature: sig, Shape: product.ConvShape, Kernel: convKernel, SelfChecking: true})
	}
	op.Define("_Dense", op.Def{
		Signature: fusedSignature(op.AttrDef{Name: "transpose_b", Kind: "bool", Default: false}),
		Shape: func(s *op.Infer) error {
			s.Set(0, op.Must(denseDims(nil, s.Dims(0), s.WithRank(1, 2), s.Bool("transpose_b")))...)
			return nil
		},
		Kernel: denseKernel, SelfChecking: true,
	})
}

func fusedSignature(attrs ...op.AttrDef) *op.Signature {
	return &op.Signature{
		Inputs: []op.Arg{
			{Name: "x", Type: dense.Float32}, {Name: "w", Type: dense.Float32},
			{Name: "extras", Type: dense.Float32, NumberAttr: "N"},
		},
		Outputs: []op.Arg{{Name: "y", Type: dense.Float32}},
		Attrs: append([]op.AttrDef{
			{Name: "N", Kind: "int"},
			{Name: "bias", Kind: "bool", Default: false},
			{Name: "residual", Kind: "bool", Default: false},
			{Name: "activation", Kind: "string", Default: ""},
			{Name: "alpha", Kind: "float", Default: float32(0)},
			{Name: "beta", Kind: "float", Default: float32(0)},
		}, attrs...),
	}
}

// An epilogue says which inputs are the bias and the residual, or 0 for none.
type epilogue struct {
	bias, residual int
	activation     vec.Activation
	scale          []float32 // nil for none
}

func parseEpilogue(n *op.Node) (e epilogue, err error) {
	if scale := n.Tensor("scale"); scale.Len() > 0 {
		e.scale = data(scale.As(dense.Float32))
	}
	extras := 0
	if n.Bool("bias") {
		e.bias, extras = 2, 1
	}
	if n.Bool("residual") {
		e.residual, extras = 2+extras, extras+1
	}
	if extras != n.Int("N") {
		return e, status.Invalidf("bias and residual call for %d extra inputs, but there are %d", extras, n.Int("N"))
	}
	if e.activation, err = vec.ParseActivation(n.Str("activation"), n.Float("alpha"), n.Float("beta")); err != nil {
		return e, status.Invalidf("%w", err)
	}
	return e, nil
}

// fill gives to the scale, the activation and the bias of a layer.
func fill(c *op.Call, e *epilogue, to *gemm.Epilogue[float32], channels int) error {
	to.Activation, to.Scale = e.activation, e.scale
	if e.scale != nil && len(e.scale) != channels {
		return status.Invalidf("the scale has %d elements, but there are %d channels", len(e.scale), channels)
	}
	if e.bias != 0 {
		if to.Bias = data(c.In[e.bias]); len(to.Bias) != channels {
			return status.Invalidf("the bias has %d elements, but there are %d channels", len(to.Bias), channels)
		}
	}
	return nil
}

// output is fill for an op's last layer. It also allocates the output, over the residual if that is no longer needed.
func output(c *op.Call, e *epilogue, to *gemm.Epilogue[float32], dims []int) error {
	if err := fill(c, e, to, dims[len(dims)-1]); err != nil {
		return err
	}
	if e.residual != 0 {
		residual := c.In[e.residual]
		if !slices.Equal(residual.Shape(), dims) {
			return status.Invalidf("the residual has shape %s, but the output has %s",
				dense.FormatShape(residual.Shape()), dense.FormatShape(dims))
		}
		to.Residual = data(residual)
		aliased := func(t dense.Tensor) bool { return t.Len() > 0 && &data(t)[0] == &to.Residual[0] }
		if residual.Len() > 0 && !slices.ContainsFunc(c.In[:e.residual], aliased) {
			c.InPlace(e.residual, 0)
			return nil
		}
	}
	c.NewOutput(0, dims...)
	return nil
}

// denseDims appends to dst the shape of the product of x, of any rank, with the matrix w.
func denseDims(dst, x, w []int, transposed bool) ([]int, error) {
	if len(x) == 0 {
		return nil, status.Invalidf("x must have rank 1 or more, but is a scalar")
	}
	_, n, err := product.Dims([]int{1, x[len(x)-1]}, w, false, transposed)
	return append(append(dst, x[:len(x)-1]...), n), err
}

// denseLayer is the kernel of _Dense.
type denseLayer struct {
	epilogue
	transposed bool
}

func denseKernel(n *op.Node) (op.Kernel, error) {
	e, err := parseEpilogue(n)
	return (&denseLayer{e, n.Bool("transpose_b")}).run, err
}

func (l *denseLayer) run(c *op.Call) error {
	var room [6]int
	x, w := c.In[0], c.In[1]
	dims, err := denseDims(room[:0], x.Shape(), w.Shape(), l.transposed)
	if err != nil {
		return err
	}
	p := gemm.Product[float32]{Stop: c.Stop()}
	if err := output(c, &l.epilogue, &p.Epilogue, dims); err != nil {
		return err
	}
	denseOperands(&p, c.Out[0], x, &c.In[1], l.transposed)
	p.Run()
	return nil
}

// denseOperands sets the operands of p for a layer whose shapes denseDims has checked.
func denseOperands(p *gemm.Product[float32], y, x dense.Tensor, w *dense.Tensor, transposed bool) {
	rows := dense.Count(y.Shape()[:y.Rank()-1])
	product.View(&p.B, data(*w), w.Dim(0), w.Dim(1), transposed)
	product.View(&p.A, data(x), rows, p.B.Rows, false)
	product.View(&p.C, data(y), rows, p.B.Cols, false)
	p.Packed = product.Packed(w, p)
}

func convKernel(n *op.Node) (op.Kernel, error) {
	w, e := op.Must(product.ParseWindow(n)), op.Must(parseEpilogue(n))
	return func(c *op.Call) error {
		s, dims, err := w.Geometry(c.In[0].Shape(), c.In[1].Shape())
		if err != nil {
			return err
		}
		var then gemm.Epilogue[float32]
		if err := output(c, &e, &then, dims[:w.Rank]); err != nil {
			return err
		}
		return product.Convolve(c.Stop(), &s, data(c.Out[0]), data(c.In[0]), c.In[1], then)
	}, nil
}
