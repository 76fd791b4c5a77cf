package optimize_test

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/op"
)

func message(field protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, field, protowire.BytesType), slices.Concat(parts...))
}

func number(field protowire.Number, v int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(v))
}

func TestConfigure(t *testing.T) {
	rewrite := func(parts ...[]byte) []byte { return message(10, message(10, parts...)) }
	for name, c := range map[string]struct {
		config []byte
		want   optimize.Options
	}{
		"empty":   {nil, optimize.Options{Disable: optimize.Loops}},
		"toggles": {rewrite(number(3, 2), number(9, 1), number(17, 40)), optimize.Options{Disable: optimize.Fold, MinNodes: 40}},
		"memory":  {rewrite(number(4, 5), number(17, -1)), optimize.Options{Disable: optimize.Loops, Recompute: true}},
		"list":    {rewrite(message(100, []byte("loop"))), optimize.Options{Disable: optimize.All &^ (optimize.Loops | optimize.JIT)}},
		"all off": {message(10, message(10, number(19, 1)), message(3, number(5, -1))), optimize.Options{Disable: optimize.All}},
	} {
		got := optimize.Options{Disable: optimize.Loops}
		err := got.Configure(c.config)
		if err != nil || got.Disable != c.want.Disable || got.MinNodes != c.want.MinNodes || got.Recompute != c.want.Recompute {
			t.Errorf("%s: got %+v and %v, want %+v", name, got, err, c.want)
		}
	}
	if err := new(optimize.Options).Configure([]byte("\x52\x09short")); err == nil {
		t.Error("a truncated message was accepted")
	}
}

func optimized(t *testing.T, b *builder, options optimize.Options) *graph.Graph {
	t.Helper()
	settings := optimize.Settings{Options: options}
	return op.Must(optimize.Specialize(op.Must(optimize.General(op.Must(graph.Link(b.Graph, b.Library)), settings)), nil, settings))
}

func TestSmallGraphsAreLeftAlone(t *testing.T) {
	b := graphtest.New(t)
	b.Outputs = edges{b.Op("AddV2", 1, 2)}
	for minNodes, want := range map[int]int{3: 0, 4: 1} {
		if got := graphtest.Count(optimized(t, b, optimize.Options{MinNodes: minNodes}))["AddV2"]; got != want {
			t.Errorf("with a minimum of %d nodes, %d sums are left", minNodes, got)
		}
	}
}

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
		if g := optimized(t, b, optimize.Options{Recompute: recompute}); graphtest.Count(g)["Relu"] != want {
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
	for _, n := range optimized(t, b, optimize.Options{}).Nodes {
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
	g := optimized(t, b, optimize.Options{})
	if ints, floats := g.Outputs[0].Node.Device, g.Outputs[1].Node.Device; ints != "/job:a/device:CPU:0" || floats != "/job:a/device:GPU:1" {
		t.Errorf("integers are on %s and floats on %s", ints, floats)
	}
}
