package fused

import (
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// _DenseGroup is N dense layers on one input, such as the query, key and value projections of attention. They run as
// one product, but keep their own weights and outputs, so that neither is copied. An empty bias stands for none, and
// the lists have an entry for each layer.
func init() {
	op.Define("_DenseGroup", op.Def{
		Signature: &op.Signature{
			Inputs:  append(float32s("x"), list("w", "N"), list("bias", "N")),
			Outputs: []op.Arg{list("y", "N")},
			Attrs: []op.AttrDef{
				{Name: "N", Kind: "int"},
				{Name: "activations", Kind: "list(string)"},
				{Name: "alphas", Kind: "list(float)"},
				{Name: "betas", Kind: "list(float)"},
			},
		},
		Shape: func(s *op.Infer) error {
			for i := range s.OutTypes {
				s.Set(i, op.Must(denseDims(nil, s.Dims(0), s.WithRank(1+i, 2), false))...)
			}
			return nil
		},
		Kernel: groupKernel, SelfChecking: true,
	})
}

// denseGroup is the kernel of _DenseGroup.
type denseGroup []vec.Activation

func groupKernel(n *op.Node) (op.Kernel, error) {
	count, names, alphas, betas := n.Int("N"), n.Strs("activations"), n.Floats("alphas"), n.Floats("betas")
	if count > gemm.MaxGroup || len(names) != count || len(alphas) != count || len(betas) != count {
		return nil, status.Invalidf("the attributes do not describe %d layers, of at most %d", count, gemm.MaxGroup)
	}
	g := make(denseGroup, count)
	for i := range g {
		var err error
		if g[i], err = vec.ParseActivation(names[i], alphas[i], betas[i]); err != nil {
			return nil, status.Invalidf("%w", err)
		}
	}
	return g.run, nil
}

func (g denseGroup) run(c *op.Call) error {
	var products [gemm.MaxGroup]gemm.Product[float32]
	for i, activation := range g {
		var room [6]int
		dims, err := denseDims(room[:0], c.In[0].Shape(), c.In[1+i].Shape(), false)
		if err != nil {
			return err
		}
		e := epilogue{activation: activation}
		if bias := 1 + len(g) + i; c.In[bias].Len() > 0 {
			e.bias = bias
		}
		if err := fill(c, &e, &products[i].Epilogue, dims[len(dims)-1]); err != nil {
			return err
		}
		products[i].Stop = c.Stop()
		denseOperands(&products[i], c.NewOutput(i, dims...), c.In[0], &c.In[1+i], false)
	}
	gemm.RunGroup(products[:len(g)])
	return nil
}
