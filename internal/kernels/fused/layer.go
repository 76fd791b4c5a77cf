package fused

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/product"
	"github.com/runnel-ml/runnel/internal/kernels/weights"
	"github.com/runnel-ml/runnel/internal/op"
)

// An Epilogue is what a layer does with its product: activation(product(x, w)*Scale + bias + residual). The bias, one
// number for each output channel, and the residual, of the output's shape, are the inputs that follow w.
type Epilogue struct {
	Scale          []float32 // for each channel of a _Conv, so that a batch norm needs no scaled copy of the weights; or nil
	Bias, Residual bool
	Activation     vec.Activation
}

// EpilogueOf returns the epilogue of a _Dense, a _Conv or a _DepthwiseConv, and the zero one of any other op.
func EpilogueOf(n *op.Node) Epilogue { return op.Get[Epilogue](n.Attrs, "epilogue") }

var windowAttrs = []op.AttrDef{
	{Name: "strides", Kind: "list(int)"},
	{Name: "padding", Kind: "string", Strings: []string{"SAME", "VALID", "EXPLICIT"}},
	{Name: "explicit_paddings", Kind: "list(int)", Default: []int{}},
	{Name: "dilations", Kind: "list(int)", Default: []int{1, 1, 1, 1}},
}

func init() {
	for _, name := range []string{"_Conv", "_DepthwiseConv"} {
		op.Define(name, op.Def{
			Signature: layerSignature(windowAttrs...), Shape: product.ConvShape, Kernel: convKernel, SelfChecking: true,
		})
	}
	op.Define("_Dense", op.Def{
		Signature: layerSignature(op.AttrDef{Name: "transpose_b", Kind: "bool", Default: false}),
		Shape: func(s *op.Infer) error {
			s.Set(0, op.Must(denseDims(nil, s.Dims(0), weights.WithRank(s, 1, 2), s.Bool("transpose_b")))...)
			return nil
		},
		Kernel: denseKernel, SelfChecking: true,
	})
}

func layerSignature(attrs ...op.AttrDef) *op.Signature {
	return &op.Signature{
		Inputs:  append(float32s("x"), op.Arg{Name: "w", TypeAttr: WeightsAttr}, list("extras", "N")),
		Outputs: float32s("y"),
		Attrs: append([]op.AttrDef{{Name: "N", Kind: "int"}, weightsAttr("type"), structAttr[Epilogue]("epilogue")},
			attrs...),
	}
}

// inputs counts the bias and the residual.
func (e *Epilogue) inputs() (n int) {
	for _, present := range []bool{e.Bias, e.Residual} {
		if present {
			n++
		}
	}
	return n
}

func checkedEpilogue(n *op.Node) (Epilogue, error) {
	e := EpilogueOf(n)
	if e.inputs() != n.Int("N") {
		return e, status.Invalidf("bias and residual call for %d extra inputs, but there are %d", e.inputs(), n.Int("N"))
	}
	if e.Scale != nil && n.Op != "_Conv" && n.Op != "_JoinedConv" {
		return e, status.Invalidf("only a _Conv takes a scale")
	}
	return e, checkHandles(n)
}

// fill sets all of to but the residual. The bias, if there is one, is the given input.
func (e *Epilogue) fill(c *op.Call, bias int, to *gemm.Epilogue[float32], channels int) {
	to.Activation, to.Scale = e.Activation, e.Scale
	if e.Scale != nil && len(e.Scale) != channels {
		op.Failf("the scale has %d elements, but there are %d channels", len(e.Scale), channels)
	}
	if e.Bias {
		if to.Bias = data(c.In[bias]); len(to.Bias) != channels {
			op.Failf("the bias has %d elements, but there are %d channels", len(to.Bias), channels)
		}
	}
}

// output is fill for an op's last layer. It also allocates the output, over the residual if that is no longer needed.
func (e *Epilogue) output(c *op.Call, bias int, to *gemm.Epilogue[float32], dims []int) {
	e.fill(c, bias, to, dims[len(dims)-1])
	if last := len(c.In) - 1; e.Residual {
		residual := c.In[last]
		if !slices.Equal(residual.Shape(), dims) {
			op.Failf("the residual has shape %s, but the output has %s",
				dense.FormatShape(residual.Shape()), dense.FormatShape(dims))
		}
		to.Residual = data(residual)
		aliased := func(t dense.Tensor) bool {
			return t.Len() > 0 && !weights.IsHandle(t) && &data(t)[0] == &to.Residual[0]
		}
		if residual.Len() > 0 && !slices.ContainsFunc(c.In[:last], aliased) {
			c.InPlace(last, 0)
			return
		}
	}
	c.NewOutput(0, dims...)
}

// denseDims appends to dst the shape of the product of x, of any rank, with the matrix w.
func denseDims(dst, x, w []int, transposed bool) ([]int, error) {
	if len(x) == 0 {
		return nil, status.Invalidf("x must have rank 1 or more, but is a scalar")
	}
	_, n, err := product.Dims([]int{1, x[len(x)-1]}, w, false, transposed)
	return append(append(dst, x[:len(x)-1]...), n), err
}

func denseKernel(n *op.Node) (op.Kernel, error) {
	e, transposed := op.Must(checkedEpilogue(n)), n.Bool("transpose_b")
	return func(c *op.Call) error {
		var room [6]int
		x, w := c.In[0], c.In[1]
		dims, err := denseDims(room[:0], x.Shape(), weights.Shape(w), transposed)
		if err != nil {
			return err
		}
		p := gemm.Product[float32]{Stop: c.Stop()}
		e.output(c, 2, &p.Epilogue, dims)
		denseOperands(&p, c.Out[0], x, &c.In[1], transposed)
		p.Run()
		return nil
	}, nil
}

// denseOperands sets the operands of p for a layer whose shapes denseDims has checked.
func denseOperands(p *gemm.Product[float32], y, x dense.Tensor, w *dense.Tensor, transposed bool) {
	rows := dense.Count(y.Shape()[:y.Rank()-1])
	product.View(&p.A, data(x), rows, x.Dim(-1), false)
	product.View(&p.C, data(y), rows, y.Dim(-1), false)
	denseWeights(p, w, transposed)
}

// denseWeights sets the right operand of p, which has its others.
func denseWeights(p *gemm.Product[float32], w *dense.Tensor, transposed bool) {
	if weights.IsHandle(*w) {
		p.Packed = weights.Packed(*w)
		return
	}
	product.View(&p.B, data(*w), w.Dim(0), w.Dim(1), transposed)
	p.Packed = product.PackedWeights(w, p)
}

func convKernel(n *op.Node) (op.Kernel, error) {
	w, e := op.Must(product.ParseWindow(n)), op.Must(checkedEpilogue(n))
	return func(c *op.Call) error {
		s, dims, err := w.Geometry(c.In[0].Shape(), weights.Shape(c.In[1]))
		if err != nil {
			return err
		}
		var then gemm.Epilogue[float32]
		e.output(c, 2, &then, dims[:w.Rank])
		return product.Convolve(c.Stop(), &s, data(c.Out[0]), data(c.In[0]), c.In[1], then)
	}, nil
}
