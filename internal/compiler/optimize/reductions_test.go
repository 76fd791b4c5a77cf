package optimize_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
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
				_, want := runWith(t, b, optimize.JIT, args...)
				f, got := runWith(t, b, 0, args...)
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
	_, got := runWith(t, b, 0, dense.Of([]float32{-inf, -inf, inf, 0, -inf, 2}, 3, 2), args[1])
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
		op.Must(f.Optimized(nil, func(d optimize.Decline) { declined = append(declined, d.String()) }))
		if len(declined) != 1 || !strings.Contains(declined[0], reason) {
			t.Errorf("axes %v of %v: declined %q, want %q", c.axes, c.shape, declined, reason)
		}
	}
}

// randomChain returns a graph of element-wise ops and reductions whose sizes lie on both sides of the JIT's thresholds.
func (g generator) randomChain(t *testing.T) (*builder, []dense.Tensor) {
	shape := []int{1 << 20}
	for dense.Count(shape) > 70000 {
		shape = make([]int, 1+g.IntN(4))
		for i := range shape {
			shape[i] = []int{1, 2, 3, 8, 20, 33, 100, 300, 1030, 2100, 17000}[g.IntN(11)]
		}
	}
	b := graphtest.New(t)
	var values edges
	var args []dense.Tensor
	for i := range 4 {
		dims := slices.Clone(shape[g.IntN(len(shape)+1)*min(i, 1)*g.IntN(2):])
		for axis := range dims {
			if g.IntN(8) < 2*i {
				dims[axis] = 1
			}
		}
		values = append(values, b.Input(dense.Float32, dims...))
		args = append(args, optest.Random(g.Uint64(), dense.Float32, dims...))
	}
	value := func() edge { return values[max(g.IntN(len(values)), g.IntN(len(values)))] }
	from := g.IntN(len(shape))
	to := max(from+1+g.IntN(len(shape)-from), len(shape)*g.IntN(2))
	for range 3 + g.IntN(25) {
		x, y := value(), value()
		both, err := op.Broadcast(nil, x.Shape().Dims, y.Shape().Dims)
		switch kind := g.IntN(8); {
		case kind < 2 && x.Shape().Rank() == len(shape):
			axes := []int{0, 1, 2, 3}[from:to]
			if g.IntN(10) == 0 {
				axes = []int{g.IntN(len(shape))}
			}
			name := g.pick("Sum", "Mean", "Max", "Min", "Prod")
			// These keep the results near 1, and far from the cancellation that would magnify their rounding.
			if count := float64(dense.Count(shape[from:to])); name == "Sum" {
				x = b.Op("Mul", x, 1/count)
			} else if name == "Prod" {
				x = b.Op("Sub", 1.0, b.Op("Abs", b.Op("Mul", b.Op("Tanh", x), min(1, 10/count))))
			}
			y = b.Op(name, x, axes, op.Attrs{"keep_dims": g.IntN(4) > 0})
		case kind < 6 && err == nil && dense.Count(both) <= 70000:
			y = b.Op(g.pick("AddV2", "Sub", "Mul", "Maximum", "MulNoNan"), x, y)
		case kind == 6:
			y = b.Op("Sub", 0.5, x)
		default:
			y = b.Op(g.pick("Tanh", "Neg", "Relu"), x)
		}
		if values = append(values, y); g.IntN(6) == 0 {
			b.Outputs = append(b.Outputs, y)
		}
	}
	b.Outputs = append(b.Outputs, values[len(values)-1])
	return b, args
}

func TestRandomChainsMeanTheSameFusedOnAnyThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	const seeds = 400
	reducing := 0
	for seed := range uint64(seeds) {
		b, args := generator{Rand: rand.New(rand.NewPCG(seed, 1))}.randomChain(t)
		runtime.GOMAXPROCS(1)
		_, want := runWith(t, b, optimize.All, args...)
		f, got := runWith(t, b, 0, args...)
		runtime.GOMAXPROCS(3)
		_, again := runWith(t, b, 0, args...)
		for i := range want {
			optest.Close(t, got[i], want[i], 2e-4)
			optest.Close(t, again[i], got[i], 0)
		}
		text := op.Must(f.Optimized(nil, nil)).String()
		if t.Failed() {
			t.Fatalf("seed %d:\n%s\nbecame\n%s", seed, f.Source(), text)
		}
		if strings.Contains(text, " axes=") {
			reducing++
		}
	}
	if reducing < seeds/4 {
		t.Errorf("only %d of %d graphs had a chain that reduces", reducing, seeds)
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
