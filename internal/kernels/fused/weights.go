package fused

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// WeightsAttr says which weights of an op are tensors, and which are handles from package weights.
const WeightsAttr = "Tw"

func weightsAttr(kind string) op.AttrDef {
	return op.AttrDef{Name: WeightsAttr, Kind: kind, Types: []dense.DType{dense.Float32, dense.Resource}}
}

// TakesHandle reports whether input i of n is weights that may be given as a handle.
func TakesHandle(n *op.Node, i int) bool {
	switch n.Op {
	case "_Dense", "_Conv", "_JoinedConv":
		return i == 1 && !n.Bool("transpose_b")
	case "_DenseGroup", "_DenseStack":
		return 1 <= i && i <= n.Int("N")
	case "_SeparableConv":
		return i%2 == 1 && i/2 != depthwiseLayer(n) && i/2 < len(EpiloguesOf(n))
	}
	return false
}

func checkHandles(n *op.Node) error {
	for i, dtype := range n.InTypes {
		if dtype == dense.Resource && !TakesHandle(n, i) {
			return status.Invalidf("input %d must be a tensor, not a handle", i)
		}
	}
	return nil
}
