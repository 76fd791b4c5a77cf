package fuse_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph/graphtest"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/optimizetest"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

// agree checks that the optimized and the plain plan give the same results, or fail with the same code.
func agree(t *testing.T, b *builder, args ...dense.Tensor) {
	t.Helper()
	optimizetest.Agree(t, b, 1e-4, args...)
}

// declare changes what the graph's first input is said to be, once the graph is built.
func declare(b *builder, shape op.Shape) {
	b.Inputs[0].Node = op.Must(op.Bind("Placeholder", op.Attrs{"dtype": dense.Float32, "shape": shape}, nil))
}

func TestPatternsOnOpenShapesOddSizesAndNaN(t *testing.T) {
	for _, c := range graphtest.Patterns {
		b := graphtest.New(t)
		b.Outputs = edges{c.Build(b, b.Input(dense.Float32, c.Input...))}
		for axis := range c.Input {
			for _, size := range []int{0, 1, c.Input[axis] + 1} {
				t.Run(fmt.Sprintf("%s/axis %d is %d", c.Name, axis, size), func(t *testing.T) {
					dims := slices.Clone(c.Input)
					dims[axis] = op.Unknown
					declare(b, op.Dims(slices.Clone(dims)...))
					dims[axis] = size
					agree(t, b, optest.Random(7, dense.Float32, dims...))
				})
			}
		}
		for _, shape := range []op.Shape{{}, op.Dims(slices.Repeat([]int{op.Unknown}, len(c.Input))...)} {
			t.Run(fmt.Sprintf("%s/declared %s", c.Name, shape), func(t *testing.T) {
				declare(b, shape)
				x := optest.Random(7, dense.Float32, c.Input...)
				agree(t, b, x)
				agree(t, b, x.Reshape([]int{x.Len()}))
				agree(t, b, x.Reshape(append([]int{1}, c.Input...)))
				dense.Data[float32](x)[x.Len()-1] = float32(math.NaN())
				agree(t, b, x)
			})
		}
	}
}

func einsum(equation string, w ...int) func(*builder, edge) edge {
	return func(b *builder, x edge) edge { return b.Op("Einsum", x, weights(w...), op.Attrs{"equation": equation}) }
}

func selfAttention(b *builder, x edge) edge {
	scores := b.Op("BatchMatMulV2", x, x, op.Attrs{"adj_y": true})
	return b.Op("BatchMatMulV2", b.Op("Softmax", scores), x)
}

func TestRewritesKeepResultsAndErrors(t *testing.T) {
	for _, c := range []struct {
		name            string
		declared, given []int
		build           func(b *builder, x edge) edge
	}{
		{"Einsum with a vector", []int{-1, -1, 4}, []int{2, 3, 4}, einsum("btd,d->bt", 4)},
		{"Einsum of a vector", []int{4}, []int{4}, einsum("c,cd->d", 4, 3)},
		{"Einsum of two vectors", []int{4}, []int{4}, einsum("c,c->", 4)},
		{"Einsum of everything", []int{2, 4}, []int{2, 4}, einsum("ab,abc->c", 2, 4, 3)},
		{"attention to one position", []int{2, 3, 1, 4}, []int{2, 3, 1, 4}, selfAttention},
		{"attention of depth one", []int{2, 3, 4, 1}, []int{2, 3, 4, 1}, selfAttention},
		{"a residual on a depthwise layer", []int{1, 5, 5, 4}, []int{1, 5, 5, 4}, func(b *builder, x edge) edge {
			y := b.Op("BiasAdd", graphtest.Conv(b, x, "SAME", 1, 1, 4, 4), weights(4))
			y = b.Op("DepthwiseConv2dNative", y, weights(3, 3, 4, 1), op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "SAME"})
			return b.Op("AddV2", b.Op("BiasAdd", y, positive(4)), x)
		}},
		{"gated weights of the wrong rank", nil, []int{4}, func(b *builder, w edge) edge {
			image := b.Op("Add", weights(1, 8, 8, 4), b.Op("Sum", w, 0))
			gated := b.Op("Mul", image, weights(4))
			return b.Op("Conv2D", gated, w, op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "SAME"})
		}},
		{"a leak steeper than one", []int{3, 4}, []int{3, 4}, func(b *builder, x edge) edge {
			return b.Op("LeakyRelu", b.Op("MatMul", x, weights(4, 4)), op.Attrs{"alpha": float32(2)})
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := graphtest.New(t)
			shape := op.Shape{Dims: c.declared, Ranked: c.declared != nil}
			b.Outputs = edges{c.build(b, b.AddInput("x", dense.Float32, shape))}
			agree(t, b, optest.Random(7, dense.Float32, c.given...))
		})
	}
}
