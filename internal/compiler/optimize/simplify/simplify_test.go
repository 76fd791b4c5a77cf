package simplify_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

type (
	builder = graphtest.Builder
	edge    = graph.Edge
)

func TestMergedViewsKeepTheirErrors(t *testing.T) {
	for _, c := range []struct {
		name            string
		declared, given []int
		build           func(b *builder, x edge) edge
	}{
		{"a reshape that does not fit, then another", []int{-1}, []int{8}, func(b *builder, x edge) edge {
			return b.Op("Reshape", b.Op("Reshape", x, []int{1, 4}), []int{-1, 2, 2})
		}},
		{"a squeeze that does not fit, then a reshape", []int{-1, 4}, []int{2, 4}, func(b *builder, x edge) edge {
			return b.Op("Reshape", b.Op("Squeeze", x, op.Attrs{"squeeze_dims": []int{0}}), []int{-1, 2})
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := graphtest.New(t)
			b.Outputs = []edge{c.build(b, b.Input(dense.Float32, c.declared...))}
			optimizetest.Agree(t, b, 1e-4, optest.Random(7, dense.Float32, c.given...))
		})
	}
}
