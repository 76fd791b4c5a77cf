package loops_test

import (
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/op"
)

func TestOnlyLayersThatFeedThemselvesStayInALoop(t *testing.T) {
	const width = 192
	layer := func(b *builder, x edge, scale float64) edge {
		return b.Op("MatMul", x, b.Op("Mul", weights(width, width), scale))
	}
	row := func(b *builder, s edges) edge { return b.Op("GatherV2", s[1], s[0], 0) }
	for _, c := range []struct {
		name  string
		steps int
		stay  int
		step  func(b *builder, s edges) (first, second edge) // s is the counter, the sequence and two states
	}{
		{"a running total", 6, 0, func(b *builder, s edges) (edge, edge) {
			return b.Op("AddV2", s[2], layer(b, row(b, s), 0.1)), s[3]
		}},
		{"an activated total", 6, 0, func(b *builder, s edges) (edge, edge) {
			return b.Op("Tanh", b.Op("AddV2", s[2], layer(b, row(b, s), 0.1))), s[2]
		}},
		{"layers around a scan", 6, 0, func(b *builder, s edges) (edge, edge) {
			x := row(b, s)
			scan := b.Op("Maximum", s[2], layer(b, layer(b, x, 0.1), 0.05))
			flat := b.Op("Reshape", b.Op("Mul", scan, b.Op("Cast", s[0], op.Attrs{"DstT": dense.Float32})), []int{1, 2, width})
			return scan, b.Op("Mul", s[3], b.Op("Sin", b.Op("AddV2", x, layer(b, b.Op("Reshape", flat, []int{2, width}), 0.01))))
		}},
		{"transposed weights on one row", 6, 0, func(b *builder, s edges) (edge, edge) {
			y := b.Op("MatMul", b.Op("Reshape", row(b, s), []int{1, 2 * width}), weights(width, 2*width), op.Attrs{"transpose_b": true})
			return b.Op("Maximum", s[2], b.Op("Relu", b.Op("BiasAdd", y, weights(width)))), s[3]
		}},
		{"a layer on the turn before", 6, 0, func(b *builder, s edges) (edge, edge) {
			return row(b, s), layer(b, s[2], 0.1)
		}},
		{"a projection of a recurrence", 6, 1, func(b *builder, s edges) (edge, edge) {
			hidden := b.Op("Sin", layer(b, b.Op("Mul", s[2], row(b, s)), 0.05))
			return hidden, b.Op("Maximum", s[3], layer(b, hidden, 0.1))
		}},
		{"a cycle over two turns", 6, 2, func(b *builder, s edges) (edge, edge) {
			return layer(b, b.Op("Sin", s[3]), 0.05), layer(b, s[2], 0.1)
		}},
		{"a turn that fails", 7, 0, func(b *builder, s edges) (edge, edge) {
			return b.Op("AddV2", s[2], layer(b, row(b, s), 0.1)), s[3]
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := graphtest.New(t)
			state := b.Input(dense.Float32, 2, width)
			b.Outputs = b.Repeat(c.steps, func(b *builder, s edges) edges {
				first, second := c.step(b, s)
				return edges{s[1], first, second}
			}, b.Input(dense.Float32, 6, 2, width), state, state)
			optimizetest.Agree(t, b, 1e-3, weights(2, width), weights(6, 2, width))

			g, stay := optimizetest.Optimized(t, b, optimize.Options{}), 0
			g.Walk(func(body *graph.Graph) {
				if body != g {
					stay += len(slices.DeleteFunc(slices.Clone(body.Nodes), func(n *graph.Node) bool { return n.Op != "_Dense" }))
				}
			})
			if stay != c.stay {
				t.Errorf("%d layers are in loops, want %d:\n%s", stay, c.stay, g)
			}
		})
	}
}
