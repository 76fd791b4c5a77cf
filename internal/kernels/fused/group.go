package fused

import (
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/weights"
	"github.com/runnel-ml/runnel/internal/op"
)

// _DenseGroup is N dense layers on one input, such as the query, key and value projections of attention. They run as
// one product, but keep their own weights and outputs, so that neither is copied. An empty bias stands for none.
func init() {
	op.Define("_DenseGroup", op.Def{
		Signature: layersSignature(list("y", "N")),
		Shape: func(s *op.Infer) error {
			for i := range s.OutTypes {
				s.Set(i, op.Must(denseDims(nil, s.Dims(0), weights.WithRank(s, 1+i, 2), false))...)
			}
			return nil
		},
		Kernel: groupKernel, SelfChecking: true,
	})
}

// denseGroup is the kernel of _DenseGroup.
type denseGroup []vec.Activation

func groupKernel(n *op.Node) (op.Kernel, error) {
	g := denseGroup(op.Must(layerActivations(n)))
	if len(g) > gemm.MaxGroup {
		return nil, status.Invalidf("there are %d layers, and may be at most %d", len(g), gemm.MaxGroup)
	}
	return g.run, nil
}

// layersSignature is that of an op made of N dense layers.
func layersSignature(output op.Arg) *op.Signature {
	return &op.Signature{
		Inputs:  append(float32s("x"), op.Arg{Name: "w", TypeListAttr: WeightsAttr}, list("bias", "N")),
		Outputs: []op.Arg{output},
		Attrs:   []op.AttrDef{{Name: "N", Kind: "int"}, weightsAttr("list(type)"), structAttr[[]vec.Activation]("activations")},
	}
}

// layerActivations returns the activation of each layer of such an op.
func layerActivations(n *op.Node) ([]vec.Activation, error) {
	activations := op.Get[[]vec.Activation](n.Attrs, "activations")
	if len(activations) == 0 || len(activations) != n.Int("N") || len(n.InTypes) != 1+2*len(activations) {
		return nil, status.Invalidf("%d activations and the weights do not describe %d layers", len(activations), n.Int("N"))
	}
	return activations, nil
}

func (g denseGroup) run(c *op.Call) error {
	var products [gemm.MaxGroup]gemm.Product[float32]
	for i, activation := range g {
		var room [6]int
		dims, err := denseDims(room[:0], c.In[0].Shape(), weights.Shape(c.In[1+i]), false)
		if err != nil {
			return err
		}
		bias := 1 + len(g) + i
		e := Epilogue{Bias: c.In[bias].Len() > 0, Activation: activation}
		e.fill(c, bias, &products[i].Epilogue, dims[len(dims)-1])
		products[i].Stop = c.Stop()
		denseOperands(&products[i], c.NewOutput(i, dims...), c.In[0], &c.In[1+i], false)
	}
	gemm.RunGroup(products[:len(g)])
	return nil
}
