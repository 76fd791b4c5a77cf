package neural

import (
	"math"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/pool"
	"github.com/runnel-ml/runnel/internal/op"
)

// slide returns the axis for a kind of padding, along which a window covers size inputs. Only EXPLICIT padding uses
// before and after.
func slide(in, size, stride int, padding string, before, after int) pool.Axis {
	a := pool.Axis{In: in, Out: op.Unknown, Window: size, Stride: stride, Dilation: 1, Pad: before}
	switch {
	case size < 1 || stride < 1 || size > math.MaxInt32 || stride > math.MaxInt32:
		op.Failf("a window's size and stride must be positive 32-bit numbers, not %d and %d", size, stride)
	case before < 0 || after < 0 || before >= size || after >= size:
		op.Failf("paddings %d and %d must be in [0, %d), the size of the window", before, after, size)
	case in == op.Unknown:
	case padding == "SAME":
		a.Out = (in + stride - 1) / stride
		a.Pad = max(0, (a.Out-1)*stride+size-in) / 2
	default:
		// The division rounds toward zero as in TensorFlow, so a window that is a little too large gives no outputs.
		if a.Out = (in + before + after - size + stride) / stride; a.Out < 0 {
			op.Failf("a window of size %d does not fit in %d inputs", size, in)
		}
	}
	return a
}

// pooling is the attributes of a pooling op, with one size and stride for each dimension of the input.
type pooling struct {
	rank          int
	sizes, steps  [5]int
	explicit      []int
	padding       string
	channelsFirst bool
	overChannels  bool // whether the op may pool over channels instead of pixels
	inputs        int  // where sizes and strides are among the inputs, or 0 if they are attributes
}

func parsePooling(n *op.Node) pooling {
	format := n.Str("data_format")
	p := pooling{
		rank: max(4, len(format)), padding: n.Str("padding"), explicit: n.Ints("explicit_paddings"),
		channelsFirst: strings.HasPrefix(format, "NC"), overChannels: n.Op == "MaxPool" || n.Op == "MaxPoolV2",
	}
	switch {
	case format == "NCHW_VECT_C":
		op.Failf("data format %s is not supported", format)
	case p.padding != "EXPLICIT" && len(p.explicit) > 0:
		op.Failf("explicit_paddings %v need EXPLICIT padding, not %s", p.explicit, p.padding)
	case p.padding == "EXPLICIT" && len(p.explicit) != 2*p.rank:
		op.Failf("explicit_paddings %v must have %d values", p.explicit, 2*p.rank)
	}
	if start, _ := n.InputRange("ksize"); start > 0 {
		p.inputs = start
		return p
	}
	p.setWindow(n.Ints("ksize"), n.Ints("strides"))
	return p
}

func (p *pooling) setWindow(sizes, steps []int) {
	if len(sizes) != p.rank || len(steps) != p.rank {
		op.Failf("ksize %v and strides %v must have %d values each", sizes, steps, p.rank)
	}
	copy(p.sizes[:], sizes)
	copy(p.steps[:], steps)
}

// geometry is a pooling as package pool sees it.
type geometry struct {
	pool.Shape
	layout
}

// minTransposed is the least number of channels that repays moving them last. Fewer are each an image of their own.
const minTransposed = 4

// flat returns the geometry of images without depth.
func flat(images int, height, width pool.Axis, channels int) geometry {
	return geometry{Shape: pool.Shape{Images: images, Depth: pool.Flat, Height: height, Width: width, Channels: channels}}
}

// geometry returns the geometry and the output dimensions for an input whose dimensions may be unknown.
func (p *pooling) geometry(in []int) (g geometry, out [5]int) {
	channel, first := p.rank-1, 1
	if p.channelsFirst {
		channel, first = 1, 2
	}
	var axes [5]pool.Axis
	for i, size := range in {
		var before, after int
		if len(p.explicit) > 0 {
			before, after = p.explicit[2*i], p.explicit[2*i+1]
		}
		axes[i] = slide(size, p.sizes[i], p.steps[i], p.padding, before, after)
		out[i] = axes[i].Out
	}
	if p.sizes[0] != 1 || p.steps[0] != 1 {
		op.Fail(status.Errorf(status.Unimplemented, "cannot pool over the batch"))
	}
	if p.sizes[channel] > 1 {
		copy(out[first:], in[first:first+2])
		return p.channelGeometry(in, axes[channel], first), out
	}
	out[channel] = in[channel]
	g = flat(in[0], axes[first+p.rank-4], axes[first+p.rank-3], in[channel])
	if p.rank == 5 {
		g.Depth = axes[first]
	}
	g.layout = layout{g.Images, g.Channels, p.channelsFirst && g.Channels >= minTransposed}
	if p.channelsFirst && !g.transposed {
		g.Images, g.Channels = in[0]*in[1], 1
	}
	return g, out
}

func (p *pooling) channelGeometry(in []int, a pool.Axis, first int) geometry {
	if !p.overChannels || p.sizes[first] != 1 || p.sizes[first+1] != 1 || a.Window != a.Stride ||
		(a.In != op.Unknown && a.In%a.Window != 0) {
		op.Fail(status.Errorf(status.Unimplemented, "only MaxPool pools over channels, and then over "+
			"nothing else, by a window (here %d) that equals its stride (%d) and divides the channels", a.Window,
			a.Stride))
	}
	if p.channelsFirst {
		return flat(in[0], pool.Flat, a, in[2]*in[3])
	}
	return flat(in[0]*in[1]*in[2], pool.Flat, a, 1)
}

// PoolShape returns the geometry of a pooling op with its channels last and its window in attributes.
func PoolShape(n *op.Node) func(image []int) pool.Shape {
	p := parsePooling(n)
	return func(image []int) pool.Shape {
		g, _ := p.geometry(image)
		return g.Shape
	}
}
