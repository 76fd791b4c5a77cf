package fused

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/kernels/internal/variables"
	"github.com/runnel-ml/runnel/internal/op"
)

// MaxApplied is the most variables that _ApplyProgram takes.
const MaxApplied = 4

// _ApplyProgram runs a Program whose first inputs are the values of some variables, and whose outputs replace those in
// place. No step may read a value after the one that replaces it.
func init() {
	least := 1
	op.Define("_ApplyProgram", op.Def{
		Signature: &op.Signature{
			Stateful: true,
			Inputs:   []op.Arg{{Name: "variables", Type: dense.Resource, NumberAttr: "N"}, {Name: "inputs", TypeListAttr: "Tin"}},
			Attrs: []op.AttrDef{
				{Name: "N", Kind: "int", Min: &least}, {Name: "Tin", Kind: "list(type)"}, structAttr[Program]("program"),
			},
		},
		Shape: op.ScalarOutputs, SelfChecking: true, Kernel: applyProgramKernel,
	})
}

func applyProgramKernel(n *op.Node) (op.Kernel, error) {
	p, count := op.Get[Program](n.Attrs, "program"), n.Int("N")
	if p.Inputs != len(n.InTypes) || p.Inputs > MaxProgramInputs || len(p.Outputs) != count || count > MaxApplied {
		return nil, status.Invalidf("a program of %d inputs and %d outputs cannot have N=%d and Tin=%v",
			p.Inputs, len(p.Outputs), count, n.InTypes[count:])
	}
	types := slices.Concat(p.outputTypes(), n.InTypes[count:])
	chain, err := loop.NewChain(types, p.Steps, p.Outputs, p.Axes)
	return func(c *op.Call) error {
		var held [MaxApplied]*op.Variable
		var values [MaxApplied]dense.Tensor
		for i := range count {
			held[i] = variables.Of(c, i, types[i])
		}
		return variables.UpdateAll(c, held[:count], dense.Tensor{}, values[:count], func() error {
			return chain.Overwrite(c, values[:count], c.In[count:])
		})
	}, err
}
