package neural

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

const (
	dilationByInput  = "Dilation2DBackpropInput"
	dilationByFilter = "Dilation2DBackpropFilter"
)

func init() {
	// Sums wrap in the op's own integer type, so those cannot be widened.
	kernel := op.ByType("T", op.Kernels{
		dense.Float32: dilate[float32], dense.Float64: dilate[float64],
		dense.Int8: dilate[int8], dense.Int16: dilate[int16], dense.Int32: dilate[int32], dense.Int64: dilate[int64],
		dense.Uint8: dilate[uint8], dense.Uint16: dilate[uint16], dense.Uint32: dilate[uint32],
		dense.Uint64: dilate[uint64],
	})
	op.Define("Dilation2D", op.Def{
		Shape: dilationShape, Widen: op.Halves, Kernel: kernel, Saves: op.SavesInputs,
		Grad: func(g *op.Backward) {
			for i, name := range []string{dilationByInput, dilationByFilter} {
				if g.Wants(i) {
					g.Set(i, g.OpWith(name, g.Only("strides", "rates", "padding"), g.Input(0), g.Input(1),
						g.Upstream(0)))
				}
			}
		},
	})
	op.Define(dilationByInput, op.Def{Shape: dilationShape, Widen: op.Halves, Kernel: kernel})
	op.Define(dilationByFilter, op.Def{Shape: dilationShape, Widen: op.Halves, Kernel: kernel})
}

// dilationAxes returns the height and the width, whose window sizes include the gaps between taps.
func dilationAxes(n *op.Node, image, filter []int) (axes [2]axis) {
	strides, rates := n.Ints("strides"), n.Ints("rates")
	if len(strides) != 4 || len(rates) != 4 {
		op.Failf("strides %v and rates %v must have 4 values each", strides, rates)
	}
	if strides[0] != 1 || strides[3] != 1 || rates[0] != 1 || rates[3] != 1 {
		op.Fail(status.Errorf(status.Unimplemented,
			"strides %v and rates %v must be 1 for the batch and the channels", strides, rates))
	}
	for i := range axes {
		in, taps, rate := image[1+i], filter[i], rates[1+i]
		if rate < 1 || rate > math.MaxInt32 {
			op.Failf("rates %v must be positive 32-bit numbers", rates)
		}
		if taps == op.Unknown {
			in, taps = op.Unknown, 1
		}
		axes[i] = slide(in, (taps-1)*rate+1, strides[1+i], n.Str("padding"), 0, 0)
	}
	return axes
}

func dilationShape(s *op.Infer) error {
	image, filter := s.WithRank(0, 4), s.WithRank(1, 3)
	channels := s.Same("the channels of the input and the filter", image[3], filter[2])
	axes := dilationAxes(s.Node, image, filter)
	out := op.Dims(image[0], axes[0].out, axes[1].out, channels)
	if s.NumInputs() == 3 && !out.Compatible(s.Input(2)) {
		return status.Invalidf("out_backprop must have shape %s, but has %s", out, s.Input(2))
	}
	switch s.Op {
	case dilationByInput:
		s.Set(0, image...)
	case dilationByFilter:
		s.Set(0, filter...)
	default:
		s.SetShape(0, out)
	}
	return nil
}

// dilationTap is the offsets of a pixel of the image and of the pixel of the filter that is added to it.
type dilationTap struct{ image, filter int }

// eachDilation calls visit for each output pixel in order, with its taps that fall inside the image.
func eachDilation(c *op.Call, visit func(out int, taps []dilationTap)) {
	image, filter, rates := c.In[0].Shape(), c.In[1].Shape(), c.Node.Ints("rates")
	axes := dilationAxes(c.Node, image, filter)
	if c.In[0].Len() == 0 {
		return
	}
	height, width, channels := axes[0], axes[1], image[3]
	var taps []dilationTap
	meter := c.Stop().Meter()
	for p := range image[0] * height.out * width.out {
		first := p / width.out / height.out * height.in
		top, left := p/width.out%height.out*height.stride-height.pad, p%width.out*width.stride-width.pad
		taps = taps[:0]
		for t := range filter[0] * filter[1] {
			y, x := top+t/filter[1]*rates[1], left+t%filter[1]*rates[2]
			if 0 <= y && y < height.in && 0 <= x && x < width.in {
				taps = append(taps, dilationTap{((first+y)*width.in + x) * channels, t * channels})
			}
		}
		meter.Add(c.In[1].Len())
		visit(p*channels, taps)
	}
}

// dilate finds the greatest sum of image and filter under each window. The gradient ops credit the first such tap.
func dilate[T dense.Real](c *op.Call) error {
	x, filter, dy := dense.Data[T](c.In[0]), dense.Data[T](c.In[1]), dense.Data[T](c.In[len(c.In)-1])
	y, floor, channels := dense.Data[T](c.ZeroOutput(0)), lowest[T](), c.In[0].Dim(3)
	forward, byInput := len(c.In) == 2, c.Node.Op == dilationByInput
	eachDilation(c, func(out int, taps []dilationTap) {
		for ch := range channels {
			top, best := floor, 0
			for i, tap := range taps {
				if v := x[tap.image+ch] + filter[tap.filter+ch]; v > top {
					top, best = v, i
				}
			}
			switch {
			case forward:
				y[out+ch] = top
			case len(taps) == 0:
			case byInput:
				y[taps[best].image+ch] += dy[out+ch]
			default:
				y[taps[best].filter+ch] += dy[out+ch]
			}
		}
	})
	return nil
}
