package neural

import (
	"math"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// axis is one dimension that a window slides along: output o covers size inputs from o*stride-pad.
type axis struct{ in, out, size, stride, pad int }

var flatAxis = axis{in: 1, out: 1, size: 1, stride: 1}

// slide returns the axis for a kind of padding. Only EXPLICIT padding uses before and after.
func slide(in, size, stride int, padding string, before, after int) axis {
	a := axis{in: in, out: op.Unknown, size: size, stride: stride, pad: before}
	switch {
	case size < 1 || stride < 1 || size > math.MaxInt32 || stride > math.MaxInt32:
		op.Failf("a window's size and stride must be positive 32-bit numbers, not %d and %d", size, stride)
	case before < 0 || after < 0 || before >= size || after >= size:
		op.Failf("paddings %d and %d must be in [0, %d), the size of the window", before, after, size)
	case in == op.Unknown:
	case padding == "SAME":
		a.out = (in + stride - 1) / stride
		a.pad = max(0, (a.out-1)*stride+size-in) / 2
	default:
		// The division rounds toward zero as in TensorFlow, so a window that is a little too large gives no outputs.
		if a.out = (in + before + after - size + stride) / stride; a.out < 0 {
			op.Failf("a window of size %d does not fit in %d inputs", size, in)
		}
	}
	return a
}

// span returns the range of the inputs that output o covers.
func (a *axis) span(o int) (lo, hi int) {
	first := o*a.stride - a.pad
	return max(first, 0), min(first+a.size, a.in)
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

// geometry describes a pooling of images [depth, height, width, channels]. Every layout reduces to it: with the
// channels first, each channel is an image of its own.
type geometry struct {
	images               int
	depth, height, width axis
	channels             int
	stop                 team.Stop // set when the kernel runs
}

// flat returns the geometry of images without depth.
func flat(images int, height, width axis, channels int) geometry {
	return geometry{images: images, depth: flatAxis, height: height, width: width, channels: channels}
}

// geometry returns the geometry and the output dimensions for an input whose dimensions may be unknown.
func (p *pooling) geometry(in []int) (g geometry, out [5]int) {
	channel, first := p.rank-1, 1
	if p.channelsFirst {
		channel, first = 1, 2
	}
	var axes [5]axis
	for i, size := range in {
		var before, after int
		if len(p.explicit) > 0 {
			before, after = p.explicit[2*i], p.explicit[2*i+1]
		}
		axes[i] = slide(size, p.sizes[i], p.steps[i], p.padding, before, after)
		out[i] = axes[i].out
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
		g.depth = axes[first]
	}
	if p.channelsFirst {
		g.images, g.channels = in[0]*in[1], 1
	}
	return g, out
}

func (p *pooling) channelGeometry(in []int, a axis, first int) geometry {
	if !p.overChannels || p.sizes[first] != 1 || p.sizes[first+1] != 1 || a.size != a.stride ||
		(a.in != op.Unknown && a.in%a.size != 0) {
		op.Fail(status.Errorf(status.Unimplemented, "only MaxPool pools over channels, and then over "+
			"nothing else, by a window (here %d) that equals its stride (%d) and divides the channels", a.size,
			a.stride))
	}
	if p.channelsFirst {
		return flat(in[0], flatAxis, a, in[2]*in[3])
	}
	return flat(in[0]*in[1]*in[2], flatAxis, a, 1)
}

func (g *geometry) inSize() int  { return g.depth.in * g.height.in * g.width.in * g.channels }
func (g *geometry) outSize() int { return g.depth.out * g.height.out * g.width.out * g.channels }

// rowCost estimates the numbers read for one row of outputs.
func (g *geometry) rowCost() int {
	return g.width.out * g.channels * min(g.height.size, g.height.in) * min(g.width.size, g.width.in)
}

// each calls visit with the offset of each output pixel, and those of the input pixels under its window. The calls
// for one image are in order; those for different images may be concurrent.
func (g *geometry) each(visit func(out int, taps []int)) {
	if g.outSize() == 0 {
		return
	}
	shared := *g
	g.stop.For(g.images, team.Grain(4*g.depth.out*g.height.out*g.rowCost()), func(lo, hi int) {
		g, meter := &shared, shared.stop.Meter()
		var taps []int
		for row := lo * g.depth.out * g.height.out; row < hi*g.depth.out*g.height.out; row++ {
			image := row / g.height.out / g.depth.out
			front, back := g.depth.span(row / g.height.out % g.depth.out)
			top, bottom := g.height.span(row % g.height.out)
			for o := range g.width.out {
				left, right := g.width.span(o)
				taps = taps[:0]
				for z := front; z < back; z++ {
					for y := top; y < bottom; y++ {
						for x := left; x < right; x++ {
							taps = append(taps, (((image*g.depth.in+z)*g.height.in+y)*g.width.in+x)*g.channels)
						}
					}
				}
				meter.Add(len(taps) * g.channels)
				visit((row*g.width.out+o)*g.channels, taps)
			}
		}
	})
}

// vectorizes reports whether the float32 vector kernels suit the geometry: it is flat, with channels to spread over
// their lanes, and no window is empty.
func (g *geometry) vectorizes() bool {
	return g.depth == flatAxis && g.channels > 1 && g.inSize() > 0 && g.outSize() > 0
}

// rowWindow returns, for a row of outputs counted across the flat images, the offset of the first input row that it
// covers, and a window whose Cols are yet to be set.
func (g *geometry) rowWindow(row int) (int, vec.Window) {
	top, bottom := g.height.span(row % g.height.out)
	stride := g.width.in * g.channels
	return (row/g.height.out*g.height.in + top) * stride,
		vec.Window{Rows: bottom - top, RowStride: stride, ColStride: g.channels}
}
