package schedule_test

import (
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
)

type edges = []graph.Edge

func TestRecomputation(t *testing.T) {
	b := graphtest.New(t)
	x := b.Input(dense.Float32, 100, 100)
	activation := b.Op("Relu", x)
	y := activation
	for range 10 {
		y = b.Op("Softmax", y)
	}
	b.Outputs = edges{b.Op("ConcatV2", y, activation, x, 0)}
	for recompute, want := range map[bool]int{false: 1, true: 2} {
		if g := optimizetest.Optimized(t, b, optimize.Options{Recompute: recompute}); graphtest.Count(g)["Relu"] != want {
			t.Errorf("with recomputation %v:\n%s", recompute, g)
		}
	}
}

func TestLargeTemporariesAreMadeLateAndConsumedEarly(t *testing.T) {
	b := graphtest.New(t)
	x := b.Input(dense.Float32, 1, 100)
	wide := edges{b.Op("Tile", x, []int{100, 1}), b.Op("Tile", x, []int{200, 1})}
	b.Outputs = edges{b.Op("Sum", wide[0], 0), b.Op("Sum", wide[1], 0)}
	var order []string
	for _, n := range optimizetest.Optimized(t, b, optimize.Options{}).Nodes {
		if n.Is("Tile", "Sum") {
			order = append(order, n.Op)
		}
	}
	if want := []string{"Tile", "Sum", "Tile", "Sum"}; !slices.Equal(order, want) {
		t.Errorf("the order is %v, want %v", order, want)
	}
}

func TestShapeArithmeticLeavesTheGPU(t *testing.T) {
	b := graphtest.New(t)
	b.Outputs = edges{b.Op("Neg", b.Input(dense.Int32, 2)), b.Op("Neg", b.Input(dense.Float32, 2))}
	for _, e := range b.Outputs {
		e.Node.Device = "/job:a/device:GPU:1"
	}
	g := optimizetest.Optimized(t, b, optimize.Options{})
	if ints, floats := g.Outputs[0].Node.Device, g.Outputs[1].Node.Device; ints != "/job:a/device:CPU:0" || floats != "/job:a/device:GPU:1" {
		t.Errorf("integers are on %s and floats on %s", ints, floats)
	}
}
