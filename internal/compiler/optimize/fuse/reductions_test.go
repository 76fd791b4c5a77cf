package fuse_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

var keepDims = op.Attrs{"keep_dims": true}

// reducingChains each take two matrices of one shape, and run as one kernel.
var reducingChains = []struct {
	name  string
	exact bool
	build func(b *builder, x, y edge) edge
}{
	{"RMSNorm", true, func(b *builder, x, _ edge) edge {
		scale := b.Op("Rsqrt", b.Op("AddV2", b.Op("Mean", b.Op("Square", x), -1, keepDims), 1e-6))
		return b.Op("Mul", b.Op("Mul", x, scale), weights(x.Shape().Dims[1]))
	}},
	{"L2Normalize", true, func(b *builder, x, _ edge) edge {
		return b.Op("Mul", x, b.Op("Rsqrt", b.Op("Maximum", b.Op("Sum", b.Op("Square", x), 1, keepDims), 1e-12)))
	}},
	{"LogSumExp", true, logSumExp},
	{"Softmax", true, func(b *builder, x, _ edge) edge {
		e := b.Op("Exp", b.Op("Sub", x, b.Op("Max", x, 1, keepDims)))
		return b.Op("RealDiv", e, b.Op("Sum", e, 1, keepDims))
	}},
	{"Cosine", true, func(b *builder, x, y edge) edge {
		dot := func(x, y edge) edge { return b.Op("Sum", b.Op("Mul", x, y), 1) }
		return b.Op("Mul", dot(x, y), b.Op("Rsqrt", b.Op("Mul", dot(x, x), dot(y, y))))
	}},
	{"SquaredError", false, func(b *builder, x, y edge) edge {
		return b.Op("Mean", b.Op("Square", b.Op("Sub", x, y)), []int{0, 1})
	}},
	{"ColumnDots", false, func(b *builder, x, y edge) edge { return b.Op("Sum", b.Op("Mul", x, y), 0) }},
}

// logSumExp is the graph of tf.reduce_logsumexp.
func logSumExp(b *builder, x, _ edge) edge {
	top := b.Op("Max", x, 1, keepDims)
	top = b.Op("StopGradient", b.Op("Select", b.Op("IsFinite", top), top, b.Op("ZerosLike", top)))
	return b.Op("AddV2", b.Op("Log", b.Op("Sum", b.Op("Exp", b.Op("Sub", x, top)), 1, keepDims)), top)
}

func twoMatrices(t testing.TB, build func(b *builder, x, y edge) edge, shape ...int) (*builder, []dense.Tensor) {
	b := graphtest.New(t)
	b.Outputs = edges{build(b, b.Input(dense.Float32, shape...), b.Input(dense.Float32, shape...))}
	return b, []dense.Tensor{optest.Random(1, dense.Float32, shape...), optest.Random(2, dense.Float32, shape...)}
}

func TestReductionsJoinChains(t *testing.T) {
	for _, c := range reducingChains {
		for _, shape := range [][]int{{300, 3}, {70, 384}, {17, 3000}} {
			t.Run(fmt.Sprint(c.name, shape), func(t *testing.T) {
				b, args := twoMatrices(t, c.build, shape...)
				_, want := optimizetest.Run(t, b, optimize.JIT, args...)
				f, got := optimizetest.Run(t, b, 0, args...)
				optest.Close(t, got[0], want[0], map[bool]float64{false: 1e-5}[c.exact])
				g := op.Must(f.Optimized(nil, nil))
				if diff := cmp.Diff(counts{"_Elementwise": 1}, graphtest.Count(g)); diff != "" {
					t.Errorf("ops (-want +got):\n%s\n%s", diff, g)
				}
			})
		}
	}
}

func TestLogSumExpOfInfinities(t *testing.T) {
	inf := float32(math.Inf(1))
	b, args := twoMatrices(t, logSumExp, 3, 2)
	_, got := optimizetest.Run(t, b, 0, dense.Of([]float32{-inf, -inf, inf, 0, -inf, 2}, 3, 2), args[1])
	optest.Close(t, got[0], dense.Of([]float32{-inf, inf, 2}, 3, 1), 0)
}

func TestReductionsSayWhyTheyStayOutOfChains(t *testing.T) {
	for reason, c := range map[string]struct{ shape, axes []int }{
		"not known": {[]int{op.Unknown, 4}, []int{1}}, "not neighbours": {[]int{40, 2, 40}, []int{0, 2}},
		"too few": {[]int{4, 4}, []int{0}}, "the last axes": {[]int{40, 40}, []int{0}},
	} {
		b := graphtest.New(t)
		x := b.Input(dense.Float32, c.shape...)
		b.Outputs = edges{b.Op("Sub", x, b.Op("Sum", b.Op("Square", x), c.axes, keepDims))}
		var declined []string
		f := op.Must(plan.New(b.Graph, plan.Options{}))
		op.Must(f.Optimized(nil, func(why string) { declined = append(declined, why) }))
		if len(declined) != 1 || !strings.Contains(declined[0], reason) {
			t.Errorf("axes %v of %v: declined %q, want %q", c.axes, c.shape, declined, reason)
		}
	}
}

func BenchmarkReducingChains(b *testing.B) {
	for _, c := range reducingChains {
		for _, shape := range [][]int{{4096, 16}, {128, 384}, {2048, 1024}} {
			for _, disable := range []optimize.Pass{optimize.JIT, 0} {
				b.Run(fmt.Sprintf("%s/%dx%d/jit=%t", c.name, shape[0], shape[1], disable == 0), func(b *testing.B) {
					g, args := twoMatrices(b, c.build, shape...)
					f := op.Must(plan.New(g.Graph, plan.Options{Optimize: optimize.Options{Disable: disable}}))
					env, results := op.NewEnv(b.Context()), make([]dense.Tensor, 1)
					run := func() {
						if err := f.Run(env, args, results); err != nil {
							b.Fatal(err)
						}
						(*dense.Pool)(nil).Release(results[0])
					}
					run()
					run()
					b.ReportAllocs()
					for b.Loop() {
						run()
					}
				})
			}
		}
	}
}
