package loops_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/op"
)

// recurrence is a loop and its gradient, as TensorFlow writes them.
type recurrence struct {
	forward, backward any // how often each runs
	limit             int // of the lists
	readsSum          bool
}

func (c recurrence) build(b *builder) {
	float32s := op.Attrs{"element_dtype": dense.Float32}
	x, w := b.Input(dense.Float32, 2, 3), b.Input(dense.Float32, 3, 3)
	empty := b.Op("EmptyTensorList", -1, c.limit, float32s)
	forward := b.Repeat(c.forward, func(b *builder, s edges) edges {
		y := b.Op("Tanh", b.Op("MatMul", s[1], s[2]))
		push := func(list, item edge) edge { return b.Op("TensorListPushBack", list, item) }
		return edges{y, s[2], push(s[3], s[1]), push(s[4], s[2]), push(s[5], y)}
	}, x, w, empty, empty, empty)
	b.Outputs = b.Repeat(c.backward, func(b *builder, s edges) edges {
		pop := func(list edge) edges { return b.Node("TensorListPopBack", list, -1, float32s).Outs() }
		x, w, y := pop(s[4]), pop(s[5]), pop(s[6])
		dz := b.Op("TanhGrad", y[1], s[1])
		dx := b.Op("MatMul", dz, w[1], op.Attrs{"transpose_b": true})
		if c.readsSum {
			dx = b.Op("AddV2", dx, s[3])
		}
		dw := b.Op("AddN", s[2], b.Op("MatMul", x[1], dz, op.Attrs{"transpose_a": true}))
		return edges{dx, dw, b.Op("AddN", s[3], b.Op("BiasAddGrad", dz)), x[0], w[0], y[0]}
	}, forward[0], w, b.Edge(weights(3)), forward[2], forward[3], forward[4])[:3]
}

func TestGradientsOfLoops(t *testing.T) {
	for name, c := range map[string]struct {
		recurrence
		pops, stacks int
	}{
		"as TensorFlow writes it":  {recurrence{4, 4, 4, false}, 0, 3},
		"a sum that the loop uses": {recurrence{4, 4, -1, true}, 0, 3},
		"fewer pops":               {recurrence{4, 3, 4, false}, 3, 2},
		"more pops":                {recurrence{4, 5, 4, false}, 3, 2},
		"full lists":               {recurrence{4, 4, 3, false}, 3, 2},
		"no turns":                 {recurrence{0, 0, 4, false}, 3, 0},
	} {
		t.Run(name, func(t *testing.T) {
			b := graphtest.New(t)
			c.build(b)
			optimizetest.Agree(t, b, 1e-5, weights(2, 3), weights(3, 3))
			g := optimizetest.Optimized(t, b, optimize.Options{})
			if count := graphtest.Count(g); count["TensorListPopBack"] != c.pops || count["_SetRow"] != c.stacks {
				t.Errorf("want %d lists and %d stacks in\n%s", c.pops, c.stacks, g)
			}
		})
	}
}
