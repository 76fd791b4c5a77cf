package remapped

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// attrs are the attributes of the fused ops together. A zero string or list stands for the default of whichever
// standard op inherits it.
var attrs = []op.AttrDef{
	{Name: "T", Kind: "type"}, optional("U", "type", dense.Float32), optional("Tpaddings", "type", dense.Int32),
	optional("TArgs", "list(type)", []dense.DType{}), optional("num_args", "int", 0),
	optional("num_host_args", "int", 0), optional("num_side_inputs", "int", 0),
	optional("fused_ops", "list(string)", []string{}), optional("op_names", "list(string)", []string{}),
	optional("activation_mode", "string", "Identity"), optional("leakyrelu_alpha", "float", float32(0.2)),
	optional("transpose_a", "bool", false), optional("transpose_b", "bool", false),
	optional("adj_x", "bool", false), optional("adj_y", "bool", false),
	optional("strides", "list(int)", []int{}), optional("dilations", "list(int)", []int{}),
	optional("padding", "string", ""), optional("explicit_paddings", "list(int)", []int{}),
	optional("padding_list", "list(int)", []int{}), optional("use_cudnn_on_gpu", "bool", true),
	optional("data_format", "string", ""), optional("filter_format", "string", ""),
	optional("exponential_avg_factor", "float", float32(1)), optional("is_training", "bool", true),
	optional("epsilon", "float", float32(1e-4)),
	optional("reduction_axes", "list(int)", []int{}), optional("num_buckets", "int", 0),
}

func optional(name, kind string, value any) op.AttrDef {
	return op.AttrDef{Name: name, Kind: kind, Default: value}
}

// signature takes the names of the inputs and outputs, of which a function's nodes refer to the latter.
func signature(inputs, outputs string) op.Signature {
	args := func(names string) (list []op.Arg) {
		for name := range strings.FieldsSeq(names) {
			arg := op.Arg{Name: name, TypeAttr: "T"}
			switch name {
			case "args":
				arg.NumberAttr = "num_args"
			case "paddings":
				arg.TypeAttr = "Tpaddings"
			case "filter_sizes":
				arg = op.Arg{Name: name, Type: dense.Int32}
			}
			list = append(list, arg)
		}
		return list
	}
	return op.Signature{Inputs: args(inputs), Outputs: args(outputs), Attrs: attrs}
}

// defineSimple defines an op with one output.
func defineSimple(name, inputs, output string, build func(*body) edge) {
	define(name, signature(inputs, output), func(b *body) []edge { return []edge{build(b)} })
}

func init() {
	defineProducts()
	defineNorms()
	defineSimple("_UnaryOpsComposition", "x", "y", func(b *body) edge {
		return b.chain(b.next(), b.Strs("op_names")...)
	})
	defineSimple("_MklSwish", "features", "activations", func(b *body) edge { return b.chain(b.next(), "_MklSwish") })
	defineSimple("_MklFusedMish", "features", "activations", func(b *body) edge { return b.chain(b.next(), "Mish") })

	buckets := signature("input", "")
	buckets.Outputs = []op.Arg{{Name: "output", Type: dense.Int64}}
	define("_TensorToHashBucketFast", buckets, func(b *body) []edge {
		return b.inheriting("StringToHashBucketFast", nil, b.Op("AsString", b.next())).Outs()
	})
}

func defineProducts() {
	product := func(b *body, name string, x edge) edge { return b.inheriting(name, nil, x, b.next()).Out(0) }
	fused := func(b *body, name string, x edge) edge { return b.chain(product(b, name, x), b.Strs("fused_ops")...) }
	padded := func(b *body) edge { return b.Op("Pad", b.next(), b.last()) }

	defineSimple("_FusedMatMul", "a b args", "product", func(b *body) edge { return fused(b, "MatMul", b.next()) })
	for name, base := range map[string]string{
		"_FusedConv2D": "Conv2D", "_FusedConv3D": "Conv3D", "_FusedDepthwiseConv2dNative": "DepthwiseConv2dNative",
		"_MklFusedBatchMatMulV2": "BatchMatMulV2",
	} {
		defineSimple(name, "x w args", "output", func(b *body) edge {
			x := b.next()
			if list := b.Ints("padding_list"); len(list) > 0 {
				x = b.Op("Pad", x, b.Reshape(b.Int64s(list...), -1, 2))
			}
			return fused(b, base, x)
		})
	}
	defineSimple("_MklNativeConv2DWithBias", "x w bias", "output", func(b *body) edge {
		return b.chain(product(b, "Conv2D", b.next()), "BiasAdd")
	})
	defineSimple("_MklNativePadWithConv2D", "x w paddings", "output", func(b *body) edge {
		return product(b, "Conv2D", padded(b))
	})
	defineSimple("_MklNativePadWithFusedConv2D", "x w args paddings", "output", func(b *body) edge {
		return fused(b, "Conv2D", padded(b))
	})
	define("_MklNativeConv2DBackpropFilterWithBias", signature("x filter_sizes dy", "output bias_grad"),
		func(b *body) []edge {
			x, sizes, dy := b.next(), b.next(), b.next()
			return []edge{
				b.inheriting("Conv2DBackpropFilter", nil, x, sizes, dy).Out(0),
				b.inheriting("BiasAddGrad", nil, dy).Out(0),
			}
		})
}

func defineNorms() {
	layerNorm := signature("x scale offset", "y")
	layerNorm.Attrs = []op.AttrDef{{Name: "T", Kind: "type"}, optional("epsilon", "float", float32(1e-3))}
	define("_MklLayerNorm", layerNorm, func(b *body) []edge { return []edge{b.normalize(b.next(), []int{-1}, -1)} })
	defineSimple("_MklFusedInstanceNorm", "x scale offset", "y", func(b *body) edge {
		axes, channels := b.Ints("reduction_axes"), []int{-1}
		if !slices.Contains(axes, 1) { // the channels come first
			channels = append(channels, slices.Repeat([]int{1}, len(axes))...)
		}
		return b.chain(b.normalize(b.next(), axes, channels...), b.Strs("fused_ops")...)
	})

	// No CPU kernel of TensorFlow's takes side inputs.
	batchNorm := signature("x scale offset mean variance",
		"y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3")
	for _, args := range [][]op.Arg{batchNorm.Inputs, batchNorm.Outputs} {
		for i := 1; i < len(args); i++ {
			args[i].TypeAttr = "U"
		}
	}
	define("_FusedBatchNormEx", batchNorm, func(b *body) []edge {
		out := b.inheriting("FusedBatchNormV3", nil, b.next(), b.next(), b.next(), b.next(), b.next()).Outs()
		out[0] = b.chain(out[0], b.Str("activation_mode"))
		return out
	})
}

// normalize gives x a mean of 0 and a variance of 1 along some axes. Then it applies the next two inputs, in the given
// shape, as a scale and an offset.
func (b *body) normalize(x edge, axes []int, shape ...int) edge {
	mean := func(x edge) edge { return b.OpWith("Mean", op.Attrs{"keep_dims": true}, x, b.Int64s(axes...)) }
	x = b.Op("Sub", x, mean(x))
	x = b.Op("Mul", x, b.Op("Rsqrt", b.Op("AddV2", mean(b.Op("Square", x)), b.number(float64(b.Float("epsilon"))))))
	return b.Op("AddV2", b.Op("Mul", x, b.Reshape(b.next(), shape...)), b.Reshape(b.next(), shape...))
}
