package graphtest

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

type (
	edge   = graph.Edge
	edges  = []graph.Edge
	counts = map[string]int
)

// Weights returns seeded float32 values.
func Weights(dims ...int) dense.Tensor {
	return optest.Random(uint64(dense.Count(dims)), dense.Float32, dims...)
}

// Positive returns a vector of seeded float32 values above zero.
func Positive(n int) dense.Tensor {
	return op.Must(op.Eval(nil, "Exp", nil, Weights(n)))[0]
}

// Conv adds a convolution with strides of 1 and a seeded filter of the given shape.
func Conv(b *Builder, x edge, padding string, filter ...int) edge {
	return b.Op("Conv2D", x, Weights(filter...), op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": padding})
}

func moments(b *Builder, x edge) (mean, variance edge) {
	keep := op.Attrs{"keep_dims": true}
	mean = b.Op("Mean", x, []int{-1}, keep)
	return mean, b.Op("Mean", b.Op("SquaredDifference", x, b.Op("StopGradient", mean)), []int{-1}, keep)
}

// lstm steps a cell with its gates in an unusual order, and writes to a list of the given length.
func lstm(steps, length, units int) func(b *Builder, x edge) edge {
	return func(b *Builder, x edge) edge {
		float32s, state := op.Attrs{"element_dtype": dense.Float32}, Weights(x.Shape().Dims[1], units)
		inputs := b.Op("TensorListFromTensor", x, []int{-1, 3})
		outputs := b.Op("TensorListReserve", []int{-1, units}, length, float32s)
		outputs = b.Repeat(steps, func(b *Builder, s edges) edges {
			item := b.Op("TensorListGetItem", s[3], s[0], []int{-1, 3}, float32s)
			z := b.Op("AddV2", b.Op("MatMul", item, Weights(3, 4*units)),
				b.Op("MatMul", s[1], b.Op("Mul", Weights(units, 4*units), 0.1)))
			gates := b.Node("Split", 1, b.Op("BiasAdd", z, Weights(4*units)), op.Attrs{"num_split": 4}).Outs()
			kept := b.Op("Mul", s[2], b.Op("Sigmoid", gates[3]))
			cell := b.Op("AddV2", b.Op("Mul", b.Op("Tanh", gates[1]), b.Op("Sigmoid", gates[0])), kept)
			hidden, at := b.Op("Mul", b.Op("Sigmoid", gates[2]), b.Op("Tanh", cell)), s[0]
			if length == 1 {
				at = b.Edge(0)
			}
			return edges{hidden, cell, s[3], b.Op("TensorListSetItem", s[4], at, hidden)}
		}, b.Edge(state), b.Edge(state), inputs, outputs)[3]
		return b.Op("TensorListStack", outputs, []int{-1, units}, float32s)
	}
}

// What a masked step puts out.
const (
	unmasked = iota
	zeroed
	held
)

// gru steps a cell backwards over a sequence whose first axis is the batch.
func gru(units, masking int) func(b *Builder, x edge) edge {
	return func(b *Builder, x edge) edge {
		batch, steps := x.Shape().Dims[0], x.Shape().Dims[1]
		float32s, zeros := op.Attrs{"element_dtype": dense.Float32}, dense.New(dense.Float32, batch, units)
		x = b.Op("ReverseV2", b.Op("Transpose", x, []int{1, 0, 2}), []int{0})
		mask := b.Op("TensorListFromTensor", b.Op("Greater", Weights(steps, batch, 1), 0.0), []int{-1, 1})
		outputs := b.Repeat(steps, func(b *Builder, s edges) edges {
			item := b.Op("TensorListGetItem", s[3], s[0], []int{-1, 3}, float32s)
			item = b.Op("BiasAdd", b.Op("MatMul", item, Weights(3, 3*units)), Weights(3*units))
			in := b.Node("Split", -1, item, op.Attrs{"num_split": 3}).Outs()
			all := b.Op("BiasAdd", b.Op("MatMul", s[1], b.Op("Mul", Weights(units, 3*units), 0.1)), Positive(3*units))
			own := func(i int) edge {
				return b.Op("StridedSlice", all, []int{0, i * units}, []int{batch, (i + 1) * units}, []int{1, 1})
			}
			update, reset := b.Op("Sigmoid", b.Op("AddV2", own(1), in[1])), b.Op("Sigmoid", b.Op("AddV2", in[0], own(0)))
			candidate := b.Op("Tanh", b.Op("AddV2", in[2], b.Op("Mul", own(2), reset)))
			hidden := b.Op("AddV2", b.Op("Mul", b.Op("Sub", 1.0, update), candidate), b.Op("Mul", update, s[1]))
			output := hidden
			if masking != unmasked {
				live := b.Op("TensorListGetItem", s[4], s[0], []int{-1, 1}, op.Attrs{"element_dtype": dense.Bool})
				output = b.Op("SelectV2", live, hidden, []edge{zeroed: b.Edge(zeros), held: s[2]}[masking])
				hidden = b.Op("SelectV2", live, hidden, s[1])
			}
			return edges{hidden, output, s[3], s[4], b.Op("TensorListSetItem", s[5], s[0], output)}
		}, b.Edge(Weights(batch, units)), b.Edge(zeros), b.Op("TensorListFromTensor", x, []int{-1, 3}), mask,
			b.Op("TensorListReserve", []int{-1, units}, steps, float32s))[4]
		y := b.Op("Transpose", b.Op("TensorListStack", outputs, []int{-1, units}, float32s), []int{1, 0, 2})
		return b.Op("ReverseV2", y, []int{1})
	}
}

// Patterns are small functions of one float32 input that the optimizer should fuse, or should leave as they are.
var Patterns = []struct {
	Name      string
	Input     []int
	Build     func(b *Builder, x graph.Edge) graph.Edge
	Optimized map[string]int // what Count gives afterwards
}{
	{"padded convolution, batch norm, residual, relu", []int{2, 5, 5, 4}, func(b *Builder, x edge) edge {
		y := b.Op("Pad", x, dense.Of([]int32{0, 0, 1, 1, 2, 0, 0, 0}, 4, 2))
		y = b.Op("BiasAdd", Conv(b, y, "VALID", 3, 3, 4, 4), Weights(4))
		y = b.Op("FusedBatchNormV3", y, Weights(4), Weights(4), Weights(4), Positive(4), op.Attrs{"is_training": false})
		return b.Op("Relu", b.Op("AddV2", x, y))
	}, counts{"_Conv": 1}},
	{"depthwise with a multiplier, scale, hard swish", []int{1, 4, 4, 3}, func(b *Builder, x edge) edge {
		y := b.Op("DepthwiseConv2dNative", x, Weights(3, 3, 3, 2),
			op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "SAME"})
		y = b.Op("Sub", b.Op("Mul", Weights(1, 1, 1, 6), y), Weights(6))
		return b.Op("Mul", y, b.Op("RealDiv", b.Op("Relu6", b.Op("AddV2", y, 3.0)), 6.0))
	}, counts{"_DepthwiseConv": 1}},
	{"a scale over rows stays", []int{4, 4}, func(b *Builder, x edge) edge {
		return b.Op("Mul", b.Op("MatMul", x, Weights(4, 4)), Weights(4, 1))
	}, counts{"_Dense": 1, "Mul": 1}},
	{"transposed weights, scale, swish", []int{3, 4}, func(b *Builder, x edge) edge {
		y := b.Op("Mul", b.Op("MatMul", x, Weights(5, 4), op.Attrs{"transpose_b": true}), Positive(5))
		return b.Op("Mul", b.Op("Sigmoid", y), y)
	}, counts{"_Dense": 1}},
	{"GELU by Erfc behind a reshape", []int{2, 3, 4}, func(b *Builder, x edge) edge {
		y := b.Op("MatMul", b.Op("Reshape", x, []int{-1, 4}), Weights(4, 5))
		y = b.Op("BiasAdd", b.Op("Reshape", y, []int{2, 3, 5}), Weights(5))
		return b.Op("Mul", b.Op("Mul", 0.5, y), b.Op("Erfc", b.Op("Mul", b.Op("Neg", y), math.Sqrt(0.5))))
	}, counts{"Reshape": 2, "_Dense": 1}},
	{"GELU by Tanh", []int{7}, func(b *Builder, x edge) edge {
		inner := b.Op("Mul", math.Sqrt(2/math.Pi), b.Op("AddV2", x, b.Op("Mul", 0.044715, b.Op("Pow", x, 3.0))))
		return b.Op("Mul", x, b.Op("Mul", 0.5, b.Op("AddV2", 1.0, b.Op("Tanh", inner))))
	}, counts{"_Activation": 1}},
	{"GELU by Erf", []int{7}, func(b *Builder, x edge) edge {
		return b.Op("Mul", b.Op("Mul", x, 0.5), b.Op("AddV2", b.Op("Erf", b.Op("RealDiv", x, math.Sqrt2)), 1.0))
	}, counts{"_Activation": 1}},
	{"GELU by Tanh, factored", []int{7}, func(b *Builder, x edge) edge {
		inner := b.Op("Mul", b.Op("Mul", x, 0.7978845608), b.Op("AddV2", 1.0, b.Op("Mul", b.Op("Mul", 0.044715, x), x)))
		return b.Op("Mul", b.Op("AddV2", b.Op("Mul", b.Op("Tanh", inner), 0.5), 0.5), x)
	}, counts{"_Activation": 1}},
	{"swish", []int{7}, func(b *Builder, x edge) edge { return b.Op("Mul", x, b.Op("Sigmoid", x)) }, counts{"_Activation": 1}},
	{"hard swish that divides last", []int{7}, func(b *Builder, x edge) edge {
		return b.Op("RealDiv", b.Op("Mul", x, b.Op("Relu6", b.Op("AddV2", x, 3.0))), 6.0)
	}, counts{"_Activation": 1}},
	{"hard swish by clipping", []int{7}, func(b *Builder, x edge) edge {
		return b.Op("Mul", x, b.Op("Maximum", b.Op("Minimum", b.Op("AddV2", b.Op("Mul", x, 1./6), 0.5), 1.0), 0.0))
	}, counts{"_Activation": 1}},
	{"zero padding before a max pool", []int{2, 5, 6, 16}, func(b *Builder, x edge) edge {
		return b.Op("MaxPool", b.Op("Pad", x, dense.Of([]int32{0, 0, 1, 2, 2, 0, 0, 0}, 4, 2)),
			op.Attrs{"ksize": []int{1, 3, 3, 1}, "strides": []int{1, 2, 1, 1}, "padding": "VALID"})
	}, counts{"_ZeroPaddedMaxPool": 1}},
	{"nearly swish stays", []int{7}, func(b *Builder, x edge) edge {
		return b.Op("Mul", x, b.Op("Sigmoid", b.Op("Mul", x, 1.001)))
	}, counts{"Mul": 2, "Sigmoid": 1}},
	{"heads with a bias and a scale", []int{1, 3, 8}, func(b *Builder, x edge) edge {
		y := b.Op("Einsum", x, Weights(8, 2, 4), op.Attrs{"equation": "abc,cde->abde"})
		return b.Op("Mul", b.Op("AddV2", y, Weights(2, 4)), 0.3)
	}, counts{"_Dense": 1, "Reshape": 1}},
	{"layer norm multiplied out", []int{2, 3, 8}, func(b *Builder, x edge) edge {
		mean, variance := moments(b, x)
		inverse := b.Op("Mul", b.Op("Rsqrt", b.Op("AddV2", variance, 1e-3)), Weights(8))
		return b.Op("AddV2", b.Op("Mul", x, inverse), b.Op("AddV2", b.Op("Mul", b.Op("Neg", mean), inverse), Positive(8)))
	}, counts{"_LayerNorm": 1}},
	{"layer norm as a quotient", []int{3, 8}, func(b *Builder, x edge) edge {
		mean, variance := moments(b, x)
		y := b.Op("RealDiv", b.Op("Sub", x, mean), b.Op("Sqrt", b.Op("AddV2", 1e-3, variance)))
		return b.Op("AddV2", b.Op("Mul", y, Weights(8)), Positive(8))
	}, counts{"_LayerNorm": 1}},
	{"NCHW layers", []int{1, 2, 5, 5}, func(b *Builder, x edge) edge {
		nchw := op.Attrs{"strides": []int{1, 1, 2, 1}, "padding": "SAME", "data_format": "NCHW"}
		y := b.Op("BiasAdd", b.Op("Conv2D", x, Weights(3, 3, 2, 3), nchw), Weights(3), nchw.Only("data_format"))
		y = b.Op("Pad", b.Op("Relu", b.Op("Mul", y, Positive(3).Reshape([]int{3, 1, 1}))), dense.Of([]int32{0, 0, 0, 0, 1, 0, 0, 2}, 4, 2))
		return b.Op("Conv2D", y, Weights(2, 2, 3, 2),
			op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "VALID", "data_format": "NCHW"})
	}, counts{"Transpose": 2, "_Conv": 2}},
	{"attention by Einsum", []int{2, 150, 3, 4}, func(b *Builder, x edge) edge {
		scores := b.Op("Einsum", Weights(2, 5, 3, 4), x, op.Attrs{"equation": "aecd,abcd->acbe"})
		p := b.Op("Softmax", b.Op("AddV2", b.Op("Mul", scores, 0.7), Weights(2, 1, 1, 5)))
		return b.Op("Einsum", p, Weights(2, 5, 3, 6), op.Attrs{"equation": "acbe,aecd->abcd"})
	}, counts{"_Attention": 1}},
	{"attention by transposes and products", []int{1, 5, 2, 4}, func(b *Builder, x edge) edge {
		heads := b.Op("Transpose", x, []int{0, 2, 1, 3})
		scores := b.Op("RealDiv", b.Op("BatchMatMulV2", heads, b.Op("Transpose", x, []int{0, 2, 3, 1})), 3.0)
		y := b.Op("BatchMatMulV2", b.Op("Softmax", b.Op("AddV2", Weights(5, 5), scores)), heads)
		return b.Op("Transpose", y, []int{0, 2, 1, 3})
	}, counts{"_Attention": 1}},
	{"causal attention with a selection", []int{2, 100, 4}, func(b *Builder, x edge) edge {
		at := b.Op("Range", 0, 100, 1)
		scores := b.Op("Mul", b.Op("BatchMatMulV2", x, b.Op("Transpose", x, []int{0, 2, 1})), 0.7)
		scores = b.Op("SelectV2", b.Op("Greater", at, b.Op("ExpandDims", at, 1)), -1e9, scores)
		return b.Op("BatchMatMulV2", b.Op("Softmax", scores), x)
	}, counts{"_Attention": 1, "Reshape": 2}},
	{"attention with both masks and shared keys", []int{2, 3, 9, 4}, func(b *Builder, x edge) edge {
		scores := b.Op("AddV2", b.Op("BatchMatMulV2", x, Weights(2, 1, 4, 20)), Weights(9, 20))
		keep := b.Op("LogicalAnd", b.Op("Fill", []int{2, 3, 9, 20}, dense.Scalar(true)), b.Op("Greater", Weights(2, 1, 1, 20), 0.0))
		return b.Op("BatchMatMulV2", b.Op("Softmax", b.Op("SelectV2", keep, scores, -3.0)), Weights(1, 1, 20, 5))
	}, counts{"_Attention": 1}},
	{"a causal dilated convolution of a sequence", []int{2, 11, 3}, func(b *Builder, x edge) edge {
		y := b.Op("Pad", x, dense.Of([]int32{0, 0, 4, 0, 0, 0}, 3, 2))
		y = b.Op("SpaceToBatchND", y, []int{4}, dense.Of([]int32{0, 1}, 1, 2))
		y = b.Op("Squeeze", Conv(b, b.Op("ExpandDims", y, -3), "VALID", 1, 2, 3, 5), op.Attrs{"squeeze_dims": []int{-3}})
		return b.Op("Tanh", b.Op("BiasAdd", b.Op("BatchToSpaceND", y, []int{4}, dense.Of([]int32{0, 1}, 1, 2)), Weights(5)))
	}, counts{"ExpandDims": 1, "_Conv": 1, "Reshape": 1}},
	{"a dilated depthwise convolution", []int{2, 7, 8, 3}, func(b *Builder, x edge) edge {
		y := b.Op("SpaceToBatchND", x, []int{2, 3}, dense.Of([]int32{2, 3, 3, 4}, 2, 2))
		y = b.Op("DepthwiseConv2dNative", y, Weights(3, 3, 3, 1), op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "VALID"})
		return b.Op("BatchToSpaceND", y, []int{2, 3}, dense.Of([]int32{1, 1, 0, 1}, 2, 2))
	}, counts{"_DepthwiseConv": 1}},
	{"stacked embeddings of columns", []int{40, 3}, func(b *Builder, x edge) edge {
		ids := b.Op("Cast", b.Op("Mul", b.Op("Tanh", x), 4.5), op.Attrs{"DstT": dense.Int32})
		var fields []any
		for column := range 3 {
			i := b.Op("StridedSlice", ids, []int{0, 2 - column}, []int{0, 3 - column}, []int{1, 1},
				op.Attrs{"begin_mask": 1, "end_mask": 1, "shrink_axis_mask": 2})
			i = b.Op("SelectV2", b.Op("Less", i, 0), b.Op("AddV2", i, 5+column), i)
			fields = append(fields, b.Op("GatherV2", Weights(5+column, 4), i, 0))
		}
		return b.Op("Pack", append(fields, op.Attrs{"axis": 1})...)
	}, counts{"Tanh": 1, "Mul": 1, "Cast": 1, "_Lookups": 1, "Reshape": 1}},
	{"embeddings beside dense features", []int{6, 3}, func(b *Builder, x edge) edge {
		ids := b.Op("Cast", b.Op("Square", b.Op("Mul", b.Op("Tanh", x), 2.0)), op.Attrs{"DstT": dense.Int64})
		bag := b.Op("Reshape", b.Op("GatherV2", Weights(5, 2), ids, 0), []int{6, 6})
		last := b.Op("GatherV2", Weights(5, 7), b.Node("Unpack", ids, op.Attrs{"num": 3, "axis": 1}).Out(2), 0)
		return b.Op("ConcatV2", bag, x, last, -1)
	}, counts{"Tanh": 1, "Mul": 1, "Square": 1, "Cast": 1, "_Lookups": 1}},
	{"a stack of small layers", []int{110, 5}, func(b *Builder, x edge) edge {
		y := b.Op("Relu", b.Op("BiasAdd", b.Op("MatMul", x, Weights(5, 130)), Weights(130)))
		y = b.Op("Tanh", b.Op("MatMul", y, b.Op("Mul", Weights(130, 128), 0.05)))
		return b.Op("BiasAdd", b.Op("MatMul", y, Weights(128, 3)), Weights(3))
	}, counts{"_DenseStack": 1}},
	{"a gate on half of a layer", []int{3, 10}, func(b *Builder, x edge) edge {
		halves := b.Node("Split", -1, x, op.Attrs{"num_split": 2}).Outs()
		return b.Op("Mul", b.Op("Mul", halves[0], b.Op("Sigmoid", halves[0])), halves[1])
	}, counts{"_Gate": 1}},
	{"one convolution gating another", []int{2, 1, 9, 3}, func(b *Builder, x edge) edge {
		window := op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "SAME"}
		gate := b.Op("BiasAdd", b.Op("Conv2D", x, b.Op("Sin", Weights(1, 2, 3, 5)), window), Positive(5))
		return b.Op("Mul", b.Op("Sigmoid", gate), b.Op("Tanh", b.Op("BiasAdd", Conv(b, x, "SAME", 1, 2, 3, 5), Weights(5))))
	}, counts{"_Conv": 1, "_Gate": 1}},
	{"products of all pairs of rows", []int{3, 5, 4}, func(b *Builder, x edge) edge {
		return b.Op("BatchMatMulV2", x, b.Op("Transpose", x, []int{0, 2, 1}))
	}, counts{"BatchMatMulV2": 1}},
	{"query, key and value projections", []int{1, 40, 48}, func(b *Builder, x edge) edge {
		project := func(depth int) edge {
			return b.Op("Einsum", x, b.Op("Mul", Weights(48, 3, depth), 0.1), op.Attrs{"equation": "abc,cde->abde"})
		}
		q := b.Op("AddV2", b.Op("Einsum", x, Weights(48, 3, 16), op.Attrs{"equation": "abc,cde->abde"}), Weights(3, 16))
		p := b.Op("Softmax", b.Op("Einsum", b.Op("Tanh", project(16)), q, op.Attrs{"equation": "aecd,abcd->acbe"}))
		return b.Op("Einsum", p, project(20), op.Attrs{"equation": "acbe,aecd->abcd"})
	}, counts{"_DenseGroup": 1, "Reshape": 3, "_Attention": 1}},
	{"more layers on one input than a group takes", []int{2, 3}, func(b *Builder, x edge) edge {
		parts := make([]any, 5)
		for i := range parts {
			parts[i] = b.Op("MatMul", x, Weights(3, i+1))
		}
		return b.Op("ConcatV2", append(parts, 1)...)
	}, counts{"_DenseGroup": 1, "_Dense": 1, "ConcatV2": 1}},
	{"squeeze and excite", []int{1, 8, 8, 4}, func(b *Builder, x edge) edge {
		gate := b.Op("Sigmoid", Conv(b, b.Op("Mean", x, []int{1, 2}, op.Attrs{"keep_dims": true}), "SAME", 1, 1, 4, 4))
		return b.Op("Mul", Conv(b, b.Op("Mul", gate, x), "SAME", 1, 1, 4, 2), Weights(2))
	}, counts{"Mean": 1, "_Conv": 2, "Reshape": 1, "Mul": 1}},
	{"an inverted residual block", []int{1, 9, 9, 4}, func(b *Builder, x edge) edge {
		y := b.Op("Relu6", b.Op("BiasAdd", Conv(b, x, "SAME", 1, 1, 4, 16), Weights(16)))
		y = b.Op("DepthwiseConv2dNative", y, Weights(3, 3, 16, 1),
			op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "SAME"})
		y = Conv(b, b.Op("Relu6", b.Op("BiasAdd", y, Positive(16))), "VALID", 1, 1, 16, 4)
		return b.Op("AddV2", x, b.Op("BiasAdd", y, Weights(4)))
	}, counts{"_SeparableConv": 1}},
	{"a group for each channel, and no biases", []int{1, 6, 5, 4}, func(b *Builder, x edge) edge {
		y := Conv(b, Conv(b, x, "SAME", 1, 1, 4, 9), "SAME", 3, 3, 1, 9)
		return b.Op("AddV2", x, Conv(b, y, "SAME", 1, 1, 9, 4))
	}, counts{"_SeparableConv": 1}},
	{"a dense block and its transition", []int{2, 5, 7, 8}, func(b *Builder, x edge) edge {
		normed := func(x edge, n int) edge {
			return b.Op("Relu", b.Op("FusedBatchNormV3", x, Weights(n), Positive(n), Weights(n), Positive(n),
				op.Attrs{"is_training": false}))
		}
		for _, n := range []int{8, 16} {
			x = b.Op("ConcatV2", x, Conv(b, normed(x, n), "SAME", 3, 3, n, 8), 3)
		}
		return b.Op("AvgPool", Conv(b, normed(x, 24), "SAME", 1, 1, 24, 5),
			op.Attrs{"ksize": []int{1, 2, 2, 1}, "strides": []int{1, 2, 2, 1}, "padding": "VALID"})
	}, counts{"_JoinedConv": 3}},
	{"a split, a sum and a join", []int{1, 4, 5, 16}, func(b *Builder, x edge) edge {
		halves := b.Node("Split", -1, x, op.Attrs{"num_split": 2}).Outs()
		sum := b.Op("AddV2", halves[1], b.Op("Tanh", Conv(b, halves[1], "SAME", 3, 3, 8, 8)))
		return Conv(b, b.Op("ConcatV2", halves[0], b.Op("Sigmoid", halves[1]), sum, -1), "SAME", 1, 1, 24, 3)
	}, counts{"_JoinedConv": 2}},
	{"three ways to upsample", []int{2, 3, 2, 8}, func(b *Builder, x edge) edge {
		rows := b.Op("Reshape", b.Op("Tile", b.Op("ExpandDims", x, 2), []int{1, 1, 2, 1, 1}), []int{2, 6, 2, 8})
		tiled := b.Op("Reshape", b.Op("Tile", b.Op("ExpandDims", rows, 3), []int{1, 1, 1, 2, 1}), []int{2, 6, 4, 8})
		resized := b.Op("ResizeNearestNeighbor", b.Op("Neg", x), []int{6, 4}, op.Attrs{"half_pixel_centers": true})
		transposed := b.Op("Conv2DBackpropInput", []int{2, 6, 4, 16}, Weights(2, 2, 16, 8), x,
			op.Attrs{"strides": []int{1, 2, 2, 1}, "padding": "VALID"})
		all := b.Op("ConcatV2", tiled, b.Op("Relu", b.Op("BiasAdd", transposed, Weights(16))), resized, 3)
		return b.Op("Conv2D", all, Weights(2, 3, 32, 4), op.Attrs{"strides": []int{1, 1, 2, 1}, "padding": "VALID"})
	}, counts{"Neg": 1, "_Conv": 1, "_JoinedConv": 1}},
	{"a gate for each image", []int{2, 3, 3, 8}, func(b *Builder, x edge) edge {
		gate := b.Op("Max", x, []int{1, 2}, op.Attrs{"keep_dims": true})
		return b.Op("AddV2", x, Conv(b, b.Op("Mul", gate, x), "SAME", 1, 1, 8, 8))
	}, counts{"Max": 1, "_JoinedConv": 1}},
	{"strides that skip pixels", []int{2, 6, 7, 3}, func(b *Builder, x edge) edge {
		y := b.Op("Relu", b.Op("AddV2", x, Conv(b, b.Op("Relu", Conv(b, x, "SAME", 3, 2, 3, 4)), "SAME", 1, 1, 4, 3)))
		skipping := op.Attrs{"strides": []int{1, 2, 3, 1}, "padding": "VALID"}
		return b.Op("Maximum", b.Op("Conv2D", y, Weights(1, 1, 3, 5), skipping), b.Op("Conv2D", y, Weights(1, 1, 3, 1), skipping))
	}, counts{"_Conv": 4, "StridedSlice": 1, "Maximum": 1}},
	{"scales applied to the sums", []int{1, 12, 12, 128}, func(b *Builder, x edge) edge {
		scaled := func(y edge, n int) edge {
			return b.Op("BiasAdd", b.Op("Mul", b.Op("Mul", y, Positive(n)), 0.02), Weights(n))
		}
		y := b.Op("Tanh", scaled(Conv(b, scaled(Conv(b, x, "SAME", 3, 3, 64, 64), 64), "SAME", 3, 3, 64, 64), 64))
		y = b.Op("Tanh", scaled(Conv(b, y, "SAME", 1, 1, 64, 260), 260))
		y = b.Op("DepthwiseConv2dNative", y, Weights(3, 3, 260, 1),
			op.Attrs{"strides": []int{1, 1, 1, 1}, "padding": "SAME"})
		return scaled(Conv(b, scaled(y, 260), "SAME", 1, 1, 260, 68), 68)
	}, counts{"_Conv": 2, "_SeparableConv": 1}},
	{"a recurrence", []int{5, 2, 3}, func(b *Builder, x edge) edge {
		steps := b.Op("TensorListFromTensor", x, []int{-1, 3})
		return b.Repeat(5, func(b *Builder, s edges) edges {
			item := b.Op("TensorListGetItem", s[2], s[0], []int{-1, 3}, op.Attrs{"element_dtype": dense.Float32})
			z := b.Op("AddV2", b.Op("MatMul", item, Weights(3, 4)), b.Op("MatMul", s[1], s[3]))
			return edges{b.Op("Tanh", b.Op("BiasAdd", z, Weights(4))), s[2], s[3], b.Op("Neg", s[4])}
		}, b.Edge(Weights(2, 4)), steps, b.Edge(Weights(4, 4)), x)[0]
	}, counts{"_Recurrent": 1}},
	{"an LSTM", []int{5, 2, 3}, lstm(5, 5, 150), counts{"_Recurrent": 1}},
	{"an LSTM that keeps its last step", []int{5, 1, 3}, lstm(5, 1, 9), counts{"_Recurrent": 1}},
	{"an LSTM that stops early", []int{5, 2, 3}, lstm(4, 5, 9), counts{
		"_Dense": 2, "While": 1, "Less": 1, "AddV2": 1, "GatherV2": 1,
		"_LSTMCell": 1, "TensorListReserve": 1, "TensorListSetItem": 1, "TensorListStack": 1,
	}},
	{"a GRU", []int{3, 5, 3}, gru(7, unmasked), counts{"_Recurrent": 1}},
	{"a wide GRU with a mask", []int{3, 5, 3}, gru(150, zeroed), counts{"_Recurrent": 1}},
	{"a wide GRU on one example", []int{1, 9, 3}, gru(110, held), counts{"_Recurrent": 1, "Reshape": 2, "ReverseV2": 1}},
	{"a wide LSTM on one example", []int{5, 1, 3}, lstm(5, 5, 150), counts{"_Recurrent": 1}},
	{"two GRUs on one sequence", []int{3, 5, 3}, func(b *Builder, x edge) edge {
		return b.Op("ConcatV2", gru(4, zeroed)(b, x), gru(6, held)(b, b.Op("ReverseV2", x, []int{1})), -1)
	}, counts{"_RecurrentPair": 1, "ConcatV2": 1}},
	{"a GRU that holds its output", []int{3, 5, 3}, gru(7, held), counts{"_Recurrent": 1}},
}
