package rows

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
)

// A rule returns the value of a node's outputs. No input is Mixed, and one is not Shared.
type rule func(p *Proof, n *graph.Node) Value

var rules = map[string]rule{}

func define(r rule, ops string) {
	for name := range strings.FieldsSeq(ops) {
		rules[name] = r
	}
}

func init() {
	define(elementwise, `Abs Acos Acosh Add AddN AddV2 Asin Asinh Atan Atan2 Atanh BitwiseAnd BitwiseOr BitwiseXor
		Bucketize Cast Ceil CheckNumerics CheckNumericsV2 ClipByValue Complex ComplexAbs Conj Cos Cosh Digamma Div
		DivNoNan Elu Equal Erf Erfc Exp Expm1 Floor FloorDiv FloorMod Greater GreaterEqual Imag Inv Invert IsFinite IsInf
		IsNan LeakyRelu LeftShift Less LessEqual Lgamma Log Log1p LogicalAnd LogicalNot LogicalOr Maximum Minimum Mod Mul
		MulNoNan Neg NotEqual OnesLike Pow PreventGradient Real RealDiv Reciprocal Relu Relu6 RightShift Rint Round Rsqrt
		SelectV2 Selu Sigmoid Sign Sin Sinh Snapshot Softplus Softsign Sqrt Square SquaredDifference StopGradient Sub Tan
		Tanh TruncateDiv TruncateMod Xdivy Xlog1py Xlogy ZerosLike FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars
		AsString DecodeBase64 StaticRegexFullMatch StaticRegexReplace StringJoin StringLength StringLower StringStrip
		StringToHashBucket StringToHashBucketFast StringToHashBucketStrong StringToNumber StringUpper`)
	define(leading(0), `AvgPool AvgPool3D Conv2D Conv3D DepthToSpace DepthwiseConv2dNative Dilation2D
		ExtractImagePatches LRN MaxPool MaxPool3D ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor SpaceToDepth`)
	define(transposedConvolution, "Conv2DBackpropInput Conv3DBackpropInputV2")
	define(reduce, "All Any ArgMax ArgMin EuclideanNorm Max Mean Min Prod Sum")
	define(lastAxes(1), "LogSoftmax Softmax TopKV2 RFFT IRFFT FFT IFFT")
	define(lastAxes(2), "MatrixBandPart")
	define(alongAxes, "Cumprod Cumsum ReverseV2")
	define(crossEntropy, "SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits")
	define(matMul, "BatchMatMul BatchMatMulV2 BatchMatMulV3 MatMul")
	define(batchNorm, "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
	define(pad, "MirrorPad Pad PadV2")
	define(gather, "Gather GatherV2 ResourceGather")
	define(split, "Split SplitV")
	for name, r := range map[string]rule{
		"BatchToSpaceND": batchToSpace, "BiasAdd": biasAdd, "BroadcastTo": broadcastTo, "ConcatV2": concat,
		"Einsum": einsum, "EnsureShape": ensureShape, "ExpandDims": expandDims, "Fill": fill, "LookupTableFindV2": lookUp,
		"OneHot": oneHot, "Pack": pack, "ParseExampleV2": parseExample, "Reshape": reshape,
		"ReverseSequence": reverseSequence, "Select": selectRows, "Slice": slice, "SpaceToBatchND": spaceToBatch,
		"Squeeze": squeeze, "StridedSlice": stridedSlice, "TensorListFromTensor": listFromTensor,
		"TensorListGetItem": listGetItem, "TensorListSetItem": listSetItem, "TensorListStack": listStack, "Tile": tile,
		"Transpose": transpose, "Unpack": unpack,
	} {
		define(r, name)
	}
}

func elementwise(p *Proof, n *graph.Node) Value {
	most, tensors := 0, 0
	for _, e := range n.In {
		if most = max(most, rank(e)); rank(e) != 0 {
			tensors++
		}
	}
	if v := p.Of(n.In[0]); tensors == 1 && rank(n.In[0]) < 0 && v.Kind == Apart &&
		!slices.ContainsFunc(n.In[1:], func(e graph.Edge) bool { return p.Of(e).Kind != Shared }) {
		return v // with scalars, a rank does not matter
	}
	return p.follow(n, n.In, func(i, axis int) int { return axis + most - rank(n.In[i]) })
}

func selectRows(p *Proof, n *graph.Node) Value { return p.follow(n, n.In, same) }

func ensureShape(p *Proof, n *graph.Node) Value {
	dims := n.Shape("shape").Dims
	return p.follow(n, n.In, keep(func(axis int) bool { return p.Fixed || axis >= len(dims) || dims[axis] == op.Unknown }))
}

// leading is for an op that takes a batch along the first axis of one input.
func leading(input int) rule {
	return func(p *Proof, n *graph.Node) Value {
		return p.follow(n, n.In[input:input+1], keep(func(axis int) bool { return axis == 0 }))
	}
}

func transposedConvolution(p *Proof, n *graph.Node) Value {
	v, shape := p.Of(n.In[2]), p.filled(n.In[0])
	asMany := p.Fixed || shape.Kind == Apart && shape.Axis == 0
	if v.Kind != Apart || v.Axis != 0 || p.Of(n.In[1]).Kind != Shared || !asMany {
		return mixed
	}
	return v
}

func crossEntropy(p *Proof, n *graph.Node) Value {
	return p.follow(n, n.In, func(i, axis int) int {
		if n.Op == "SoftmaxCrossEntropyWithLogits" && rank(n.In[i]) != 2 || axis != 0 {
			return lost
		}
		return 0
	})
}

// tilesOf returns the number of copies of the batch that a block shape makes, or 0 if that is not known.
func tilesOf(block graph.Edge) int {
	if t, ok := block.Value(); ok {
		return max(dense.Count(t.Ints()), 0)
	}
	return 0
}

func spaceToBatch(p *Proof, n *graph.Node) Value {
	v := leading(0)(p, n)
	if !v.InOrder() || tilesOf(n.In[1]) == 0 {
		return mixed
	}
	v.tiles = tilesOf(n.In[1])
	return v
}

func batchToSpace(p *Proof, n *graph.Node) Value {
	v := leading(0)(p, n)
	if v.tiles == 0 || v.tiles != tilesOf(n.In[1]) {
		return mixed
	}
	v.tiles = 0
	return v
}

func channelAxis(n *graph.Node) int {
	if strings.HasPrefix(n.Str("data_format"), "NC") {
		return 1
	}
	return rank(n.In[0]) - 1
}

func biasAdd(p *Proof, n *graph.Node) Value {
	if v := p.Of(n.In[0]); v.Kind == Apart && v.Axis != channelAxis(n) {
		return p.follow(n, n.In[:1], same)
	}
	return mixed
}

func isBatchNorm(n *graph.Node) bool { return strings.HasPrefix(n.Op, "FusedBatchNorm") }

// batchNorm takes its statistics across all axes but the channels in training. Keras 2 makes a layer norm of that, with
// the rows as channels.
func batchNorm(p *Proof, n *graph.Node) Value {
	if !n.Bool("is_training") {
		return biasAdd(p, n)
	}
	return p.follow(n, n.In[:3], func(i, axis int) int {
		if channel := channelAxis(n); i > 0 || axis == channel {
			return channel
		}
		return lost
	})
}

func reduce(p *Proof, n *graph.Node) Value {
	if n.Bool("keep_dims") {
		return alongAxes(p, n)
	}
	if axes, ok := axesOf(n.In[1], rank(n.In[0])); ok {
		return p.follow(n, n.In[:1], remove(axes...))
	}
	return mixed
}

// across is the rule for an op that keeps the rank of its data, and works across the axes that a constant names.
func (p *Proof) across(n *graph.Node, data []graph.Edge, named graph.Edge) Value {
	axes, ok := axesOf(named, rank(data[0]))
	return p.follow(n, data, keep(func(axis int) bool { return ok && !slices.Contains(axes, axis) }))
}

func alongAxes(p *Proof, n *graph.Node) Value { return p.across(n, n.In[:1], n.In[1]) }

func concat(p *Proof, n *graph.Node) Value { return p.across(n, n.In[:len(n.In)-1], n.In[len(n.In)-1]) }

func split(p *Proof, n *graph.Node) Value {
	if n.Op == "Split" {
		return p.across(n, n.In[1:], n.In[0])
	}
	return p.across(n, n.In[:1], n.In[2])
}

func lastAxes(count int) rule {
	return func(p *Proof, n *graph.Node) Value {
		return p.follow(n, n.In[:1], keep(func(axis int) bool { return axis < rank(n.In[0])-count }))
	}
}

func reverseSequence(p *Proof, n *graph.Node) Value {
	return p.follow(n, n.In, func(i, axis int) int {
		if batch := n.Int("batch_dim"); i == 1 || axis == batch {
			return batch
		}
		return lost
	})
}

func pad(p *Proof, n *graph.Node) Value {
	amounts, _ := p.sizesOf(n.In[1])
	return p.follow(n, n.In[:1], keep(func(axis int) bool {
		return 2*axis+1 < len(amounts) && amounts[2*axis] == exactly(0) && amounts[2*axis+1] == exactly(0)
	}))
}

func transpose(p *Proof, n *graph.Node) Value {
	order, _ := axesOf(n.In[1], rank(n.In[0]))
	return p.follow(n, n.In[:1], func(_, axis int) int { return slices.Index(order, axis) })
}

func expandDims(p *Proof, n *graph.Node) Value {
	if at, _ := axesOf(n.In[1], rank(n.In[0])+1); len(at) == 1 {
		return p.follow(n, n.In[:1], insert(at[0]))
	}
	return mixed
}

func squeeze(p *Proof, n *graph.Node) Value {
	if axes := n.Ints("squeeze_dims"); len(axes) > 0 { // otherwise a single row would lose its axis
		return p.follow(n, n.In, remove(positive(rank(n.In[0]), axes...)...))
	}
	return mixed
}

func pack(p *Proof, n *graph.Node) Value {
	return p.follow(n, n.In, insert(positive(rank(n.In[0])+1, n.Int("axis"))[0]))
}

func unpack(p *Proof, n *graph.Node) Value {
	return p.follow(n, n.In, remove(positive(rank(n.In[0]), n.Int("axis"))...))
}

func oneHot(p *Proof, n *graph.Node) Value {
	return p.follow(n, n.In[:1], insert(positive(rank(n.In[0])+1, n.Int("axis"))[0]))
}

func lookUp(p *Proof, n *graph.Node) Value {
	if rank(n.In[2]) != 0 { // a default for each key
		return mixed
	}
	return p.follow(n, n.In[1:2], same)
}

// parseExample gives rows if every feature has a fixed shape. Others are padded to, or counted over, the whole batch.
func parseExample(p *Proof, n *graph.Node) Value {
	shapes := n.Shapes("dense_shapes")
	if len(shapes) != len(n.OutTypes) || slices.ContainsFunc(shapes, func(s op.Shape) bool { return !s.Known() }) {
		return mixed
	}
	return leading(0)(p, n)
}

func gather(p *Proof, n *graph.Node) Value {
	params, indices, at := n.In[0], n.In[1], []int{0}
	if n.Op == "GatherV2" {
		at, _ = axesOf(n.In[2], rank(params))
	}
	batch := positive(rank(indices), n.Int("batch_dims"))[0]
	switch {
	case len(at) != 1 || at[0] < 0 || rank(indices) < 0 || batch != 0 && n.Op != "GatherV2":
		return mixed
	case batch == 0 && p.Of(params).Kind == Shared:
		return p.follow(n, n.In[1:2], func(_, axis int) int { return at[0] + axis })
	}
	return p.follow(n, n.In[:2], func(i, axis int) int {
		switch {
		case axis < batch || i == 0 && axis < at[0]:
			return axis
		case i == 1:
			return at[0] + axis - batch
		case axis == at[0]:
			return lost
		}
		return axis + rank(indices) - batch - 1
	})
}

func matMul(p *Proof, n *graph.Node) Value {
	most := max(rank(n.In[0]), rank(n.In[1]))
	flipped := [2]bool{n.Bool("transpose_a") || n.Bool("adj_x"), n.Bool("transpose_b") || n.Bool("adj_y")}
	return p.follow(n, n.In, func(i, axis int) int {
		axis += most - rank(n.In[i])
		switch outer := most - 2 + i; {
		case axis < most-2:
			return axis
		case (axis == outer) != flipped[i]:
			return outer
		}
		return lost
	})
}

func einsum(p *Proof, n *graph.Node) Value {
	left, right, explicit := strings.Cut(strings.ReplaceAll(n.Str("equation"), " ", ""), "->")
	terms := strings.Split(left, ",")
	if !explicit || len(terms) != len(n.In) || rank(n.Out(0)) < 0 {
		return mixed
	}
	result := labels(right, rank(n.Out(0)))
	return p.follow(n, n.In, func(i, axis int) int {
		own := labels(terms[i], rank(n.In[i]))
		if axis >= len(own) || repeats(own, own[axis]) || repeats(result, own[axis]) {
			return lost
		}
		return slices.Index(result, own[axis])
	})
}

func repeats(labels []rune, label rune) bool {
	return slices.Contains(labels[slices.Index(labels, label)+1:], label)
}

// labels returns a number for each axis of a term. Those of an ellipsis are negative, and counted from its end.
func labels(term string, rank int) []rune {
	before, after, dots := strings.Cut(term, "...")
	all := []rune(before)
	for i := len(before) + len(after) - rank; dots && i < 0; i++ {
		all = append(all, rune(i))
	}
	return append(all, []rune(after)...)
}

func stridedSlice(p *Proof, n *graph.Node) Value {
	begin, _ := p.sizesOf(n.In[1])
	end, _ := p.sizesOf(n.In[2])
	strides, ok := p.sizesOf(n.In[3])
	dims := n.In[0].Shape().Dims
	if !ok || len(begin) != len(strides) || len(end) != len(strides) {
		return mixed
	}
	has := func(mask string, i int) bool { return n.Int(mask+"_mask")>>i&1 != 0 }
	spare := len(dims) // the axes that an ellipsis stands for
	for i := range strides {
		if !has("ellipsis", i) && !has("new_axis", i) {
			spare--
		}
	}
	var to []int // for each axis
	out := 0
	pass := func(whole bool) {
		if to, out = append(to, out), out+1; !whole {
			to[len(to)-1] = lost
		}
	}
	for i := range strides {
		switch {
		case has("ellipsis", i):
			for ; spare > 0; spare-- {
				pass(true)
			}
		case has("new_axis", i):
			out++
		case has("shrink_axis", i):
			to = append(to, lost)
		default:
			toEnd := has("end", i) || p.Fixed && len(to) < len(dims) && end[i].exact && end[i].n >= dims[len(to)]
			pass((has("begin", i) || begin[i] == exactly(0)) && toEnd && strides[i] == exactly(1))
		}
	}
	for len(to) < len(dims) {
		pass(true)
	}
	return p.follow(n, n.In[:1], func(_, axis int) int { return to[axis] })
}
