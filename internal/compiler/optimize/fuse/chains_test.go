package fuse_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func TestChainsOfMixedDTypes(t *testing.T) {
	const side = 70
	as := func(b *builder, x edge, dtype dense.DType) edge { return b.Op("Cast", x, op.Attrs{"DstT": dtype}) }
	ids := func(b *builder, x edge) edge { return as(b, b.Op("Mul", x, 100.0), dense.Int32) }
	lenient, one := op.Attrs{"incompatible_shape_error": false}, counts{"_Elementwise": 1}
	for name, c := range map[string]struct {
		want  counts
		build func(b *builder, x, v edge) edge
	}{
		"mask": {one, func(b *builder, x, v edge) edge {
			return b.Op("SelectV2", b.Op("LogicalNot", b.Op("Less", x, v)), b.Op("Neg", x), v)
		}},
		"ids": {one, func(b *builder, x, _ edge) edge {
			return as(b, b.Op("NotEqual", b.Op("FloorMod", ids(b, x), 7), 0, lenient), dense.Float64)
		}},
		"halves": {one, func(b *builder, x, v edge) edge {
			h := as(b, x, dense.Float16)
			return as(b, b.Op("Tanh", b.Op("Mul", b.Op("AddV2", h, as(b, v, dense.Float16)), h)), dense.Float32)
		}},
		"zeros and ones": {one, func(b *builder, x, v edge) edge {
			return b.Op("SelectV2", b.Op("Less", v, 0.0), b.Op("ZerosLike", x), b.Op("OnesLike", x))
		}},
		"count": {one, func(b *builder, x, v edge) edge { return b.Op("Sum", as(b, b.Op("Less", x, v), dense.Float32), 1) }},
		"unknown divisor": {counts{"_Elementwise": 2, "FloorDiv": 1}, func(b *builder, x, v edge) edge {
			return b.Op("FloorDiv", ids(b, x), ids(b, b.Op("Exp", v)))
		}},
		"rows": {counts{"Less": 1, "Select": 1, "Neg": 1}, func(b *builder, x, v edge) edge {
			return b.Op("Select", b.Op("Less", v, 0.0), x, b.Op("Neg", x))
		}},
		"shapes that differ": {counts{"Equal": 1, "Neg": 1}, func(b *builder, x, _ edge) edge {
			return b.Op("Equal", b.Op("Neg", x), weights(side+1), lenient)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			b := graphtest.New(t)
			b.Outputs = edges{c.build(b, b.Input(dense.Float32, side, side), b.Input(dense.Float32, side))}
			args := []dense.Tensor{optest.Random(1, dense.Float32, side, side), optest.Random(2, dense.Float32, side)}
			_, want := optimizetest.Run(t, b, optimize.JIT, args...)
			f, got := optimizetest.Run(t, b, 0, args...)
			optest.Close(t, got[0], want[0], 0)
			g := op.Must(f.Optimized(nil, nil))
			if diff := cmp.Diff(c.want, graphtest.Count(g)); diff != "" {
				t.Errorf("ops (-want +got):\n%s\n%s", diff, g)
			}
		})
	}
}
