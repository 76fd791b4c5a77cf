package array_test

import (
	"math"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

var (
	call, x      = optest.Call, optest.Counting
	i, v, matrix = optest.Int, optest.Ints, optest.Matrix
)

func TestShapes(t *testing.T) {
	optest.Table(t,
		call("IdentityN", nil, x(2), v(3)).Gives("[1 2]", "[3]"),
		call("EnsureShape", op.Attrs{"shape": []int{-1}}, x(2)).Gives("[1 2]"),
		call("EnsureShape", op.Attrs{"shape": []int{3}}, x(2)).Fails("must have [3]"),
		call("CheckNumerics", op.Attrs{"message": "m"}, x(2)).Gives("[1 2]"),
		call("CheckNumericsV2", op.Attrs{"message": "m"}, dense.Scalar(float32(math.Inf(-1)))).
			Fails("element 0 is -Inf"),
		call("ShapeN", nil, x(2, 0), x()).Gives("[2 0]", "[]"),
		call("Shape", nil, x(0, 1<<31)).Fails("does not fit in int32"),
		call("Size", nil, x(2, 3)).Gives("6"),
		call("Rank", nil, x(2, 3)).Gives("2"),
		call("ToBool", nil, dense.Scalar("")).Gives("false"),
		call("BroadcastArgs", nil, v(2, 1), v(3)).Gives("[2 3]"),
		call("BroadcastGradientArgs", nil, v(2, 1), v(3)).Gives("[1]", "[0]"),
		call("BroadcastGradientArgs", nil, v(2), v(3)).Fails("do not broadcast"),
		call("ConcatOffset", nil, i(1), v(2, 3), v(2, 5)).Gives("[0 0]", "[0 3]"),
		call("Reshape", nil, x(4), v(-1, 2)).Gives("[[1 2] [3 4]]"),
		call("Reshape", nil, x(4), v(-1, 3)).Fails("cannot take the shape"),
		call("Reshape", nil, x(0), v(1<<30, 1<<30, 1<<30, -1)).Fails("is too large"),
		call("ExpandDims", nil, x(2), i(-1)).Gives("[[1] [2]]"),
		call("Squeeze", op.Attrs{"squeeze_dims": []int{-1}}, x(1, 2, 1)).Gives("[[1 2]]"),
		call("Squeeze", op.Attrs{"squeeze_dims": []int{1}}, x(1, 2, 1)).Fails("cannot squeeze axis 1"),
		call("Bitcast", op.Attrs{"type": dense.Int16}, i(0x20001)).Gives("[1 2]"),
		call("Bitcast", op.Attrs{"type": dense.Int64}, v(7, 0)).Gives("7"),
	)
}

func TestFilling(t *testing.T) {
	optest.Table(t,
		call("Fill", nil, v(2, 1), x()).Gives("[[1] [1]]"),
		call("Fill", nil, v(-1), x()).Fails("cannot be negative"),
		call("ZerosLike", nil, dense.Of([]string{"a"})).Gives(`[""]`),
		call("OnesLike", nil, v(5, 6)).Gives("[1 1]"),
		call("Range", nil, i(7), i(0), i(-3)).Gives("[7 4 1]"),
		call("Range", nil, i(math.MinInt32), i(math.MaxInt32), i(math.MaxInt32)).Gives("[-2147483648 -1 2147483646]"),
		call("Range", nil, dense.Scalar[float32](0), dense.Scalar[float32](1), dense.Scalar[float32](0.5)).Gives("[0 0.5]"),
		call("Range", nil, x(), dense.Scalar(math.NaN()), x()).Fails("do not lead from 1 to NaN"),
		call("Range", nil, i(0), i(1), i(0)).Fails("steps of 0"),
		call("LinSpace", nil, dense.Scalar[float32](1), dense.Scalar[float32](2), i(3)).Gives("[1 1.5 2]"),
	)
	optest.Fails(t, status.ResourceExhausted, "the limit TensorBytes", "Fill", nil, v(1<<30, 1<<20), x())
}

func TestJoiningAndSlicing(t *testing.T) {
	two := op.Attrs{"num_split": 2}
	optest.Table(t,
		call("Pack", op.Attrs{"axis": -1}, x(2), x(2)).Gives("[[1 1] [2 2]]"),
		call("Pack", nil, x(2), x(3)).Fails("must have the same shape"),
		call("Unpack", op.Attrs{"num": 2, "axis": 1}, x(2, 2)).Gives("[1 3]", "[2 4]"),
		call("ConcatV2", nil, x(2, 1), x(2, 0), x(2, 2), i(-1)).Gives("[[1 1 2] [2 3 4]]"),
		call("Concat", nil, i(0), x(), x()).Gives("[1 1]"),
		call("ConcatV2", nil, x(2, 1), x(3, 1), i(1)).Fails("may differ only along axis 1"),
		call("ParallelConcat", op.Attrs{"shape": []int{2, 1}}, x(1, 1), x(1, 1)).Gives("[[1] [1]]"),
		call("Split", two, i(1), x(2, 2)).Gives("[[1] [3]]", "[[2] [4]]"),
		call("Split", two, i(0), x(3)).Fails("not a multiple of 2"),
		call("SplitV", two, x(3), v(-1, 1), i(0)).Gives("[1 2]", "[3]"),
		call("SplitV", two, x(3), v(-1, 4), i(0)).Fails("does not add up to 3"),
		call("Slice", nil, x(3, 3), v(1, 1), v(-1, 1)).Gives("[[5] [8]]"),
		call("Slice", nil, x(3), v(2), v(2)).Fails("do not fit in axis 0"),
		call("StridedSlice", op.Attrs{"end_mask": 1}, x(5), v(-1), v(0), v(-2)).Gives("[5 3 1]"),
		call("StridedSlice", op.Attrs{"ellipsis_mask": 1, "shrink_axis_mask": 2, "new_axis_mask": 4},
			x(2, 3), v(0, -1, 0), v(0, 0, 0), v(1, 1, 1)).Gives("[[3] [6]]"),
		call("StridedSlice", op.Attrs{"shrink_axis_mask": 1}, x(2), v(2), v(3), v(1)).Fails("index 2 is out of range"),
		call("StridedSlice", nil, x(2), v(0), v(2), v(0)).Fails("a stride cannot be zero"),
		call("StridedSliceGrad", nil, v(4), v(1), v(9), v(2), x(2)).Gives("[0 1 0 2]"),
		call("TensorStridedSliceUpdate", nil, x(4), v(1), v(9), v(2), x()).Gives("[1 1 3 1]"),
		call("TensorStridedSliceUpdate", nil, x(4), v(1), v(9), v(2), x(3)).Fails("cannot assign float64[3]"),
	)
}

func TestRearranging(t *testing.T) {
	reflect, symmetric := op.Attrs{"mode": "REFLECT"}, op.Attrs{"mode": "SYMMETRIC"}
	block, channelsFirst := op.Attrs{"block_size": 2}, op.Attrs{"block_size": 2, "data_format": "NCHW"}
	optest.Table(t,
		call("Transpose", nil, x(2, 1, 2), v(-1, 0, 1)).Gives("[[[1] [3]] [[2] [4]]]"),
		call("Transpose", nil, x(2, 2), v(1, -1)).Fails("each of 2 axes once"),
		call("ConjugateTranspose", nil, dense.Of([]complex64{1i}), v(0)).Gives("[(0-1i)]"),
		call("InvertPermutation", nil, v(2, 0, 1)).Gives("[1 2 0]"),
		call("Tile", nil, x(1, 2), v(2, 2)).Gives("[[1 2 1 2] [1 2 1 2]]"),
		call("TileGrad", nil, x(2, 4), v(2, 2)).Gives("[[16 20]]"),
		call("BroadcastTo", nil, x(2, 1), v(1, 2, 2)).Gives("[[[1 1] [2 2]]]"),
		call("BroadcastTo", nil, x(2), v(3)).Fails("cannot broadcast"),
		call("Pad", nil, x(1, 2), matrix(2, 1, 0, 0, 1)).Gives("[[0 0 0] [1 2 0]]"),
		call("PadV2", nil, v(), matrix(2, 1, 1), i(9)).Gives("[9 9]"),
		call("Pad", nil, x(1), matrix(2, -1, 0)).Fails("cannot be negative"),
		call("MirrorPad", reflect, x(2, 2), matrix(2, 1, 0, 0, 1)).Gives("[[3 4 3] [1 2 1] [3 4 3]]"),
		call("MirrorPad", symmetric, x(2), matrix(2, 2, 1)).Gives("[2 1 1 2 2]"),
		call("MirrorPad", reflect, x(2), matrix(2, 2, 1)).Fails("too large to mirror"),
		call("MirrorPadGrad", reflect, x(5), matrix(2, 1, 1)).Gives("[2 9 4]"),
		call("Reverse", nil, x(2, 2), dense.Of([]bool{true, false})).Gives("[[3 4] [1 2]]"),
		call("ReverseV2", nil, x(2, 2), v(0, -1)).Gives("[[4 3] [2 1]]"),
		call("ReverseSequence", op.Attrs{"seq_dim": 1}, x(2, 3), v(2, 0)).Gives("[[2 1 3] [4 5 6]]"),
		call("ReverseSequence", op.Attrs{"seq_dim": 1}, x(2, 3), v(2, 4)).Fails("seq_lengths[1] is 4"),
		call("Roll", nil, x(2, 3), v(1, -1), v(0, 1)).Gives("[[5 6 4] [2 3 1]]"),
		call("SpaceToDepth", block, x(1, 2, 4, 1)).Gives("[[[[1 2 5 6] [3 4 7 8]]]]"),
		call("SpaceToDepth", channelsFirst, x(1, 2, 2, 2)).Gives("[[[[1]] [[5]] [[2]] [[6]] [[3]] [[7]] [[4]] [[8]]]]"),
		call("DepthToSpace", channelsFirst, x(1, 4, 1, 2)).Gives("[[[[1 3 2 4] [5 7 6 8]]]]"),
		call("SpaceToBatchND", nil, x(1, 3), v(2), matrix(2, 1, 0)).Gives("[[0 2] [1 3]]"),
		call("SpaceToBatchND", nil, x(1, 3), v(0), matrix(2, 1, 0)).Fails("must be positive"),
		call("BatchToSpace", block, x(4, 1, 1, 1), matrix(2, 0, 0, 1, 0)).Gives("[[[[2]] [[4]]]]"),
		call("ExtractImagePatches", op.Attrs{
			"ksizes": []int{1, 1, 2, 1}, "strides": []int{1, 1, 1, 1}, "rates": []int{1, 1, 2, 1}, "padding": "SAME",
		}, x(1, 1, 3, 1)).Gives("[[[[0 2] [1 3] [2 0]]]]"),
		call("ExtractVolumePatches", op.Attrs{
			"ksizes": []int{1, 1, 1, 1, 1}, "strides": []int{1, 3, 1, 1, 1}, "padding": "SAME",
		}, x(1, 3, 1, 1, 1)).Gives("[[[[[2]]]]]"),
	)
}

func TestPartlyKnownShapes(t *testing.T) {
	const u = op.Unknown
	shaped := func(dims ...int) op.Fact { return op.Fact{Shape: op.Dims(dims...)} }
	partly := func(ints ...int) op.Fact { return op.Fact{Shape: op.Dims(len(ints)), Ints: ints} }
	known := op.FactOf
	for _, c := range []struct {
		name  string
		attrs op.Attrs
		in    []op.Fact
		want  string
	}{
		{"Reshape", nil, []op.Fact{{}, partly(u, 4)}, "[?,4]"},
		{"Reshape", nil, []op.Fact{shaped(2, 6), partly(u, 4)}, "[3,4]"},
		{"Fill", nil, []op.Fact{partly(u, 8), {}}, "[?,8]"},
		{"BroadcastTo", nil, []op.Fact{shaped(1, 5), partly(u, u)}, "[?,5]"},
		{"Tile", nil, []op.Fact{shaped(1, 5), partly(u, 2)}, "[?,10]"},
		{"Slice", nil, []op.Fact{shaped(u, 5), partly(u, u), partly(u, 2)}, "[?,2]"},
		{"StridedSlice", nil, []op.Fact{shaped(9, 9, 3), partly(0, 1), partly(u, 5), known(v(1, 2))}, "[?,2,3]"},
		{"StridedSlice", op.Attrs{"shrink_axis_mask": 1}, []op.Fact{shaped(u, 3), partly(u), partly(u), partly(u)}, "[3]"},
		{"ConcatV2", nil, []op.Fact{shaped(u, 2), shaped(7, 3), known(i(1))}, "[7,5]"},
		{"Transpose", nil, []op.Fact{shaped(u, 2), known(v(1, 0))}, "[2,?]"},
		{"Pad", nil, []op.Fact{shaped(u, 2), known(matrix(2, 0, 0, 1, 1))}, "[?,4]"},
	} {
		n, err := op.Bind(c.name, c.attrs, slices.Repeat([]dense.DType{dense.Int32}, len(c.in)))
		if err != nil {
			t.Fatal(err)
		}
		if out, _, err := n.InferShapes(c.in); err != nil || out[0].String() != c.want {
			t.Errorf("%s of %v: got %v (%v), want %s", c.name, c.in, out, err, c.want)
		}
	}
}

type timed struct {
	name   string
	attrs  op.Attrs
	inputs []dense.Tensor
}

func of(name string, attrs op.Attrs, inputs ...dense.Tensor) timed { return timed{name, attrs, inputs} }

func floats(shape ...int) dense.Tensor { return optest.Random(1, dense.Float32, shape...) }

// loopOps are the ops of recurrent loops and shape computations, at their usual sizes.
func loopOps() []timed {
	m := floats(8, 64)
	return []timed{
		of("Identity", nil, m), of("Shape", nil, m), of("Reshape", nil, m, v(-1, 16)),
		of("ExpandDims", nil, m, i(0)), of("Squeeze", nil, floats(1, 8)), of("Pack", nil, i(1), i(2)),
		of("StridedSlice", op.Attrs{"shrink_axis_mask": 1}, v(8, 64), v(0), v(1), v(1)),
		of("StridedSlice", op.Attrs{"begin_mask": 1, "end_mask": 1}, m, v(0, 16), v(0, 32), v(1, 1)),
		of("Slice", nil, m, v(0, 16), v(-1, 16)), of("Split", op.Attrs{"num_split": 4}, i(1), m),
		of("SplitV", op.Attrs{"num_split": 2}, m, v(8, -1), i(1)), of("Unpack", op.Attrs{"num": 8}, m),
		of("ConcatV2", nil, m, m, i(1)), of("GatherV2", nil, m, v(3, 1), i(0)), of("Transpose", nil, m, v(1, 0)),
		of("BroadcastGradientArgs", nil, v(8, 64), v(64)),
	}
}

func TestLoopOpsDoNotAllocate(t *testing.T) {
	for _, c := range loopOps() {
		if n := testing.AllocsPerRun(20, optest.Warm(t, c.name, c.attrs, c.inputs...)); n > 0 {
			t.Errorf("%s allocates %v times in a warm plan", c.name, n)
		}
	}
}

func BenchmarkOps(b *testing.B) {
	for _, c := range append(loopOps(),
		of("Transpose", nil, floats(1024, 1024), v(1, 0)),
		of("Transpose", nil, floats(1, 128, 6, 64), v(0, 2, 1, 3)),
		of("Transpose", nil, floats(1, 3, 224, 224), v(0, 2, 3, 1)),
		of("Transpose", nil, x(512, 512), v(1, 0)),
		of("Pad", nil, floats(1, 112, 112, 96), matrix(2, 0, 0, 0, 1, 0, 1, 0, 0)),
		of("ConcatV2", nil, floats(56, 56, 128), floats(56, 56, 32), i(-1)),
		of("GatherV2", nil, floats(1000, 384), dense.New(dense.Int32, 128), i(0)),
		of("Fill", nil, v(1024, 1024), floats()),
	) {
		b.Run(c.name+"/"+c.inputs[0].Type(), func(b *testing.B) {
			for run := optest.Warm(b, c.name, c.attrs, c.inputs...); b.Loop(); {
				run()
			}
		})
	}
}
