package lower

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/xslices"
)

var convolutions = []string{
	"Conv2D", "Conv3D", "DepthwiseConv2dNative",
	"Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput",
	"Conv2DBackpropFilter", "Conv3DBackpropFilterV2", "DepthwiseConv2dNativeBackpropFilter",
}

func init() {
	define(convolution, nil, convolutions[:3]...)
	define(convolutionInputGrad, []int{0}, convolutions[3:6]...)
	define(convolutionFilterGrad, []int{1}, convolutions[6:]...)
	defineMath(func(c *call) *value {
		x := c.in[0]
		return x.reduceWindows(applying("maximum"), c.extreme(x.DType, -1), poolWindow(c, x.Dims))
	}, nil, "MaxPool", "MaxPool3D")
	defineMath(maxPoolGrad, nil, "MaxPoolGrad", "MaxPool3DGrad")
	defineMath(func(c *call) *value {
		x := c.in[0]
		w := poolWindow(c, x.Dims)
		return perPixel(x.reduceWindows(accumulate, 0, w), w, x.Dims)
	}, nil, "AvgPool", "AvgPool3D")
	defineMath(maxPoolGradGrad, nil, "MaxPoolGradGrad", "MaxPool3DGradGrad")
	defineMath(avgPoolGrad, []int{0}, "AvgPoolGrad", "AvgPool3DGrad")
}

// channelAxis returns where the op's format has the channels in a tensor of the given rank.
func (c *call) channelAxis(rank int) int {
	if strings.HasPrefix(c.n.Str("data_format"), "NC") {
		return 1
	}
	return rank - 1
}

func (c *call) channelsLast(x *value) *value { return x.moveAxis(c.channelAxis(x.rank()), x.rank()-1) }

func (c *call) ownFormat(x *value) *value { return x.moveAxis(x.rank()-1, c.channelAxis(x.rank())) }

// slide returns the op's window over the given axes of an image, which has the op's format.
func slide(c *call, image, axes, sizes []int) window {
	n := len(axes)
	w := window{sizes, pick(c.n.Ints("strides"), axes), repeat(1, n), repeat(0, n), repeat(0, n)}
	if dilations := c.n.Ints("dilations"); dilations != nil {
		w.dilations = pick(dilations, axes)
	}
	for i, axis := range axes {
		switch c.n.Str("padding") {
		case "SAME":
			total := max((image[axis]-1)/w.strides[i]*w.strides[i]+w.extent(i)-image[axis], 0)
			w.low[i], w.high[i] = total/2, total-total/2
		case "EXPLICIT":
			w.low[i], w.high[i] = c.n.Ints("explicit_paddings")[2*axis], c.n.Ints("explicit_paddings")[2*axis+1]
		}
	}
	return w
}

func (w window) extent(i int) int { return (w.sizes[i]-1)*w.dilations[i] + 1 }

// backward returns the padding of a gradient that is dilated by the strides, over which w gives the image's size.
func (w window) backward(image, gradient []int) (low, high []int) {
	for i := range w.sizes {
		low = append(low, w.extent(i)-1-w.low[i])
		high = append(high, image[i]+w.low[i]-1-(gradient[i]-1)*w.strides[i])
	}
	return low, high
}

// geometry is a convolution in the op's format. A depthwise filter is taken as one with a group for each channel.
type geometry struct {
	window
	spatial []int // the axes of an image
	filter  []int // [window..., input channels of a group, output channels]
	groups  int
}

func geometryOf(c *call, image, filter []int) geometry {
	n, channels := len(filter)-2, c.channelAxis(len(image))
	if len(image) != len(filter) {
		decline("batches of more than one axis are not lowered")
	}
	if strings.HasPrefix(c.n.Op, "Depthwise") {
		filter = append(slices.Clone(filter[:n]), 1, filter[n]*filter[n+1])
	}
	spatial := except(len(image), 0, channels)
	return geometry{slide(c, image, spatial, filter[:n]), spatial, filter, image[channels] / filter[n]}
}

// layout spells the axes of an image, with the given letters for its batch and its channels.
func (g geometry) layout(batch, channels string) string {
	return "[" + join(span(0, len(g.filter)), func(axis int) string {
		if i := slices.Index(g.spatial, axis); i >= 0 {
			return strconv.Itoa(i)
		} else if axis == 0 {
			return batch
		}
		return channels
	}) + "]"
}

func (g geometry) filterLayout(in, out string) string {
	return fmt.Sprintf("[%s, %s, %s]", join(span(0, len(g.spatial)), strconv.Itoa), in, out)
}

// convolve emits a convolution. Its window's dilations are the filter's, and spacing is the dilation of x.
func convolve(x, filter *value, dims []int, layouts [3]string, w window, spacing []int, groups,
	batchGroups int) *value {
	return x.b.emit("convolution", x.shaped(dims), fmt.Sprintf("dimension_numbers = #stablehlo.conv<%sx%s->%s>, "+
		"window_strides = %s, %s, lhs_dilation = %s, rhs_dilation = %s, feature_group_count = %d : i64, "+
		"batch_group_count = %d : i64, %s", layouts[0], layouts[1], layouts[2], array(w.strides),
		padding(w.low, w.high),
		array(spacing), array(w.dilations), groups, batchGroups, x.b.precisionConfig()), x, filter)
}

func isEmpty(v *value) bool { return v.count() == 0 }

func convolution(c *call) *value {
	x, filter := c.in[0], c.in[1]
	if slices.ContainsFunc(c.in, isEmpty) {
		return c.full(c.result(), 0)
	}
	g := geometryOf(c, x.Dims, filter.Dims)
	image := g.layout("b", "f")
	return convolve(x, filter.reshape(g.filter...), c.dims(), [3]string{image, g.filterLayout("i", "o"), image},
		g.window, repeat(1, len(g.spatial)), g.groups, 1)
}

func convolutionInputGrad(c *call) *value {
	filter, dy := c.in[1], c.in[2]
	if slices.ContainsFunc(c.in, isEmpty) {
		return c.full(c.result(), 0)
	}
	g := geometryOf(c, c.dims(), filter.Dims)
	n := len(g.spatial)
	in, out := g.filter[n], g.filter[n+1]/g.groups
	filter = filter.reshape(slices.Concat(g.sizes, []int{in, g.groups, out})...).moveAxis(n+1, n).
		reshape(slices.Concat(g.sizes, []int{g.groups * in, out})...).reverse(span(0, n)...)
	w, image := window{strides: repeat(1, n), dilations: g.dilations}, g.layout("b", "f")
	w.low, w.high = g.backward(pick(c.dims(), g.spatial), pick(dy.Dims, g.spatial))
	return convolve(dy, filter, c.dims(), [3]string{image, g.filterLayout("o", "i"), image}, w, g.strides, g.groups, 1)
}

func convolutionFilterGrad(c *call) *value {
	x, dy := c.in[0], c.in[2]
	if slices.ContainsFunc(c.in, isEmpty) {
		return c.full(c.result(), 0)
	}
	g := geometryOf(c, x.Dims, c.dims())
	w := window{strides: g.dilations, dilations: g.strides, low: g.low}
	for i, axis := range g.spatial {
		w.high = append(w.high, g.extent(i)+(dy.Dims[axis]-1)*g.strides[i]-x.Dims[axis]-g.low[i])
	}
	layouts := [3]string{g.layout("f", "b"), g.layout("i", "o"), g.filterLayout("b", "f")}
	return convolve(x, dy, g.filter, layouts, w, repeat(1, len(g.spatial)), 1, g.groups)
}

func poolWindow(c *call, image []int) window {
	return slide(c, image, span(0, len(image)), c.n.Ints("ksize"))
}

func maxPoolGrad(c *call) *value {
	x, dy := c.in[0], c.in[2]
	regions := slices.Concat(c.combining(x.DType, func(a, b *value) *value {
		return a.ge(b)
	}), c.combining(x.DType, accumulate))
	return c.emitAll("select_and_scatter", []Type{x.Type}, regions, poolWindow(c, x.Dims).text(), x, dy,
		x.operand(0))[0]
}

// maxPoolGradGrad picks from the third input wherever the first has the greatest element of a window.
func maxPoolGradGrad(c *call) *value {
	x, scalar := c.in[0], tensor(c.in[0].DType)
	better := c.region([]Type{scalar, scalar, scalar, scalar}, func(v []*value) []*value {
		first := v[0].ge(v[2])
		return []*value{v[0].where(first, v[2]), v[1].where(first, v[3])}
	})
	y := x.shaped(c.dims())
	return c.emitAll("reduce_window", []Type{y, y}, []string{better}, poolWindow(c, x.Dims).text(),
		x, c.in[2], c.extreme(x.DType, -1), x.operand(0))[1]
}

// perPixel divides each element of y by the number of pixels of the image that its window covers.
func perPixel(y *value, w window, image []int) *value {
	pixels := y.operand(1)
	for axis, size := range w.sizes {
		if size > 1 {
			pixels = pixels.mul(y.b.ints(xslices.Map(span(0, y.Dims[axis]), func(i int) int {
				first := i*w.strides[axis] - w.low[axis]
				return min(first+size, image[axis]) - max(first, 0)
			})).as(y.DType).spread(y.Dims, axis))
		}
	}
	return y.div(pixels)
}

func avgPoolGrad(c *call) *value {
	dy, n := c.in[1], len(c.dims())
	if isEmpty(dy) {
		return c.full(c.result(), 0)
	}
	w := poolWindow(c, c.dims())
	low, high := w.backward(c.dims(), dy.Dims)
	spaced := perPixel(dy, w, c.dims()).pad(0, low, high, xslices.Map(w.strides, func(s int) int { return s - 1 }))
	return spaced.reduceWindows(accumulate, 0,
		window{sizes: w.sizes, strides: repeat(1, n), low: repeat(0, n), high: repeat(0, n)})
}

func (b *builder) precisionConfig() string {
	return fmt.Sprintf("precision_config = [#stablehlo<precision %s>, #stablehlo<precision %[1]s>]", b.precision)
}
