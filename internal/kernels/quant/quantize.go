package quant

import (
	"iter"
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("QuantizeV2", op.Def{Shape: quantizeShape("axis"), Kernel: withScheme(scheme.quantize)})
	op.Define("Dequantize", op.Def{Shape: quantizeShape("axis"), Kernel: withScheme(scheme.dequantize)})
	op.Define("UniformQuantize", op.Def{Shape: quantizeShape("quantization_axis"), Kernel: op.Always(uniformQuantize)})
	op.Define("UniformDequantize", op.Def{
		Shape: quantizeShape("quantization_axis"), Kernel: op.Always(uniformDequantize),
	})
}

func quantizeShape(axis string) func(*op.Infer) error {
	return func(s *op.Infer) error {
		s.SetShape(0, s.Input(0))
		perRange, err := rangeShape(s, 0, s.Int(axis), 1, 2)
		for i := 1; i < s.NumOutputs(); i++ {
			s.SetShape(i, perRange)
		}
		return err
	}
}

// scheme is a way to map a range of real numbers to the levels of a quantized dtype.
type scheme struct {
	mode        string
	axis        int
	toEven      bool
	first, last float64
	middle      float32 // how far signed levels are shifted down
}

func withScheme(run func(scheme, *op.Call) error) func(*op.Node) (op.Kernel, error) {
	return func(n *op.Node) (op.Kernel, error) {
		s := scheme{mode: n.Str("mode"), axis: n.Int("axis"), toEven: n.Str("round_mode") == "HALF_TO_EVEN"}
		switch {
		case s.toEven && s.mode != "SCALED":
			return nil, status.Invalidf("round_mode HALF_TO_EVEN needs mode SCALED, not %s", s.mode)
		case n.Type("dtype") == dense.BFloat16 && s.mode != "MIN_COMBINED":
			return nil, status.Invalidf("a bfloat16 result needs mode MIN_COMBINED, not %s", s.mode)
		case s.mode == "MIN_FIRST" && s.axis != wholeTensor:
			return nil, status.Errorf(status.Unimplemented, "mode MIN_FIRST takes no axis, but it is %d", s.axis)
		}
		storage := n.Type("T").Storage()
		levels := math.Ldexp(1, 8*storage.Size())
		if !storage.IsUnsigned() {
			s.first, s.middle = -levels/2, float32(levels/2)
		}
		s.last = s.first + levels - 1
		if s.mode == "SCALED" && n.Bool("narrow_range") {
			s.first++
		}
		return func(c *op.Call) error { return run(s, c) }, nil
	}
}

// encoder returns the function from a number to its level, and the range that the levels then stand for.
func (s scheme) encoder(low, high float32) (level func(float32) float32, newLow, newHigh float32) {
	first, last := float32(s.first), float32(s.last)
	scale := float32((s.last - s.first) / float64(high-low))
	switch {
	case s.mode == "SCALED":
		scale = min(scaleToFit(first, low), scaleToFit(last, high))
		low, high = first/scale, last/scale
		round := roundAway[float32]
		if s.toEven {
			round = roundEven[float32]
		}
		level = func(x float32) float32 { return round(clamp(x, low, high) * scale) }
	case s.mode == "MIN_FIRST":
		if high == low {
			scale = 0
		}
		shift := roundAway(low*scale) - first
		level = func(x float32) float32 { return roundAway(x*scale) - shift }
	case s.middle != 0:
		level = func(x float32) float32 { return roundAway(float32((clamp(x, low, high)-low)*scale) - s.middle) }
	default:
		level = func(x float32) float32 { return roundUp(float32((clamp(x, low, high) - low) * scale)) }
	}
	return level, low, high
}

func (s scheme) quantize(c *op.Call) error {
	x, levels := float32s(c.In[0]), c.Temp(dense.Int32, c.In[0].Shape()...)
	q, lows, highs := dense.Data[int32](levels), float32s(c.Output(1)), float32s(c.Output(2))
	top := float32(min(s.last, 0x1p31-128)) // the greatest float32 that is also an int32
	for r := range lows {
		low, high := float32s(c.In[1])[r], float32s(c.In[2])[r]
		if high < low {
			return status.Invalidf("min_range (%v) is greater than max_range (%v)", low, high)
		}
		// The range must hold zero, and must not be tiny next to its ends.
		least := float32(max(1, -low, high) * c.Node.Float("ensure_minimum_range"))
		low = min(low, 0)
		var level func(float32) float32
		level, lows[r], highs[r] = s.encoder(low, max(high, low+least, 0))
		for i := range elements(c, levels, s.axis, r) {
			q[i] = dense.Truncate[int32](clamp(level(x[i]), float32(s.first), top))
		}
	}
	dense.Convert(c.Output(0), levels)
	return nil
}

// decoder returns the numbers that make (level+shift)*step + base the value of a level.
func (s scheme) decoder(low, high float32) (shift, step, base float32) {
	first, last := float32(s.first), float32(s.last)
	switch {
	case s.mode == "MIN_COMBINED":
		return s.middle, (high - low) / (last - first), low
	case s.mode == "SCALED" && s.middle == 0:
		return 0, high / last, 0
	case s.mode == "SCALED":
		return 0, max(low/first, high/last), 0
	}
	if step = float32(float64(high-low) / (s.last - s.first)); high != low {
		low = float32(roundAway(low/step) * step)
	}
	return 0, step, low - float32(first*step)
}

func (s scheme) dequantize(c *op.Call) error {
	values := c.Convert(c.In[0], dense.Float32)
	y := float32s(values)
	for r, low := range float32s(c.In[1]) {
		shift, step, base := s.decoder(low, float32s(c.In[2])[r])
		for i := range elements(c, values, s.axis, r) {
			y[i] = float32((y[i]+shift)*step) + base
		}
	}
	c.SetOutput(0, c.Convert(values, c.Node.OutTypes[0]))
	return nil
}

// eachScale calls f with the scale and zero point of each range of a uniform quantization, and the range's elements.
func eachScale(c *op.Call, f func(scale float32, zero int32, indices iter.Seq[int])) error {
	for r, scale := range float32s(c.In[1]) {
		if positive := scale > 0; !positive {
			return status.Invalidf("scale %d is %v, and must be positive", r, scale)
		}
		f(scale, dense.Data[int32](c.In[2])[r], elements(c, c.In[0], c.Node.Int("quantization_axis"), r))
	}
	return nil
}

func uniformQuantize(c *op.Call) error {
	x, levels := float32s(c.In[0]), c.Temp(dense.Int32, c.In[0].Shape()...)
	first, last := float64(c.Node.Int("quantization_min_val")), float64(c.Node.Int("quantization_max_val"))
	q := dense.Data[int32](levels)
	err := eachScale(c, func(scale float32, zero int32, indices iter.Seq[int]) {
		for i := range indices {
			q[i] = dense.Truncate[int32](clamp(float64(roundUp(float32(x[i]*(1/scale))))+float64(zero), first, last))
		}
	})
	dense.Convert(c.Output(0), levels)
	return err
}

func uniformDequantize(c *op.Call) error {
	q, y := dense.Data[int32](c.Convert(c.In[0], dense.Int32)), float32s(c.Output(0))
	return eachScale(c, func(scale float32, zero int32, indices iter.Seq[int]) {
		for i := range indices {
			y[i] = float32(q[i]-zero) * scale
		}
	})
}
