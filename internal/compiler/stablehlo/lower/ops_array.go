package lower

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	first := func(c *call) *value { return c.in[0].reshape(c.dims()...) }
	define(first, []int{1}, "Reshape", "ExpandDims", "Squeeze", "EnsureShape")
	defineAll(rule{steers: steersAll}, "BroadcastArgs", "BroadcastGradientArgs", "ConcatOffset", "InvertPermutation",
		"ListDiff")
	defineAll(rule{lower: func(c *call) []*value {
		return xslices.Map(c.in, func(x *value) *value { return c.constant(dense.OfInts(c.n.OutTypes[0], x.Dims)) })
	}}, "Shape", "ShapeN")
	define(func(c *call) *value { return c.integer(c.in[0].count()) }, nil, "Size")
	define(func(c *call) *value { return c.integer(c.in[0].rank()) }, nil, "Rank")
	define(func(c *call) *value { return c.full(c.result(), 0) }, nil, "ZerosLike")
	define(func(c *call) *value { return c.full(c.result(), 1) }, nil, "OnesLike")
	define(func(c *call) *value { return c.in[1].reshape().broadcast(c.dims()) }, []int{0}, "Fill")
	define(func(c *call) *value { return c.in[0].broadcast(c.dims()) }, []int{1}, "BroadcastTo")
	defineMath(func(c *call) *value {
		return c.positions(c.in[0].DType, c.dims(), 0).mul(c.in[2]).add(c.in[0])
	}, steersAll, "Range")

	define(func(c *call) *value { return c.in[0].transpose(c.axes(1)...) }, []int{1}, "Transpose")
	define(func(c *call) *value { return c.in[0].transpose(c.axes(1)...).conj() }, []int{1}, "ConjugateTranspose")
	define(func(c *call) *value { return c.in[0].reverse(c.axes(1)...) }, []int{1}, "ReverseV2")
	define(func(c *call) *value { return concat(c.axis(len(c.in)-1), c.in[:len(c.in)-1]...) }, []int{-1}, "ConcatV2")
	define(func(c *call) *value {
		return stack(op.Must(op.Axis(c.n.Int("axis"), len(c.dims()))), c.in...)
	}, nil, "Pack")
	defineAll(rule{lower: unpack}, "Unpack")
	defineAll(rule{lower: func(c *call) []*value { return split(c, c.in[1], 0) }, steers: []int{0}}, "Split")
	defineAll(rule{lower: func(c *call) []*value { return split(c, c.in[0], 2) }, steers: []int{1, 2}}, "SplitV")
	define(tile, []int{1}, "Tile")
	define(pad, []int{1}, "Pad", "PadV2")
	define(mirrorPad, []int{1}, "MirrorPad")
	define(mirrorPadGrad, []int{1}, "MirrorPadGrad")
	define(spaceToBatch, []int{1, 2}, "SpaceToBatchND")
	define(batchToSpace, []int{1, 2}, "BatchToSpaceND")
	define(regroupPixels, nil, "SpaceToDepth", "DepthToSpace")
	define(oneHot, []int{1}, "OneHot")
	define(bandPart, []int{1, 2}, "MatrixBandPart")
}

func (c *call) integer(n int) *value { return c.constant(dense.Scalar(int64(n)).As(c.n.OutTypes[0])) }

// axes returns the axes of the first input that input i lists.
func (c *call) axes(i int) []int {
	return xslices.Map(c.static(i).Ints(), func(a int) int { return op.Must(op.Axis(a, c.in[0].rank())) })
}

// margins returns the two columns of input i.
func (c *call) margins(i int) (low, high []int) {
	for pair := range slices.Chunk(c.static(i).Ints(), 2) {
		low, high = append(low, pair[0]), append(high, pair[1])
	}
	return low, high
}

func unpack(c *call) []*value {
	x := c.in[0]
	axis := op.Must(op.Axis(c.n.Int("axis"), x.rank()))
	return xslices.Map(span(0, len(c.out)), func(i int) *value { return x.cut(axis, i, 1) })
}

func split(c *call, x *value, axisInput int) []*value {
	axis, end := op.Must(op.Axis(c.static(axisInput).Int(0), x.rank())), 0
	return xslices.Map(c.out, func(shape op.Shape) *value {
		if !shape.Known() {
			decline("the sizes of the pieces are not known until it runs")
		}
		end += shape.Dims[axis]
		return x.cut(axis, end-shape.Dims[axis], shape.Dims[axis])
	})
}

func tile(c *call) *value {
	var dims, axes []int
	for i, times := range c.static(1).Ints() {
		dims, axes = append(dims, times, c.in[0].Dims[i]), append(axes, 2*i+1)
	}
	return c.in[0].spread(dims, axes...)
}

func pad(c *call) *value {
	var fill any = 0
	if len(c.in) > 2 {
		fill = c.in[2]
	}
	low, high := c.margins(1)
	return c.in[0].pad(fill, low, high, repeat(0, len(low)))
}

// mirrored returns the position in an axis of n elements that each position of the padded axis copies.
func (c *call) mirrored(n, low, high int) *value {
	skip := 0
	if c.n.Str("mode") == "REFLECT" {
		skip = 1
	}
	return c.ints(xslices.Map(span(-low, n+high), func(i int) int {
		if i < 0 {
			return skip - 1 - i
		}
		return min(i, 2*n-1-skip-i)
	}))
}

func mirrorPad(c *call) *value {
	x := c.in[0]
	low, high := c.margins(1)
	for axis, n := range x.Dims {
		if low[axis]+high[axis] > 0 {
			x = x.take(axis, c.mirrored(n, low[axis], high[axis]))
		}
	}
	return x
}

func mirrorPadGrad(c *call) *value {
	x := c.in[0]
	low, high := c.margins(1)
	for axis, n := range c.dims() {
		if low[axis]+high[axis] > 0 {
			x = sendBack(x, axis, n, c.mirrored(n, low[axis], high[axis]))
		}
	}
	return x
}

// padSpace pads the axes after the first by the margins in the third input, times sign.
func padSpace(c *call, x *value, sign int) *value {
	low, high := repeat(0, x.rank()), repeat(0, x.rank())
	before, after := c.margins(2)
	for i := range before {
		low[1+i], high[1+i] = sign*before[i], sign*after[i]
	}
	return x.pad(0, low, high, repeat(0, x.rank()))
}

func spaceToBatch(c *call) *value {
	x, block := padSpace(c, c.in[0], 1), c.static(1).Ints()
	dims := []int{x.Dims[0]}
	var within, across []int
	for i, n := range block {
		dims, across, within = append(dims, x.Dims[1+i]/n, n), append(across, 1+2*i), append(within, 2+2*i)
	}
	x = x.reshape(append(dims, dense.Count(x.Dims[1+len(block):]))...)
	return x.transpose(slices.Concat(within, []int{0}, across, []int{len(dims)})...)
}

func batchToSpace(c *call) *value {
	x, block := c.in[0], c.static(1).Ints()
	m := len(block)
	dims, perm := with(x.Dims, 0, x.Dims[0]/dense.Count(block)), []int{m}
	x = x.reshape(slices.Concat(block, dims)...)
	for i, n := range block {
		dims[1+i] *= n
		perm = append(perm, m+1+i, i)
	}
	return padSpace(c, x.transpose(append(perm, span(2*m+1, x.rank())...)...).reshape(dims...), -1)
}

func regroupPixels(c *call) *value {
	if c.in[0].rank() != 4 {
		decline("vectorized channels are not lowered")
	}
	x, n := c.channelsLast(c.in[0]), c.n.Int("block_size")
	batch, h, w, depth := x.Dims[0], x.Dims[1], x.Dims[2], x.Dims[3]
	if c.n.Op == "SpaceToDepth" {
		x = x.reshape(batch, h/n, n, w/n, n, depth).transpose(0, 1, 3, 2, 4, 5).reshape(batch, h/n, w/n, n*n*depth)
	} else {
		x = x.reshape(batch, h, w, n, n, depth/n/n).transpose(0, 1, 3, 2, 4, 5).reshape(batch, h*n, w*n, depth/n/n)
	}
	return c.ownFormat(x)
}

// hot reports, for each element of a tensor of the given dimensions, whether labels names its position along axis.
func hot(labels *value, dims []int, axis int) *value {
	return labels.as(dense.Int64).spread(dims,
		except(len(dims), axis)...).eq(labels.b.positions(dense.Int64, dims, axis))
}

func oneHot(c *call) *value {
	return c.in[2].where(hot(c.in[0], c.dims(), op.Must(op.Axis(c.n.Int("axis"), len(c.dims())))), c.in[3])
}

func bandPart(c *call) *value {
	x := c.in[0]
	plane := x.Dims[x.rank()-2:]
	if lower, upper := c.static(1).Int(0), c.static(2).Int(0); lower > plane[0] || upper > plane[1] {
		panic(status.Invalidf("num_lower and num_upper are %d and %d, but the matrices have shape %v",
			lower, upper, plane))
	}
	below := c.positions(dense.Int64, plane, 0).sub(c.positions(dense.Int64, plane, 1))
	if lower := c.static(1).Int(0); lower >= 0 {
		x = x.where(below.le(lower), 0)
	}
	if upper := c.static(2).Int(0); upper >= 0 {
		x = x.where(below.ge(-upper), 0)
	}
	return x
}
