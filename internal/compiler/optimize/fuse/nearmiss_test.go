package fuse_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// A nearMiss passes one value of a pattern through one more op. On a constant, that changes the constant.
type nearMiss struct {
	op      string
	operand float32 // the second, if the op has two
}

var nearMisses = []nearMiss{
	{"Mul", 1.01}, {"Mul", -1}, {"AddV2", 0.02}, {"Abs", 0}, {"Maximum", -100}, {"Minimum", 1e13}, {"Minimum", 0.25},
}

// site is a float32 value in a graph or in a function of its library.
type site struct {
	g  *graph.Graph
	at edge
}

func sitesOf(b *builder) (sites []site) {
	graphs := []*graph.Graph{b.Graph}
	for _, name := range slices.Sorted(maps.Keys(b.Library)) {
		graphs = append(graphs, b.Library[name])
	}
	for _, g := range graphs {
		for _, n := range g.Nodes {
			if len(n.OutTypes) > 0 && n.OutTypes[0] == dense.Float32 {
				sites = append(sites, site{g, n.Out(0)})
			}
		}
	}
	return sites
}

// insert makes the first user of the site's value read it through the op. The others keep the value itself.
func (m nearMiss) insert(s site) {
	for i, user := range s.g.Nodes {
		if j := slices.Index(user.In, s.at); j >= 0 {
			operand, in := graph.NewConst("operand", dense.Scalar(m.operand)), edges{s.at}
			if len(op.Must(op.SignatureOf(m.op)).Inputs) == 2 {
				in = append(in, operand.Out(0))
			}
			added := op.Must(graph.NewNode("inserted", m.op, nil, in...))
			user.In[j], s.g.Nodes = added.Out(0), slices.Insert(s.g.Nodes, i, operand, added)
			return
		}
	}
}

func TestNearMissesOfPatternsKeepTheirOwnMeaning(t *testing.T) {
	for _, c := range graphtest.Patterns {
		x := optest.Random(7, dense.Float32, c.Input...)
		if len(c.Input) == 1 { // an activation
			x = dense.Of(optimizetest.Extremes)
		}
		build := func() *builder {
			b := graphtest.New(t)
			b.Outputs = edges{c.Build(b, b.Input(dense.Float32, x.Shape()...))}
			return b
		}
		t.Run(c.Name, func(t *testing.T) {
			agree(t, build(), x)
			for i := range sitesOf(build()) {
				misses := nearMisses
				if x.Len() > 1000 { // large ones take turns
					misses = misses[i%len(misses):][:1]
				}
				for _, miss := range misses {
					b := build()
					s := sitesOf(b)[i]
					miss.insert(s)
					if optimizetest.Agree(t, b, 2e-3, x); t.Failed() {
						t.Fatalf("with %v after %s", miss, s.at)
					}
				}
			}
		})
	}
}

// TestConstantsAroundALayerKeepTheirEffect has inputs that pick rows of the weights, so that the sums are exact.
func TestConstantsAroundALayerKeepTheirEffect(t *testing.T) {
	picks := dense.Of([]float32{1, 0, 0, 1, 0, 0}, 3, 2)
	for _, c := range []struct {
		name  string
		w     []float32
		build func(b *builder, y edge) edge
		want  []float32
	}{
		{"an epsilon after a bias", []float32{0.3, 0.3}, func(b *builder, y edge) edge {
			return b.Op("AddV2", b.Op("Sub", y, 0.3), 1e-9)
		}, []float32{1e-9, 1e-9, -0.3}},
		{"rounding by a large constant", []float32{0.3, 1.4}, func(b *builder, y edge) edge {
			return b.Op("Sub", b.Op("AddV2", b.Op("AddV2", y, 0.3), 12582912.0), 12582912.0)
		}, []float32{1, 2, 0}},
		{"an epsilon after a residual", []float32{0.3, 0.7}, func(b *builder, y edge) edge {
			return b.Op("AddV2", b.Op("AddV2", y, dense.Of([]float32{-0.3, -0.7, 0}, 3, 1)), 1e-9)
		}, []float32{1e-9, 1e-9, 1e-9}},
		{"a large constant first", []float32{0.3, 1.4}, func(b *builder, y edge) edge {
			return b.Op("Sub", b.Op("AddV2", y, 12582912.0), 12582912.0)
		}, []float32{0, 1, 0}},
		{"a quotient", []float32{41, 82}, func(b *builder, y edge) edge { return b.Op("RealDiv", y, 41.0) }, []float32{1, 2, 0}},
		{"a large mean", []float32{10000.125, 10000.375}, func(b *builder, y edge) edge {
			return b.Op("Mul", b.Op("Sub", y, 10000.25), 24.0)
		}, []float32{-3, 3, -240006}},
		{"a small mean of whole numbers", []float32{7, 7}, func(b *builder, y edge) edge {
			return b.Op("AddV2", b.Op("Mul", b.Op("Sub", y, 7.0), 1.1), 0.01)
		}, []float32{0.01, 0.01, float32(-7*float32(1.1)) + 0.01}},
		{"a negative factor on zero", []float32{0.3, 0.7}, func(b *builder, y edge) edge {
			return b.Op("Mul", y, -2.0)
		}, []float32{-0.6, -1.4, float32(math.Copysign(0, -1))}},
		{"a vast factor", []float32{1e20, 0.7}, func(b *builder, y edge) edge {
			return b.Op("Mul", y, 0x1p80)
		}, []float32{float32(math.Inf(1)), 0.7 * 0x1p80, 0}},
		{"vast weights", []float32{1.1e36, 0.7}, func(b *builder, y edge) edge {
			return b.Op("Mul", y, 1024.0)
		}, []float32{float32(math.Inf(1)), 0.7 * 1024, 0}},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := graphtest.New(t)
			b.Outputs = edges{c.build(b, b.Op("MatMul", b.Input(dense.Float32, 3, 2), dense.Of(c.w, 2, 1)))}
			if _, got := optimizetest.Run(t, b, 0, picks); !dense.Equal(got[0], dense.Of(c.want, 3, 1)) {
				t.Errorf("got %s, want %v", got[0], c.want)
			}
		})
	}
}

func TestAnEpsilonWrittenForEachChannelStaysApart(t *testing.T) {
	b := graphtest.New(t)
	differences, epsilon := dense.Of([]float32{0.3, 0.7, -0.3, -0.7}, 2, 2), dense.Of([]float32{1e-9, 1e-9})
	b.Outputs = edges{b.Op("AddV2", b.Op("MatMul", b.Input(dense.Float32, 2, 2), differences), epsilon)}
	_, got := optimizetest.Run(t, b, 0, dense.Of([]float32{1, 1, 2, 2}, 2, 2))
	optest.Close(t, got[0], dense.Of([]float32{1e-9, 1e-9, 1e-9, 1e-9}, 2, 2), 0)
}

func TestManySmallFactorsDoNotWipeOutWeights(t *testing.T) {
	b := graphtest.New(t)
	y := b.Op("MatMul", b.Input(dense.Float32, 1, 1), dense.Of([]float32{0.3}, 1, 1))
	for range 11 {
		y = b.Op("Mul", y, 0x1p-15)
	}
	b.Outputs = edges{y}
	_, got := optimizetest.Run(t, b, 0, dense.Of([]float32{0x1p120}, 1, 1))
	optest.Close(t, got[0], dense.Of([]float32{0.3 * 0x1p-45}, 1, 1), 0)
}

func TestPaddedZerosMeetAnInfiniteWeight(t *testing.T) {
	for name, filter := range map[string][]int{"DepthwiseConv2dNative": {2, 2, 2, 1}, "Conv2D": {2, 2, 1, 2}} {
		b := graphtest.New(t)
		padded := b.Op("Pad", b.Input(dense.Float32, 1, 1, 1, 2), dense.Of([]int32{0, 0, 1, 1, 1, 1, 0, 0}, 4, 2))
		w := dense.Of([]float32{float32(math.Inf(1)), 1, 1, 1, 1, 1, 1, 1}, filter...)
		b.Outputs = edges{b.Op(name, padded, w, op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "VALID"})}
		agree(t, b, dense.Of([]float32{1, 1}, 1, 1, 1, 2))
	}
}

func TestBatchNormSubtractsALargeMeanFirst(t *testing.T) {
	b := graphtest.New(t)
	vector := func(v float32) dense.Tensor { return dense.Of([]float32{v}) }
	b.Outputs = edges{b.Op("FusedBatchNormV3", b.Input(dense.Float32, 1, 1, 2, 1), vector(1.1), vector(0.25), vector(1e6),
		vector(0), op.Attrs{"is_training": false, "epsilon": float32(1e-3)})}
	_, got := optimizetest.Run(t, b, 0, dense.Of([]float32{1e6, 1e6 + 1}, 1, 1, 2, 1))
	optest.Close(t, got[0], dense.Of([]float32{0.25, float32(0.25 + 1.1/math.Sqrt(1e-3))}, 1, 1, 2, 1), 1e-6)
}
