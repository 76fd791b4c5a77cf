package neural

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/pool"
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

// dilationAxes returns the height and the width.
func dilationAxes(n *op.Node, image, filter []int) (axes [2]pool.Axis) {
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
		axes[i].Window, axes[i].Dilation = taps, rate
	}
	return axes
}

func dilationShape(s *op.Infer) error {
	image, filter := s.WithRank(0, 4), s.WithRank(1, 3)
	channels := s.Same("the channels of the input and the filter", image[3], filter[2])
	axes := dilationAxes(s.Node, image, filter)
	out := op.Dims(image[0], axes[0].Out, axes[1].Out, channels)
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

// dilate finds the greatest sum of image and filter under each window. The gradient ops credit the first such tap.
func dilate[T pool.Number](c *op.Call) error {
	if c.In[0].Len() == 0 {
		c.ZeroOutput(0)
		return nil
	}
	image := c.In[0].Shape()
	axes := dilationAxes(c.Node, image, c.In[1].Shape())
	g, out := flat(image[0], axes[0], axes[1], image[3]), dense.Data[T](c.Output(0))
	switch x, filter := dense.Data[T](c.In[0]), dense.Data[T](c.In[1]); c.Node.Op {
	case dilationByInput:
		pool.DilateInputGradient(c.Stop(), &g.Shape, out, x, filter, dense.Data[T](c.In[2]))
	case dilationByFilter:
		pool.DilateFilterGradient(c.Stop(), &g.Shape, out, x, filter, dense.Data[T](c.In[2]))
	default:
		pool.Dilate(c.Stop(), &g.Shape, out, x, filter)
	}
	return nil
}
