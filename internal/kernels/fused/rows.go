package fused

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// These ops move data of any dtype. _Copy gives a tensor memory of its own. _Row is a view of one row, and _SetRow
// replaces one, in place if it can.
func init() {
	tensor, index := func(name string) op.Arg { return op.Arg{Name: name, TypeAttr: "T"} }, op.Arg{Name: "i", Type: dense.Int32}
	define := func(name string, shape func(*op.Infer) error, kernel op.Kernel, inputs ...op.Arg) {
		op.Define(name, op.Def{
			Signature: &op.Signature{Inputs: inputs, Outputs: []op.Arg{tensor("y")}, Attrs: []op.AttrDef{{Name: "T", Kind: "type"}}},
			Shape:     shape, Kernel: op.Always(kernel), SelfChecking: true,
		})
	}
	define("_Copy", op.LikeInput(0), func(c *op.Call) error {
		dense.Copy(c.OutputLike(0, c.In[0]), 0, c.In[0], 0, c.In[0].Len())
		return nil
	}, tensor("x"))
	define("_Row", func(s *op.Infer) error {
		s.Set(0, s.AtLeastRank(0, 1)[1:]...)
		return nil
	}, func(c *op.Call) error {
		c.SetOutput(0, c.In[0].Row(rowIndex(c)))
		return nil
	}, tensor("x"), index)
	define("_SetRow", op.LikeInput(0), func(c *op.Call) error {
		i, row := rowIndex(c), c.In[2]
		if !slices.Equal(row.Shape(), c.In[0].Shape()[1:]) {
			op.Failf("%s is not a row of %s", row.Type(), c.In[0].Type())
		}
		dense.Copy(c.CopyOf(0, 0), i*row.Len(), row, 0, row.Len())
		return nil
	}, tensor("x"), index, tensor("row"))
}

func rowIndex(c *op.Call) int {
	x, i := c.In[0], c.In[1]
	if x.Rank() == 0 || i.Rank() != 0 || i.Int(0) < 0 || i.Int(0) >= x.Dim(0) {
		op.Failf("%s is not the index of a row of %s", i, x.Type())
	}
	return i.Int(0)
}
