package loops_test

import (
	"fmt"
	"testing"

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
)

var weights = graphtest.Weights

func TestLoopsComputeNothingCostlyThatTheyMayNotNeed(t *testing.T) {
	float32s := op.Attrs{"element_dtype": dense.Float32}
	for name, build := range map[string]func(b *builder, times, x edge) edge{
		"a vast Fill": func(b *builder, times, x edge) edge {
			return b.Repeat(times, func(b *builder, s edges) edges {
				return edges{b.Op("Sum", b.Op("Mul", b.Op("Fill", []int{1 << 20, 1 << 20}, s[2]), s[1]), []int{0, 1}), s[2]}
			}, x, x)[0]
		},
		"a vast list": func(b *builder, times, x edge) edge {
			list := b.Repeat(times, func(b *builder, s edges) edges {
				return edges{b.Op("TensorListSetItem", s[1], s[0], b.Op("Fill", []int{64}, s[2])), s[2]}
			}, b.Op("TensorListReserve", []int{64}, 1<<30, float32s), x)[0]
			return b.Op("AddV2", x, b.Op("Sum", b.Op("TensorListGetItem", list, 5, []int{64}, float32s), 0))
		},
		"products on a long sequence": func(b *builder, times, x edge) edge {
			steps := b.Op("TensorListFromTensor", b.Op("Fill", []int{1 << 18, 1, 2}, x), -1)
			return b.Repeat(times, func(b *builder, s edges) edges {
				item := b.Op("TensorListGetItem", s[2], s[0], -1, float32s)
				return edges{b.Op("Sum", b.Op("MatMul", item, weights(2, 1<<16)), []int{0, 1}), s[2]}
			}, x, steps)[0]
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := graphtest.New(t)
			b.Outputs = edges{build(b, b.Input(dense.Int32), b.Input(dense.Float32))}
			_, got := optimizetest.Run(t, b, 0, dense.Scalar[int32](0), dense.Scalar[float32](3))
			optest.Close(t, got[0], dense.Scalar[float32](3), 0)
		})
	}
}

func TestAListOfOpenShapeStaysOpenAfterALoop(t *testing.T) {
	float32s := op.Attrs{"element_dtype": dense.Float32}
	for _, steps := range []int{0, 2, 3} {
		t.Run(fmt.Sprint(steps), func(t *testing.T) {
			b := graphtest.New(t)
			list := b.Repeat(steps, func(b *builder, s edges) edges {
				return edges{b.Op("TensorListSetItem", s[1], s[0], s[2]), s[2]}
			}, b.Op("TensorListReserve", -1, 3, float32s), b.Input(dense.Float32, 2))[0]
			longer := b.Op("TensorListSetItem", list, 1, weights(5))
			b.Outputs = edges{b.Op("TensorListGetItem", longer, 1, -1, float32s)}
			if steps < 3 { // the reader settles the shape of an item that was never set
				b.Outputs = append(b.Outputs, b.Op("TensorListGetItem", list, 2, []int{4}, float32s))
			}
			_, want := optimizetest.Run(t, b, optimize.All, weights(2))
			_, got := optimizetest.Run(t, b, 0, weights(2))
			for i := range want {
				optest.Close(t, got[i], want[i], 0)
			}
		})
	}
}

// mapRows collects the tanh of each row of x in a list.
func mapRows(b *builder, x edge) edge {
	float32s := op.Attrs{"element_dtype": dense.Float32}
	list := b.Repeat(3, func(b *builder, s edges) edges {
		row := b.Op("TensorListGetItem", s[1], s[0], -1, float32s)
		return edges{s[1], b.Op("TensorListSetItem", s[2], s[0], b.Op("Tanh", row))}
	}, b.Op("TensorListFromTensor", x, -1), b.Op("TensorListReserve", -1, 3, float32s))[1]
	return b.Op("TensorListStack", list, -1, float32s)
}

func TestListsKeepResultsAndErrors(t *testing.T) {
	for _, c := range []struct {
		name            string
		declared, given []int
		build           func(b *builder, x edge) edge
	}{
		{"a list of empty items", []int{3, -1, 2}, []int{3, 0, 2}, mapRows},
		{"a list of scalars", []int{3}, []int{3}, mapRows},
		{"a list of the wrong length", []int{-1, 2}, []int{3, 2}, func(b *builder, x edge) edge {
			attrs := op.Attrs{"element_dtype": dense.Float32, "num_elements": 2}
			return b.Op("TensorListStack", b.Op("TensorListFromTensor", x, -1), -1, attrs)
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := graphtest.New(t)
			b.Outputs = []edge{c.build(b, b.Input(dense.Float32, c.declared...))}
			optimizetest.Agree(t, b, 1e-4, optest.Random(7, dense.Float32, c.given...))
		})
	}
}
