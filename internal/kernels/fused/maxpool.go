package fused

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// _ZeroPaddedMaxPool is a Pad and a MaxPool. Its padding counts as zeros, where MaxPool's counts as nothing, so it runs
// that op and then raises to zero the results whose windows reach the padding.
func init() {
	op.Define("_ZeroPaddedMaxPool", op.Def{
		Signature: &op.Signature{Inputs: float32s("x"), Outputs: float32s("y"), Attrs: []op.AttrDef{
			{Name: "T", Kind: "type", Default: dense.Float32, Types: []dense.DType{dense.Float32}},
			{Name: "ksize", Kind: "list(int)"},
			{Name: "strides", Kind: "list(int)"},
			{Name: "padding", Kind: "string", Strings: []string{"EXPLICIT"}},
			{Name: "explicit_paddings", Kind: "list(int)"},
		}},
		Shape:  func(s *op.Infer) error { return op.Lookup("MaxPool").Shape(s) },
		Kernel: maxPoolKernel,
	})
}

func maxPoolKernel(n *op.Node) (op.Kernel, error) {
	pool, err := op.Lookup("MaxPool").Kernel(n)
	sizes, strides, paddings := n.Ints("ksize"), n.Ints("strides"), n.Ints("explicit_paddings")
	return func(c *op.Call) error {
		if err := pool(c); err != nil || c.Out[0].Len() == 0 {
			return err
		}
		padded := func(axis, i int) bool {
			first := i*strides[axis] - paddings[2*axis]
			return first < 0 || first+sizes[axis] > c.In[0].Dim(axis)
		}
		y, dims := data(c.Out[0]), c.Out[0].Shape()
		for row := range dims[0] * dims[1] {
			wholeRow := padded(1, row%dims[1])
			for column := range dims[2] {
				if wholeRow || padded(2, column) {
					pixel := y[(row*dims[2]+column)*dims[3]:][:dims[3]]
					vec.MaximumScalar(pixel, pixel, 0)
				}
			}
		}
		return nil
	}, err
}
