package optimize_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
	"github.com/runnel-ml/runnel/internal/optimize"
)

// side is the size of both axes of every value in a random graph, so that any op can follow any other.
const side = 4

type generator struct {
	*rand.Rand
	depth int
}

func (g generator) pick(names ...string) string { return names[g.IntN(len(names))] }

func (g generator) constant() any {
	shapes := [][]int{{}, {side}, {1, side}, {side, 1}, {side, side}}
	if g.IntN(4) == 0 {
		return float64(g.IntN(3))
	}
	return optest.Random(g.Uint64(), dense.Float32, shapes[g.IntN(len(shapes))]...)
}

// grow adds random ops that read pool, whose last entry is a variable's handle, and returns two results.
func (g generator) grow(b *builder, pool edges, ops int) edges {
	handle, values := pool[len(pool)-1], append(edges{}, pool[:len(pool)-1]...)
	value := func() edge { return values[max(g.IntN(len(values)), g.IntN(len(values)))] }
	body := func(b *builder, args edges) edges { return generator{g.Rand, g.depth + 1}.grow(b, args, 5) }
	for range ops {
		var y edge
		switch kind := g.IntN(18 - 3*min(g.depth/2, 1)); kind {
		case 0, 1:
			y = b.Op(g.pick("Relu", "Relu6", "Tanh", "Sigmoid", "Neg", "Identity", "Abs", "LeakyRelu", "Softmax"), value())
		case 2, 3:
			y = b.Op(g.pick("AddV2", "Sub", "Mul", "Maximum", "Minimum"), value(), value())
		case 4, 5:
			y = b.Op(g.pick("AddV2", "Sub", "Mul", "Maximum", "Minimum"), value(), g.constant())
		case 6:
			y = b.Op(g.pick("AddV2", "Sub", "Mul"), g.constant(), value())
		case 7:
			w := optest.Random(g.Uint64(), dense.Float32, side, side)
			y = b.Op("MatMul", value(), w, op.Attrs{"transpose_a": g.IntN(4) == 0, "transpose_b": g.IntN(2) == 0})
		case 8:
			y = b.Op("MatMul", b.Op("Tanh", value()), value())
		case 9:
			y = b.Op("Transpose", value(), []int{1, 0})
		case 10:
			x := value()
			y = b.Op("Reshape", b.Op("Relu", b.Op("Reshape", x, []int{2, -1})), b.Op("Shape", x))
		case 11:
			y = b.Read(handle)
		case 12:
			b.Node(g.pick("AssignVariableOp", "AssignAddVariableOp"), handle, b.Op("Tanh", value()))
			continue
		case 13, 14:
			axes := [][]int{{1}, {-1}, {0}, {0, 1}}[g.IntN(4)]
			y = b.Op(g.pick("Sum", "Mean", "Max", "Min"), value(), axes, op.Attrs{"keep_dims": g.IntN(4) > 0})
			y = b.Op(g.pick("AddV2", "Sub", "Maximum"), value(), b.Op(g.pick("Tanh", "Identity"), y))
		case 15:
			y = b.Call(body, value(), b.Edge(weights(side, side)), handle)[g.IntN(2)]
		case 16:
			condition := b.Op("Greater", b.Op("Sum", value(), []int{0, 1}), 0.1234)
			if g.IntN(3) == 0 {
				condition = b.Edge(g.IntN(2))
			}
			y = b.If(condition, body, body, value(), value(), handle)[g.IntN(2)]
		default:
			y = b.Repeat(g.IntN(4), func(b *builder, s edges) edges {
				next := body(b, s[1:])
				return edges{b.Op("Tanh", next[0]), b.Op("Tanh", next[1]), s[3], s[4]}
			}, value(), value(), value(), handle)[g.IntN(3)]
		}
		values = append(values, y)
	}
	return edges{values[len(values)-1], value()}
}

func TestRandomGraphsMeanTheSameOptimized(t *testing.T) {
	for seed := range uint64(400) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			g, b := generator{Rand: rand.New(rand.NewPCG(seed, 0))}, graphtest.New(t)
			handle := b.Op("VarHandleOp", op.Attrs{"shared_name": "v", "dtype": dense.Float32, "shape": []int{side, side}})
			b.Node("AssignVariableOp", handle, weights(side, side))
			pool := edges{b.Input(dense.Float32, op.Unknown, side), b.Input(dense.Float32, side, side), handle}
			b.Outputs = append(g.grow(b, pool, 16), b.Read(handle))
			args := []dense.Tensor{optest.Random(1, dense.Float32, side, side), optest.Random(2, dense.Float32, side, side)}
			_, want := runWith(t, b, optimize.All, args...)
			for _, disable := range []optimize.Pass{0, optimize.Pass(g.Uint32()) & optimize.All} {
				f, got := runWith(t, b, disable, args...)
				for i := range want {
					optest.Close(t, got[i], want[i], 1e-4)
				}
				if t.Failed() {
					t.Fatalf("with %q off:\n%s\nbecame\n%s", disable, f.Source(), op.Must(f.Optimized(nil, nil)))
				}
			}
		})
	}
}
