package fuse_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func TestHalfWeightsAreWidenedOnce(t *testing.T) {
	for _, dtype := range []dense.DType{dense.Float16, dense.BFloat16} {
		b, x, w := graphtest.New(t), weights(1, 3, 3, 32).As(dtype), weights(32, 32).As(dtype)
		y := filtered(b, b.Input(dtype, x.Shape()...), b.Op("Identity", w.Reshape([]int{1, 1, 32, 32})))
		y = b.Op("MatMul", b.Op("Reshape", b.Op("Relu", y), []int{9, 32}), w)
		b.Outputs = edges{b.Op("AddV2", y, weights(32).As(dtype))}
		_, want := optimizetest.Run(t, b, optimize.All, x)
		_, got := optimizetest.Run(t, b, 0, x)
		optest.Close(t, got[0], want[0], 0)

		g, forms := optimizetest.Optimized(t, b, optimize.Options{}), map[any]bool{}
		for _, n := range g.Nodes {
			if n.Is("_Conv", "_Dense") {
				forms[n.In[1].Fact().Value.Pointer()] = true
			}
		}
		if count := graphtest.Count(g); count["_Conv"] != 1 || count["_Dense"] != 1 || count["Cast"] != 4 || len(forms) != 1 {
			t.Errorf("want two layers that share one constant, each between two Casts:\n%s", g)
		}
	}
}
