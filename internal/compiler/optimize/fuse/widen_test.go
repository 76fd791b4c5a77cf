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

// normedLayers has a float32 scale between two half-precision layers, and returns its narrowed result too.
func normedLayers(b *builder, half dense.DType) (y, narrow edge) {
	w := weights(32, 32).As(half)
	y = b.Op("Cast", b.Op("MatMul", b.Input(half, 3, 32), w), op.Attrs{"DstT": dense.Float32})
	narrow = b.Op("Cast", b.Op("Mul", y, 1.1), op.Attrs{"DstT": half})
	return b.Op("MatMul", b.Op("Tanh", narrow), w), narrow
}

func TestACastBetweenHalfLayersRoundsOnlyIfCastAgain(t *testing.T) {
	for _, half := range []dense.DType{dense.Float16, dense.BFloat16} {
		b := graphtest.New(t)
		y, _ := normedLayers(b, half)
		b.Outputs = edges{y}
		g := optimizetest.Optimized(t, b, optimize.Options{Disable: optimize.JIT})
		if graphtest.Count(g)["Cast"] != 2 {
			t.Errorf("want Casts only for the input and the output:\n%s", g)
		}

		b = graphtest.New(t)
		y, narrow := normedLayers(b, half)
		b.Outputs = edges{y, b.Op("Cast", b.Op("Reshape", narrow, []int{-1}), op.Attrs{"DstT": dense.Float32})}
		_, got := optimizetest.Run(t, b, 0, weights(3, 32).As(half))
		optest.Close(t, got[1], got[1].As(half).As(dense.Float32), 0)
	}
}

func TestActivationsWithHalfConstants(t *testing.T) {
	for _, half := range []dense.DType{dense.Float16, dense.BFloat16} {
		for slope, unfused := range map[float64]int{-1 / math.Sqrt2: 0, -0.711: 1} {
			b := graphtest.New(t)
			times := func(e edge, v float64) edge { return b.Op("Mul", e, dense.Scalar(v).As(half)) }
			x := b.Op("MatMul", b.Input(half, 3, 32), weights(32, 32).As(half))
			b.Outputs = edges{b.Op("Mul", times(x, 0.5), b.Op("Erfc", times(x, slope)))}
			if g := optimizetest.Optimized(t, b, optimize.Options{Disable: optimize.JIT}); graphtest.Count(g)["Erfc"] != unfused {
				t.Errorf("want %d Erfc with a slope of %v in %v:\n%s", unfused, slope, half, g)
			}
		}
	}
}
