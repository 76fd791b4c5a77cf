package image

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("RGBToHSV", op.Def{
		Shape: pixelShape(1), Widen: op.Halves, Saves: op.SavesInputs, Grad: hsvGradient,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: perPixel(toHSV[float32]), dense.Float64: perPixel(toHSV[float64]),
		}),
	})
	op.Define("HSVToRGB", op.Def{
		Shape: pixelShape(1), Widen: op.Halves, Saves: op.SavesNothing, Grad: op.NoGradient,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: perPixel(toRGB[float32]), dense.Float64: perPixel(toRGB[float64]),
		}),
	})
	op.Define("AdjustHue", op.Def{Shape: pixelShape(3), Widen: op.Halves, Kernel: op.Always(adjustHue)})
	op.Define("AdjustSaturation", op.Def{Shape: pixelShape(3), Widen: op.Halves, Kernel: op.Always(adjustSaturation)})
	op.Define("AdjustContrast", op.Def{Shape: contrastShape, Kernel: op.Always(adjustContrast)})
	op.Define("AdjustContrastv2", op.Def{Shape: contrastShape, Widen: op.Halves, Kernel: op.Always(adjustContrast)})
}

// pixelShape is the shape function of an op on three channels, whose other inputs are scalars.
func pixelShape(minRank int) func(*op.Infer) error {
	return func(s *op.Infer) error {
		if s.NumInputs() > 1 {
			s.Scalars(1)
		}
		dims := s.AtLeastRank(0, minRank)
		if !op.CompatibleDims(dims[len(dims)-1], 3) {
			code := status.InvalidArgument
			if s.NumInputs() == 1 {
				code = status.FailedPrecondition
			}
			return status.Errorf(code, "images must have 3 channels, but have shape %s", s.Input(0))
		}
		s.Set(0, dims...)
		return nil
	}
}

func perPixel[T dense.Float](f func(a, b, c T) (T, T, T)) op.Kernel {
	return func(c *op.Call) error {
		x, y := dense.Data[T](c.In[0]), dense.Data[T](c.InPlace(0, 0))
		c.For(len(x)/3, team.Grain(64), func(lo, hi int) {
			for i := 3 * lo; i < 3*hi; i += 3 {
				y[i], y[i+1], y[i+2] = f(x[i], x[i+1], x[i+2])
			}
		})
		return nil
	}
}

// toHSV gives the hue in turns.
func toHSV[T dense.Float](r, g, b T) (hue, saturation, value T) {
	value = max(r, g, b)
	chroma := value - min(r, g, b)
	if value > 0 {
		saturation = chroma / value
	}
	switch sixth := 1 / chroma * (1.0 / 6); {
	case chroma == 0:
	case r == value:
		hue = sixth * (g - b)
	case g == value:
		hue = sixth*(b-r) + 2.0/6
	default:
		hue = sixth*(r-g) + 4.0/6
	}
	if hue < 0 {
		hue++
	}
	return hue, saturation, value
}

// withHue returns the colour of a hue whose channels range from low to low+chroma.
func withHue[T dense.Float](hue, low, chroma T) (r, g, b T) {
	distance := func(sixth T) T { return T(math.Abs(float64(6*hue - sixth))) }
	level := func(v T) T { return low + chroma*max(0, min(v, 1)) }
	return level(distance(3) - 1), level(2 - distance(2)), level(2 - distance(4))
}

func toRGB[T dense.Float](hue, saturation, value T) (r, g, b T) {
	return withHue(hue, (1-saturation)*value, saturation*value)
}

func adjustHue(c *op.Call) error {
	delta := c.In[1].Float(0)
	return perPixel(func(r, g, b float32) (float32, float32, float32) {
		hue, _, value := toHSV(r, g, b)
		turned, low := float64(hue)+delta, min(r, g, b)
		return withHue(float32(turned-math.Floor(turned)), low, value-low)
	})(c)
}

func adjustSaturation(c *op.Call) error {
	scale := float32(c.In[1].Float(0))
	return perPixel(func(r, g, b float32) (float32, float32, float32) {
		hue, saturation, value := toHSV(r, g, b)
		return toRGB(hue, max(0, min(saturation*scale, 1)), value)
	})(c)
}

// hsvGradient breaks ties as TensorFlow does: the first of the greatest channels is the value, and the last of the
// least is the minimum.
func hsvGradient(g *op.Backward) {
	x, last := g.Input(0), g.Int32(-1)
	zero, one := g.Number(0, x), g.Number(1, x)
	pick := func(v op.Value, channels ...int) op.Value { return g.Op("GatherV2", v, g.Int32s(channels...), last) }
	mark := func(arg string, v op.Value) op.Value {
		return g.Op("OneHot", g.Op(arg, v, last), g.Int32(3), one, zero)
	}
	dot := func(v op.Value) op.Value { return g.OpWith("Sum", op.Attrs{"keep_dims": true}, g.Mul(v, x), last) }
	over := func(a, b op.Value) op.Value { return g.Op("DivNoNan", a, b) }
	positive := func(v op.Value) op.Value { return g.Cast(g.Op("Greater", v, zero), x.DType()) }

	greatest, least := mark("ArgMax", x), pick(mark("ArgMin", pick(x, 2, 1, 0)), 2, 1, 0)
	value, spread := dot(greatest), g.Sub(greatest, least)
	// The hue is a constant plus dot(turn)/(6*chroma).
	turn, chroma := g.Sub(pick(greatest, 2, 0, 1), pick(greatest, 1, 2, 0)), dot(spread)
	dHue := over(g.Sub(turn, g.Mul(spread, over(dot(turn), chroma))), g.Mul(chroma, g.Number(6, x)))
	dSaturation := over(g.Sub(g.Mul(greatest, over(dot(least), value)), least), value)
	d := g.Mul(pick(g.Upstream(0), 2), greatest)
	d = g.Add(d, g.Mul(g.Mul(pick(g.Upstream(0), 1), positive(x)), dSaturation))
	g.Set(0, g.Add(d, g.Mul(g.Mul(pick(g.Upstream(0), 0), positive(value)), dHue)))
}

func contrastShape(s *op.Infer) error {
	for i := 1; i < s.NumInputs(); i++ {
		s.Scalars(i)
	}
	s.Set(0, s.AtLeastRank(0, 3)...)
	return nil
}

// adjustContrast scales each channel of each image about its mean. The first version of the op also clamps.
func adjustContrast(c *op.Call) error {
	x, y := float32s(c, c.In[0]), dense.Data[float32](c.InPlace(0, 0))
	factor, low, high := float32(c.In[1].Float(0)), float32(math.Inf(-1)), float32(math.Inf(1))
	if len(c.In) == 4 {
		low, high = float32(c.In[2].Float(0)), float32(c.In[3].Float(0))
	}
	if len(x) == 0 {
		return nil
	}
	pixels, channels := c.In[0].Dim(-3)*c.In[0].Dim(-2), c.In[0].Dim(-1)
	size := pixels * channels
	c.For(len(x)/size, team.Grain(4*size), func(lo, hi int) {
		for plane := lo * channels; plane < hi*channels; plane++ {
			first, end := plane/channels*size+plane%channels, (plane/channels+1)*size
			var sum float64
			for i := first; i < end; i += channels {
				sum += float64(x[i])
			}
			mean := float32(sum / float64(pixels))
			for i := first; i < end; i += channels {
				y[i] = max(low, min((x[i]-mean)*factor+mean, high))
			}
		}
	})
	return nil
}
