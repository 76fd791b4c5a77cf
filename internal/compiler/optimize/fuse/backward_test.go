package fuse_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// throughLayers returns something shaped like x, a matrix, that is computed from it by two products.
func throughLayers(b *builder, x edge) edge {
	width := x.Shape().Dims[1]
	return b.Op("Mul", b.Op("MatMul", b.Op("MatMul", x, weights(width, 2)), weights(2, width)), 0.01)
}

func TestBackwardPasses(t *testing.T) {
	window := op.Attrs{"ksize": []int{1, 3, 2, 1}, "strides": []int{1, 2, 2, 1}, "padding": "SAME"}
	poolGradient := func(b *builder, x, gate edge) edges {
		y := b.Op("MaxPool", x, window)
		dx := b.Op("ReluGrad", b.Op("MaxPoolGrad", x, y, weights(y.Shape().Dims...), window), gate)
		return edges{dx, b.Op("BiasAddGrad", dx)}
	}
	sumOfProducts := func(axes ...int) func(b *builder, x edge) edges {
		return func(b *builder, x edge) edges {
			return edges{b.Op("Sum", b.Op("BatchMatMulV2", x, weights(2, 3, 4, 6), op.Attrs{"adj_x": true}), axes)}
		}
	}
	for _, c := range []struct {
		name  string
		input []int
		build func(b *builder, x edge) edges
		want  counts // of some ops
	}{
		{"a pooled ReLU", []int{2, 7, 5, 19}, func(b *builder, x edge) edges { return poolGradient(b, x, x) },
			counts{"_ReluMaxPoolGrad": 1, "BiasAddGrad": 0}},
		{"a ReLU of another image", []int{2, 7, 5, 3}, func(b *builder, x edge) edges { return poolGradient(b, x, b.Op("Neg", x)) },
			counts{"_ReluMaxPoolGrad": 0}},
		{"shared weights", []int{2, 3, 4, 5}, sumOfProducts(0, -3), counts{"MatMul": 1, "Sum": 0}},
		{"partly shared weights", []int{2, 3, 4, 5}, sumOfProducts(0), counts{"Sum": 1}},
		{"a sum of products", []int{3, 4}, func(b *builder, x edge) edges {
			return edges{b.Op("AddN", x, b.Op("MatMul", b.Op("Tanh", x), weights(4, 4)), x)}
		}, counts{"AddN": 0}},
		{"the gradient of a mean", []int{6, 1, 4}, func(b *builder, x edge) edges {
			spread := b.Op("RealDiv", b.Op("Tile", x, []int{1, 5, 1}), 5.0)
			return edges{b.Op("AddN", spread, b.Op("Neg", spread), weights(6, 5, 4))}
		}, counts{"Tile": 0, "BroadcastTo": 0}},
		{"a tiling that is no broadcast", []int{6, 2}, func(b *builder, x edge) edges {
			return edges{b.Op("Mul", b.Op("Tile", x, []int{1, 2}), weights(6, 4))}
		}, counts{"Tile": 1}},
		{"the steps of a swish", []int{512, 64}, func(b *builder, x edge) edges {
			gate := b.Op("Sigmoid", x)
			dy := throughLayers(b, b.Op("Mul", x, gate))
			return edges{b.Op("AddN", b.Op("Mul", dy, gate), b.Op("SigmoidGrad", gate, b.Op("Mul", dy, x)))}
		}, counts{"_Activation": 1}},
		{"the moments of channels", []int{9, 8, 5}, func(b *builder, x edge) edges {
			mean := b.Op("Mean", x, []int{0, 1}, op.Attrs{"keep_dims": true})
			return edges{b.Op("AddN", mean, mean), b.Op("Mean", b.Op("SquaredDifference", x, mean), []int{0, 1})}
		}, counts{"_Moments": 1, "Mean": 0}},
		{"a batch norm before a ReLU", []int{9, 8, 5}, func(b *builder, x edge) edges {
			keep, pixels := op.Attrs{"keep_dims": true}, []int{0, 1}
			dy := b.Op("ReluGrad", b.Op("Tanh", x), weights(9, 8, 5))
			sums, products := b.Op("Sum", dy, pixels, keep), b.Op("Sum", b.Op("Mul", x, dy), pixels)
			shifted := b.Op("AddV2", b.Op("Mul", dy, weights(5)), sums)
			return edges{b.Op("AddV2", shifted, b.Op("Mul", products, b.Op("Sub", x, positive(5)))), b.Op("Sum", dy, []int{1, 0})}
		}, counts{"_ReluGradSums": 1, "_NormGrad": 1, "Sum": 0}},
		{"a center that comes first", []int{9, 8, 5}, func(b *builder, x edge) edges {
			shifted := b.Op("AddV2", b.Op("Mul", b.Op("TanhGrad", x, x), weights(5)), positive(5))
			return edges{b.Op("AddV2", shifted, b.Op("Mul", weights(5), b.Op("Sub", positive(5), x)))}
		}, counts{"_NormGrad": 0}},
		{"two sums of one gradient", []int{512, 64}, func(b *builder, x edge) edges {
			dy := b.Op("Relu6Grad", throughLayers(b, x), x)
			first := b.Op("Reshape", b.Op("Sum", dy, 0), []int{8, 8})
			return edges{first, b.Op("Sum", b.Op("Mul", dy, x), 0)}
		}, counts{"_Elementwise": 1, "Sum": 0}},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := graphtest.New(t)
			b.Outputs = c.build(b, b.Input(dense.Float32, c.input...))
			x := optest.Random(7, dense.Float32, c.input...)
			optimizetest.Agree(t, b, 1e-4, x)
			if x.Len() < 10000 {
				copy(dense.Data[float32](x), optimizetest.Extremes[len(optimizetest.Extremes)-3:])
				optimizetest.Agree(t, b, 1e-4, x)
			}
			g := optimizetest.Optimized(t, b, optimize.Options{})
			for name, want := range c.want {
				if got := graphtest.Count(g)[name]; got != want {
					t.Errorf("got %d of %s, want %d in\n%s", got, name, want, g)
				}
			}
		})
	}
}
