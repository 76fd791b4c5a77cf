package fuse_test

import (
	"math"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func TestHalfLayersAreTheirFloat32Twins(t *testing.T) {
	for _, half := range []dense.DType{dense.Float16, dense.BFloat16} {
		x, w, bias := weights(1, 3, 3, 32).As(half), weights(32, 32).As(half), weights(32).As(half)
		build := func(dtype dense.DType) *builder {
			b, w := graphtest.New(t), w.As(dtype)
			y := filtered(b, b.Input(dtype, x.Shape()...), b.Op("Identity", w.Reshape([]int{1, 1, 32, 32})))
			y = b.Op("MatMul", b.Op("Reshape", b.Op("Relu", y), []int{9, 32}), w)
			b.Outputs = edges{b.Op("AddV2", y, bias.As(dtype))}
			return b
		}
		_, want := optimizetest.Run(t, build(dense.Float32), 0, x.As(dense.Float32))
		_, got := optimizetest.Run(t, build(half), 0, x)
		optest.Close(t, got[0], want[0].As(half), 0)

		g, forms := optimizetest.Optimized(t, build(half), optimize.Options{}), map[any]bool{}
		for _, n := range g.Nodes {
			if n.Is("_Conv", "_Dense") {
				forms[n.In[1].Fact().Value.Pointer()] = true
			}
		}
		if diff := cmp.Diff(counts{"Cast": 2, "_Conv": 1, "Reshape": 1, "_Dense": 1}, graphtest.Count(g)); diff != "" || len(forms) != 1 {
			t.Errorf("want two whole layers that share one constant, between two Casts:\n%s", g)
		}
	}
}

func TestACastOfTheGraphsOwnStillRounds(t *testing.T) {
	b, w := graphtest.New(t), weights(32, 32).As(dense.Float16)
	cast := func(e edge, to dense.DType) edge { return b.Op("Cast", e, op.Attrs{"DstT": to}) }
	y := cast(b.Op("MatMul", b.Input(dense.Float16, 1, 32), w), dense.Float32)
	y = cast(b.Op("AddV2", b.Op("Abs", y), 1e5), dense.Float16)
	b.Outputs = edges{cast(b.Op("Mul", y, dense.Scalar(0.25).As(dense.Float16)), dense.Float32)}
	_, got := optimizetest.Run(t, b, 0, weights(1, 32).As(dense.Float16))
	if v := got[0].Float(0); !math.IsInf(v, 1) {
		t.Errorf("got %v, want the infinity that float16 makes of 1e5", v)
	}
}
