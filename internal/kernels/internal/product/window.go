package product

import (
	"math"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/conv"
	"github.com/runnel-ml/runnel/internal/op"
)

// MaxRank is the rank of the images of Conv3D.
const MaxRank = 5

// A Window is the attributes of a convolution, with an entry for each spatial dimension.
type Window struct {
	Rank               int // of images and filters
	ChannelsFirst      bool
	depthwise, same    bool
	strides, dilations []int
	paddings           []int // before and after
}

// ParseWindow reads the attributes of a convolution, or of its gradient.
func ParseWindow(n *op.Node) (*Window, error) {
	w := &Window{
		Rank: 4, depthwise: strings.Contains(n.Op, "Depthwise") || n.Op == "_SeparableConv",
		same:          n.Str("padding") == "SAME",
		ChannelsFirst: strings.HasPrefix(n.Str("data_format"), "NC"),
	}
	if strings.HasPrefix(n.Op, "Conv3D") {
		w.Rank = 5
	}
	var err error
	if w.strides, err = w.spatialAttr(n, "strides", 1, 1); err != nil {
		return nil, err
	}
	if w.dilations, err = w.spatialAttr(n, "dilations", 1, 1); err != nil {
		return nil, err
	}
	switch given := n.Ints("explicit_paddings"); {
	case n.Str("padding") == "EXPLICIT":
		w.paddings, err = w.spatialAttr(n, "explicit_paddings", 2, 0)
	case len(given) > 0:
		err = status.Invalidf("explicit_paddings is %v, but padding is %s", given, n.Str("padding"))
	default:
		w.paddings = make([]int, 2*(w.Rank-2))
	}
	return w, err
}

// spatialAttr returns the spatial part of a list with each values per dimension, of which none is below neutral.
func (w *Window) spatialAttr(n *op.Node, name string, each, neutral int) ([]int, error) {
	values := n.Ints(name)
	if len(values) != each*w.Rank {
		return nil, status.Invalidf("%s is %v, but must have %d values", name, values, each*w.Rank)
	}
	if slices.Min(values) < neutral || slices.Max(values) > math.MaxInt32 {
		return nil, status.Invalidf("%s is %v, but each value must be from %d to %d",
			name, values, neutral, math.MaxInt32)
	}
	first, channels := w.Positions()
	if slices.Max(values[:each]) != neutral || slices.Max(values[each*channels:][:each]) != neutral {
		code := status.InvalidArgument
		if n.Op == "Conv2D" && neutral == 1 { // as TensorFlow has it
			code = status.Unimplemented
		}
		return nil, status.Errorf(code, "%s is %v, but must be %d for the batch and the channels",
			name, values, neutral)
	}
	return values[each*first:][:each*(w.Rank-2)], nil
}

// Positions returns where an image's shape has its first spatial dimension and its channels.
func (w *Window) Positions() (spatial, channels int) {
	if w.ChannelsFirst {
		return 2, 1
	}
	return 1, w.Rank - 1
}

// Geometry checks the shapes of an image and a filter, and returns the convolution and the shape of its output, which
// is the first w.Rank of dims. Only dims has a meaning if some sizes are unknown.
func (w *Window) Geometry(x, filter []int) (s conv.Shape, dims [MaxRank]int, err error) {
	if len(x) != w.Rank || len(filter) != w.Rank {
		return s, dims, status.Invalidf("the input and the filter must have rank %d, but have shapes %s and %s",
			w.Rank, dense.FormatShape(x), dense.FormatShape(filter))
	}
	first, channels := w.Positions()
	axes := [3]conv.Axis{conv.Flat}
	for i := range w.Rank - 2 {
		a := &axes[MaxRank-w.Rank+i]
		if *a, err = w.axis(i, x[first+i], filter[i]); err != nil {
			return s, dims, err
		}
		dims[first+i] = a.Out
	}
	in, group, outs := x[channels], filter[w.Rank-2], filter[w.Rank-1]
	s = conv.Shape{
		Batch: x[0], Depth: axes[0], Height: axes[1], Width: axes[2], InChannels: in, OutChannels: outs, Groups: 1,
	}
	switch {
	case w.depthwise:
		if !op.CompatibleDims(in, group) {
			return s, dims, status.Invalidf("the input has %d channels, but the filter is for %d", in, group)
		}
		s.Groups, s.OutChannels = in, dense.Count(filter[w.Rank-2:])
	case group == 0:
		return s, dims, status.Invalidf("the filter of shape %s has no input channels", dense.FormatShape(filter))
	case in > 0 && group > 0:
		if s.Groups = in / group; in%group != 0 {
			return s, dims, status.Invalidf("the input has %d channels, which is no multiple of the filter's %d",
				in, group)
		}
		if outs > 0 && outs%s.Groups != 0 {
			return s, dims, status.Invalidf("%d output channels cannot be split into %d groups", outs, s.Groups)
		}
	}
	dims[0], dims[channels] = s.Batch, s.OutChannels
	return s, dims, nil
}

func (w *Window) axis(i, in, taps int) (conv.Axis, error) {
	a := conv.Axis{
		In: in, Out: op.Unknown, Window: taps, Stride: w.strides[i], Dilation: w.dilations[i], Pad: w.paddings[2*i],
	}
	if taps == 0 || taps > math.MaxInt32 || in > math.MaxInt32 {
		return a, status.Invalidf("a window of size %d over an input of size %d is out of range", taps, in)
	}
	extent := (taps-1)*a.Dilation + 1
	switch {
	case in == op.Unknown:
	case w.same:
		a.Out = (in + a.Stride - 1) / a.Stride
		a.Pad = max(0, (a.Out-1)*a.Stride+extent-in) / 2
	case taps != op.Unknown:
		padded := in + a.Pad + w.paddings[2*i+1]
		if a.Out = (padded - extent + a.Stride) / a.Stride; a.Out < 0 {
			return a, status.Invalidf("a window that spans %d does not fit a padded input of size %d", extent, padded)
		}
	}
	return a, nil
}
