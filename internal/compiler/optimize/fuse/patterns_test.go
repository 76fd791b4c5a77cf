package fuse_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

type (
	builder = graphtest.Builder
	edge    = graph.Edge
	edges   = []graph.Edge
	counts  = map[string]int
)

var weights, positive = graphtest.Weights, graphtest.Positive

func TestPatternsFuseAndKeepTheirMeaning(t *testing.T) {
	for _, c := range graphtest.Patterns {
		t.Run(c.Name, func(t *testing.T) {
			b := graphtest.New(t)
			b.Outputs = edges{c.Build(b, b.Input(dense.Float32, c.Input...))}
			x := optest.Random(7, dense.Float32, c.Input...)
			_, want := optimizetest.Run(t, b, optimize.All, x)
			f, got := optimizetest.Run(t, b, optimize.JIT, x)
			optest.Close(t, got[0], want[0], 1e-5)
			g := op.Must(f.Optimized(nil, nil))
			if diff := cmp.Diff(c.Optimized, graphtest.Count(g)); diff != "" {
				t.Errorf("ops (-want +got):\n%s\n%s", diff, g)
			}
		})
	}
}

func TestFusedOpsMergeByTheirAttributesAndPrintThem(t *testing.T) {
	b := graphtest.New(t)
	x := b.Input(dense.Float32, 7)
	b.Outputs = edges{
		b.Op("Maximum", b.Op("Minimum", x, 6.0), 1.0), b.Op("ClipByValue", x, 1.0, 6.0), b.Op("ClipByValue", x, 1.0, 5.0),
	}
	g := optimizetest.Optimized(t, b, optimize.Options{})
	if g.Outputs[0] != g.Outputs[1] || g.Outputs[0] == g.Outputs[2] {
		t.Errorf("only the first two results are the same:\n%s", g)
	}
	if want := "{activation=(kind=clamp alpha=1 beta=6)}"; !strings.Contains(g.String(), want) {
		t.Errorf("want %s in\n%s", want, g)
	}
}
