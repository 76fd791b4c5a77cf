package quant

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	const name, gradName = "QuantizeAndDequantize", "QuantizeAndDequantizeV4Grad"
	def := op.Def{
		Shape: roundTripShape, Widen: op.Halves, Saves: op.SavesNothing,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: func(c *op.Call) error { return roundTrip(c, vmath.LevelUp, vmath.LevelEven) },
			dense.Float64: func(c *op.Call) error { return roundTrip(c, vmath.LevelUp64, vmath.LevelEven64) },
		}),
		Grad: func(g *op.Backward) { g.Set(0, g.Upstream(0)) },
	}
	for _, version := range []string{"", "V2", "V3"} {
		op.Define(name+version, def)
	}
	masked := func(g *op.Backward) []op.Value {
		return g.Ops(gradName, g.Only("axis"), append([]op.Value{g.Upstream(0)}, g.Inputs[len(g.Inputs)-3:]...)...)
	}
	def.Saves, def.Grad = op.SavesInputs, func(g *op.Backward) {
		for i, d := range masked(g) {
			g.Set(i, d)
		}
	}
	op.Define(name+"V4", def)
	op.Define(gradName, op.Def{
		Shape: func(s *op.Infer) error {
			s.SetShape(0, s.SameShape(0, 1))
			perRange, err := rangeShape(s, 1, s.Int("axis"), 2, 3)
			s.SetShape(1, perRange)
			s.SetShape(2, perRange)
			return err
		},
		Widen: op.Halves, Kernel: op.ByType("T", op.Kernels{
			dense.Float32: func(c *op.Call) error { return roundTripGrad(c, vmath.Within) },
			dense.Float64: func(c *op.Call) error { return roundTripGrad(c, vmath.Within64) },
		}),
		Saves: op.SavesInputs, Grad: func(g *op.Backward) { g.Set(0, masked(g)[0]) },
	})
}

func roundTripShape(s *op.Infer) error {
	s.SetShape(0, s.Input(0))
	if s.NumInputs() == 1 {
		return nil
	}
	if s.NumInputs() == 4 {
		s.Scalars(3)
	}
	var given []int
	if s.Bool("range_given") {
		given = []int{1, 2}
	}
	_, err := rangeShape(s, 0, s.Int("axis"), given...)
	return err
}

// roundTripLevels returns the least and the greatest quantized value.
func roundTripLevels(c *op.Call) (first, last int64) {
	bits, limit, signed := c.Node.Int("num_bits"), 62, c.Node.Bool("signed_input")
	if len(c.In) == 4 {
		bits = c.In[3].Int(0)
	}
	if signed {
		limit--
	}
	switch {
	case bits < 1 || bits > limit:
		op.Failf("num_bits is %d, and must be from 1 to %d", bits, limit)
	case !signed:
		return 0, 1<<bits - 1
	case c.Node.Bool("narrow_range"):
		first = 1
	}
	return first - 1<<(bits-1), 1<<(bits-1) - 1
}

// roundTrip rounds to evenly spaced levels that include zero, and that just cover a given range or that of the data.
func roundTrip[T dense.Float](c *op.Call, halfUp, halfEven vmath.Leveler[T]) error {
	firstLevel, lastLevel := roundTripLevels(c)
	first, last := T(firstLevel), T(lastLevel)
	given, l := c.Node.Bool("range_given"), halfEven
	if c.Node.Str("round_mode") == "HALF_UP" {
		l = halfUp
	}
	axis, lows, highs := wholeTensor, []T{T(c.Node.Float("input_min"))}, []T{T(c.Node.Float("input_max"))}
	if len(c.In) > 1 {
		axis, lows, highs = c.Node.Int("axis"), dense.Data[T](c.In[1]), dense.Data[T](c.In[2])
	}
	x, y := dense.Data[T](c.In[0]), dense.Data[T](c.InPlace(0, 0))
	if len(x) == 0 {
		return nil
	}
	if !given {
		lows, highs = op.Scratch[T](c, ranges(c.In[0], axis)), op.Scratch[T](c, ranges(c.In[0], axis))
		combine(c, fold.Min, lows, x, c.In[0], axis)
		combine(c, fold.Max, highs, x, c.In[0], axis)
	}
	parameters := newParameters[T](c, ranges(c.In[0], axis))
	for r := range parameters {
		low, high := lows[r], highs[r]
		if low > high {
			return status.Invalidf("input_min (%v) is greater than input_max (%v)", low, high)
		}
		p := unbounded(scaleToFit(last, high))
		if fromLow := scaleToFit(first, low); fromLow < p.Scale {
			p.Scale, p.Step = fromLow, low/first
			high = last * p.Step
		} else {
			p.Step = high / last
			low = first * p.Step
		}
		if given {
			p.Low, p.High = low, high
		}
		parameters[r] = p.Parameters()
	}
	level(c, l, c.In[0], axis, parameters, y, x, nil)
	return nil
}

func roundTripGrad[T dense.Float](c *op.Call, within vmath.Leveler[T]) error {
	parameters := newParameters[T](c, c.In[2].Len())
	for r, low := range dense.Data[T](c.In[2]) {
		parameters[r][0], parameters[r][1] = low, dense.Data[T](c.In[3])[r]
	}
	dy, x, dx := dense.Data[T](c.In[0]), dense.Data[T](c.In[1]), dense.Data[T](c.InPlace(0, 0))
	level(c, within, c.In[1], c.Node.Int("axis"), parameters, dx, dy, x)
	c.ZeroOutput(1)
	c.ZeroOutput(2)
	return nil
}
