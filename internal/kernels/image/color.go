package image

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/raster"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("RGBToHSV", op.Def{
		Shape: pixelShape(1), Widen: op.Halves, Saves: op.SavesInputs, Grad: hsvGradient,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: recolour[float32](raster.ToHSV, 0), dense.Float64: recolour[float64](raster.ToHSV, 0),
		}),
	})
	op.Define("HSVToRGB", op.Def{
		Shape: pixelShape(1), Widen: op.Halves, Saves: op.SavesNothing, Grad: op.NoGradient,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: recolour[float32](raster.ToRGB, 0), dense.Float64: recolour[float64](raster.ToRGB, 0),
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

func recolour[T float32 | float64](change raster.Change, amount T) op.Kernel {
	return func(c *op.Call) error {
		x, y := dense.Data[T](c.In[0]), dense.Data[T](c.InPlace(0, 0))
		c.For(len(x)/3, team.Grain(8), func(lo, hi int) { raster.Recolour(y[3*lo:3*hi], x[3*lo:3*hi], change, amount) })
		return nil
	}
}

func adjustHue(c *op.Call) error {
	delta := c.In[1].Float(0)
	return recolour(raster.TurnHue, float32(delta-math.Round(delta)))(c)
}

func adjustSaturation(c *op.Call) error {
	return recolour(raster.ScaleSaturation, float32(c.In[1].Float(0)))(c)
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
	if len(x) == 0 {
		return nil
	}
	pixels, channels, factor := c.In[0].Dim(-3)*c.In[0].Dim(-2), c.In[0].Dim(-1), float32(c.In[1].Float(0))
	size, run := pixels*channels, min(pixels, 128)*channels // Whole pixels are taken a run at a time.
	if channels >= 256 {
		run = channels
	}
	c.For(len(x)/size, team.Grain(4*size), func(lo, hi int) {
		means, buffer := scratch.Get[float32](run)
		defer buffer.Release()
		for image := lo; image < hi; image++ {
			x, y := x[image*size:][:size], y[image*size:][:size]
			channelMeans(c, means, x, channels)
			for at := 0; at < size; at += run {
				c.Check()
				part := y[at:min(at+run, size)]
				vec.Sub(part, x[at:][:len(part)], means[:len(part)])
				vec.MulScalar(part, part, factor)
				if vec.Add(part, part, means[:len(part)]); len(c.In) == 4 {
					vec.MinimumScalar(part, part, float32(c.In[3].Float(0)))
					vec.MaximumScalar(part, part, float32(c.In[2].Float(0)))
				}
			}
		}
	})
	return nil
}

// channelMeans sets each pixel of dst to the mean of those of x. Only short sums are kept in float32.
func channelMeans(c *op.Call, dst, x []float32, channels int) {
	const terms = 256
	sums, pixels := make([]float64, channels), float64(len(x)/channels)
	for len(x) > 0 {
		c.Check()
		clear(dst)
		for i := 0; i < terms && len(x) > 0; i++ {
			n := min(len(dst), len(x))
			vec.Add(dst[:n], dst[:n], x[:n])
			x = x[n:]
		}
		for at := 0; at < len(dst); at += channels {
			for ch, v := range dst[at:][:channels] {
				sums[ch] += float64(v)
			}
		}
	}
	for ch, sum := range sums {
		dst[ch] = float32(sum / pixels)
	}
	for done := channels; done < len(dst); done *= 2 {
		copy(dst[done:], dst[:done])
	}
}
