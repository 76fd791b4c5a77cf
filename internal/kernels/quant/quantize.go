package quant

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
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

// encoder returns the way from a number to its level, and the range that the levels then stand for.
func (s scheme) encoder(low, high float32) (p vmath.Rounding[float32], newLow, newHigh float32) {
	first, last := float32(s.first), float32(s.last)
	p = unbounded(float32((s.last - s.first) / float64(high-low)))
	p.First, p.Last = first, float32(min(s.last, 0x1p31-128)) // the greatest float32 that is also an int32
	switch s.mode {
	case "SCALED":
		p.Scale = min(scaleToFit(first, low), scaleToFit(last, high))
		low, high = first/p.Scale, last/p.Scale
		p.Low, p.High = low, high
	case "MIN_FIRST":
		if high == low {
			p.Scale = 0
		}
		p.Offset = vmath.RoundAway(low*p.Scale) - first
	default:
		p.Low, p.High, p.Origin, p.Shift = low, high, low, s.middle
	}
	return p, low, high
}

func (s scheme) leveler() vmath.Leveler[float32] {
	switch {
	case s.toEven:
		return vmath.LevelEven
	case s.mode == "MIN_COMBINED" && s.middle == 0:
		return vmath.LevelUp
	}
	return vmath.LevelAway
}

func (s scheme) quantize(c *op.Call) error {
	lows, highs := float32s(c.Output(1)), float32s(c.Output(2))
	parameters := newParameters[float32](c, len(lows))
	for r := range lows {
		low, high := float32s(c.In[1])[r], float32s(c.In[2])[r]
		if high < low {
			return status.Invalidf("min_range (%v) is greater than max_range (%v)", low, high)
		}
		// The range must hold zero, and must not be tiny next to its ends.
		least := float32(max(1, -low, high) * c.Node.Float("ensure_minimum_range"))
		low = min(low, 0)
		var p vmath.Rounding[float32]
		p, lows[r], highs[r] = s.encoder(low, max(high, low+least, 0))
		parameters[r] = p.Parameters()
	}
	encode(c, s.leveler(), s.axis, parameters)
	return nil
}

// encode sets output 0 to the levels of input 0.
func encode(c *op.Call, l vmath.Leveler[float32], axis int, parameters []vmath.Parameters[float32]) {
	x, out := float32s(c.In[0]), c.Output(0)
	walk(c, out, axis, parameters, func(p *piece[float32]) {
		p.apply(l, p.room(), x[p.lo:], nil)
		p.store(out)
	})
}

// decode sets output 0 to the numbers that the levels of input 0 stand for. l takes them as the given dtype.
func decode(c *op.Call, l vmath.Leveler[float32], as dense.DType, axis int, parameters []vmath.Parameters[float32]) {
	out := c.Output(0)
	walk(c, out, axis, parameters, func(p *piece[float32]) {
		if levels := p.load(c.In[0], as); out.DType() == dense.Float32 {
			p.apply(l, float32s(out)[p.lo:p.hi], levels, nil)
		} else {
			p.apply(l, p.room(), levels, nil)
			p.store(out)
		}
	})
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
		low = float32(vmath.RoundAway(low/step) * step)
	}
	return 0, step, low - float32(first*step)
}

func (s scheme) dequantize(c *op.Call) error {
	parameters := newParameters[float32](c, c.In[1].Len())
	for r, low := range float32s(c.In[1]) {
		parameters[r][0], parameters[r][1], parameters[r][2] = s.decoder(low, float32s(c.In[2])[r])
	}
	decode(c, vmath.Restore, dense.Float32, s.axis, parameters)
	return nil
}

// uniformScales returns the axis, the scales and the zero points of a uniform quantization.
func uniformScales(c *op.Call) (axis int, scales []float32, zeros []int32) {
	for r, scale := range float32s(c.In[1]) {
		if positive := scale > 0; !positive {
			op.Failf("scale %d is %v, and must be positive", r, scale)
		}
	}
	return c.Node.Int("quantization_axis"), float32s(c.In[1]), dense.Data[int32](c.In[2])
}

// uniformLevels returns the parameters that round x*scale(r), add the zero point of range r, and clamp the sum.
func uniformLevels[T dense.Float](c *op.Call, zeros []int32, scale func(r int) T) []vmath.Parameters[T] {
	first, last := T(c.Node.Int("quantization_min_val")), T(c.Node.Int("quantization_max_val"))
	parameters := newParameters[T](c, len(zeros))
	for r, zero := range zeros {
		p := unbounded(scale(r))
		p.Offset, p.First, p.Last = -T(zero), first, last
		parameters[r] = p.Parameters()
	}
	return parameters
}

func uniformQuantize(c *op.Call) error {
	axis, scales, zeros := uniformScales(c)
	isLarge := func(n int) bool { return n < -1<<23 || n > 1<<23 }
	parameters := uniformLevels(c, zeros, func(r int) float32 { return 1 / scales[r] })
	if !isLarge(c.Node.Int("quantization_min_val")) && !isLarge(c.Node.Int("quantization_max_val")) &&
		!slices.ContainsFunc(zeros, func(zero int32) bool { return isLarge(int(zero)) }) {
		encode(c, vmath.LevelUp, axis, parameters)
		return nil
	}
	// Large integers are added and clamped in float64.
	for r, scale := range scales {
		parameters[r] = unbounded(1 / scale).Parameters()
	}
	out, rounded := c.Output(0), c.Temp(dense.Float32, c.In[0].Len())
	level(c, vmath.LevelUp, out, axis, parameters, float32s(rounded), float32s(c.In[0]), nil)
	walk(c, out, axis, uniformLevels(c, zeros, func(int) float64 { return 1 }), func(p *piece[float64]) {
		p.apply(vmath.LevelEven64, p.room(), p.load(rounded, dense.Float64), nil)
		p.store(out)
	})
	return nil
}

func uniformDequantize(c *op.Call) error {
	axis, scales, zeros := uniformScales(c)
	parameters := newParameters[float32](c, len(scales))
	for r, scale := range scales {
		parameters[r] = vmath.Parameters[float32]{math.Float32frombits(uint32(zeros[r])), scale}
	}
	decode(c, vmath.RestoreInt, dense.Int32, axis, parameters)
	return nil
}
