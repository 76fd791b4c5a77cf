package optimize_test

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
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
		var config tfpb.ConfigProto
		err := tfpb.Unmarshal(c.config, &config)
		got.Configure(&config)
		if err != nil || got.Disable != c.want.Disable || got.MinNodes != c.want.MinNodes || got.Recompute != c.want.Recompute {
			t.Errorf("%s: got %+v and %v, want %+v", name, got, err, c.want)
		}
	}
}

func TestSmallGraphsAreLeftAlone(t *testing.T) {
	b := graphtest.New(t)
	b.Outputs = edges{b.Op("AddV2", 1, 2)}
	for minNodes, want := range map[int]int{3: 0, 4: 1} {
		if got := graphtest.Count(optimizetest.Optimized(t, b, optimize.Options{MinNodes: minNodes}))["AddV2"]; got != want {
			t.Errorf("with a minimum of %d nodes, %d sums are left", minNodes, got)
		}
	}
}
