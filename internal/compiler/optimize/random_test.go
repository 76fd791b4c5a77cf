package optimize_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

type (
	builder = graphtest.Builder
	edge    = graph.Edge
	edges   = []graph.Edge
)

// side is the size of both axes of every value in a random graph, so that any op can follow any other.
const side = 4

// A generator makes graphs of one of two kinds. A smooth one has values from [-1, 1) and continuous ops, and the
// optimizer may change its rounding. A harsh one has extreme values, quotients and steps, but whole weights, which give
// the optimizer no leave to change a bit.
type generator struct {
	*rand.Rand
	harsh bool
	depth int
}

var harshValues = slices.Concat(optimizetest.Extremes, []float32{0, 0, 1, 1, -1, 2, 0.5, 6, 41, 82, 1e-8, 1e4, 12582912, 1e-38})

func (g generator) pick(names ...string) string { return names[g.IntN(len(names))] }

func (g generator) tensor(dims ...int) dense.Tensor {
	t, rarity := optest.Random(g.Uint64(), dense.Float32, dims...), 1+g.IntN(6)
	for i := range t.Len() {
		if g.harsh && (t.Len() == 1 || g.IntN(rarity) == 0) {
			dense.Data[float32](t)[i] = harshValues[g.IntN(len(harshValues))]
		}
	}
	return t
}

func (g generator) constant() any {
	shapes := [][]int{{}, {}, {side}, {1, side}, {side, 1}, {side, side}}
	if g.IntN(4) == 0 {
		return float64(g.IntN(3))
	}
	return g.tensor(shapes[g.IntN(len(shapes))]...)
}

func (g generator) weights() dense.Tensor {
	if !g.harsh {
		return optest.Random(g.Uint64(), dense.Float32, side, side)
	}
	w := make([]float32, side*side) // at most two terms in each sum, so that their order does not matter
	for range 2 {
		for row, column := range g.Perm(side) {
			w[row*side+column] = float32(1 - 2*g.IntN(2))
		}
	}
	return dense.Of(w, side, side)
}

func (g generator) unary() string {
	if g.harsh && g.IntN(2) == 0 {
		return g.pick("Floor", "Reciprocal", "Sqrt", "Log", "Sign", "Exp", "Square")
	}
	return g.pick("Relu", "Relu6", "Tanh", "Sigmoid", "Neg", "Identity", "Abs", "LeakyRelu", "Softmax")
}

func (g generator) binary() string {
	if g.harsh && g.IntN(4) == 0 {
		return "RealDiv"
	}
	return g.pick("AddV2", "AddV2", "Sub", "Mul", "Mul", "Maximum", "Minimum")
}

// grow adds random ops that read pool, whose last two entries are handles of variables, and returns two results.
func (g generator) grow(b *builder, pool edges, ops int) edges {
	handles, values := pool[len(pool)-2:], slices.Clone(pool[:len(pool)-2])
	value := func() edge { return values[max(g.IntN(len(values)), g.IntN(len(values)))] }
	body := func(b *builder, args edges) edges { return generator{g.Rand, g.harsh, g.depth + 1}.grow(b, args, 5) }
	for range ops {
		var y edge
		switch kind := g.IntN(19 - 3*min(g.depth/2, 1)); kind {
		case 0, 1:
			y = b.Op(g.unary(), value())
		case 2, 3:
			y = b.Op(g.binary(), value(), value())
		case 4, 5:
			y = b.Op(g.binary(), value(), g.constant())
		case 6:
			y = b.Op(g.binary(), g.constant(), value())
		case 7:
			y = b.Op("MatMul", value(), g.weights(), op.Attrs{"transpose_a": g.IntN(4) == 0, "transpose_b": g.IntN(2) == 0})
			for range g.IntN(4) {
				y = b.Op(g.binary(), y, g.constant())
			}
		case 8:
			if g.harsh {
				continue
			}
			y = b.Op("MatMul", b.Op("Tanh", value()), value())
		case 9:
			y = b.Op("Transpose", value(), []int{1, 0})
		case 10:
			x := value()
			y = b.Op("Reshape", b.Op("Relu", b.Op("Reshape", x, []int{2, -1})), b.Op("Shape", x))
		case 11:
			y = b.Read(handles[g.IntN(2)])
		case 12:
			b.Node(g.pick("AssignVariableOp", "AssignAddVariableOp"), handles[g.IntN(2)], b.Op("Tanh", value()))
			continue
		case 13, 14:
			axes := [][]int{{1}, {-1}, {0}, {0, 1}}[g.IntN(4)]
			y = b.Op(g.pick("Sum", "Mean", "Max", "Min"), value(), axes, op.Attrs{"keep_dims": g.IntN(4) > 0})
			y = b.Op(g.pick("AddV2", "Sub", "Maximum"), value(), b.Op(g.pick("Tanh", "Identity"), y))
		case 15:
			if g.harsh && g.IntN(4) == 0 {
				b.Node("Assert", b.Op("Less", b.Op("Min", value(), []int{0, 1}), 0.0), value())
			}
			continue
		case 16:
			y = b.Call(body, value(), b.Edge(g.tensor(side, side)), handles[1], handles[0])[g.IntN(2)]
		case 17:
			condition := b.Op("Greater", b.Op("Sum", value(), []int{0, 1}), 0.1234)
			if g.IntN(3) == 0 {
				condition = b.Edge(g.IntN(2))
			}
			y = b.If(condition, body, body, value(), value(), handles[0], handles[g.IntN(2)])[g.IntN(2)]
		default:
			y = b.Repeat(g.IntN(4), func(b *builder, s edges) edges {
				next := body(b, s[1:])
				return edges{b.Op("Tanh", next[0]), b.Op("Tanh", next[1]), s[3], s[4], s[5]}
			}, value(), value(), value(), handles[g.IntN(2)], handles[1])[g.IntN(3)]
		}
		values = append(values, y)
	}
	return edges{values[len(values)-1], value()}
}

// outcome is the results of two calls unless they failed, and after each the values of the variables.
type outcome struct {
	f       *plan.Function
	codes   []status.Code
	tensors []dense.Tensor
}

// runRandom builds and runs the graph of a seed. One handle is a constant, and the other an argument, which is the same
// variable for odd seeds.
func runRandom(t *testing.T, seed uint64, harsh bool, disable optimize.Pass) (o outcome) {
	g, b, env := generator{Rand: rand.New(rand.NewPCG(seed, 0)), harsh: harsh}, graphtest.New(t), op.NewEnv(t.Context())
	handle, own := b.Variable(env, "own", g.tensor(side, side))
	_, passed := graphtest.New(t).Variable(env, []string{"other", "own"}[seed%2], g.tensor(side, side))
	pool := edges{b.Input(dense.Float32, op.Unknown, side), b.Input(dense.Float32, side, side), b.Input(dense.Resource), handle}
	b.Outputs = g.grow(b, pool, 16)
	o.f = op.Must(plan.New(b.Graph, plan.Options{
		Library: b.Library, Env: env, Freeze: true, Optimize: optimize.Options{Disable: disable},
	}))
	for range 2 {
		results := make([]dense.Tensor, len(b.Outputs))
		err := o.f.Run(env, []dense.Tensor{g.tensor(side, side), g.tensor(side, side), passed.Handle()}, results)
		if o.codes = append(o.codes, status.CodeOf(err)); err == nil {
			o.tensors = append(o.tensors, results...)
		}
		o.tensors = append(o.tensors, op.Must(own.Read()), op.Must(passed.Read()))
	}
	return o
}

func sameBits(a, b float32) bool {
	return math.Float32bits(a) == math.Float32bits(b) || (a != a && b != b)
}

func TestRandomGraphsMeanTheSameOptimized(t *testing.T) {
	for seed := range uint64(1000) {
		harsh := seed >= 300
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			want := runRandom(t, seed, harsh, optimize.All)
			for _, disable := range []optimize.Pass{0, optimize.Pass(rand.NewPCG(seed, 1).Uint64()) & optimize.All} {
				got := runRandom(t, seed, harsh, disable)
				if !slices.Equal(got.codes, want.codes) {
					t.Fatalf("with %q off, the calls gave %v, not %v", disable, got.codes, want.codes)
				}
				for i, w := range want.tensors {
					if !harsh {
						optest.Close(t, got.tensors[i], w, 1e-4)
					} else if !slices.EqualFunc(dense.Data[float32](got.tensors[i]), dense.Data[float32](w), sameBits) {
						t.Errorf("value %d is\n%v, not\n%v", i, dense.Data[float32](got.tensors[i]), dense.Data[float32](w))
					}
				}
				if t.Failed() {
					t.Fatalf("with %q off:\n%s\nbecame\n%s", disable, got.f.Source(), op.Must(got.f.Optimized(nil, nil)))
				}
			}
		})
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
		_, want := optimizetest.Run(t, b, optimize.All, args...)
		f, got := optimizetest.Run(t, b, 0, args...)
		runtime.GOMAXPROCS(3)
		_, again := optimizetest.Run(t, b, 0, args...)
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
