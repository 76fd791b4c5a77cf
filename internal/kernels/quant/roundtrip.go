package quant

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	const name, gradName = "QuantizeAndDequantize", "QuantizeAndDequantizeV4Grad"
	def := op.Def{
		Shape: roundTripShape, Widen: op.Halves, Saves: op.SavesNothing,
		Kernel: op.ByType("T", op.Kernels{dense.Float32: roundTrip[float32], dense.Float64: roundTrip[float64]}),
		Grad:   func(g *op.Backward) { g.Set(0, g.Upstream(0)) },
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
		Widen: op.Floats, Kernel: op.Always(roundTripGrad),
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
func roundTrip[T dense.Float](c *op.Call) error {
	firstLevel, lastLevel := roundTripLevels(c)
	first, last := T(firstLevel), T(lastLevel)
	given, halfUp := c.Node.Bool("range_given"), c.Node.Str("round_mode") == "HALF_UP"
	axis, lows, highs := wholeTensor, []T{T(c.Node.Float("input_min"))}, []T{T(c.Node.Float("input_max"))}
	if len(c.In) > 1 {
		axis, lows, highs = c.Node.Int("axis"), dense.Data[T](c.In[1]), dense.Data[T](c.In[2])
	}
	x, y := dense.Data[T](c.In[0]), dense.Data[T](c.InPlace(0, 0))
	for r := 0; len(x) > 0 && r < ranges(c.In[0], axis); r++ {
		low, high := T(math.Inf(1)), T(math.Inf(-1))
		if !given {
			for i := range elements(c, c.In[0], axis, r) {
				low, high = min(low, x[i]), max(high, x[i])
			}
		} else if low, high = lows[r], highs[r]; low > high {
			return status.Invalidf("input_min (%v) is greater than input_max (%v)", low, high)
		}
		scale, step := scaleToFit(last, high), high/last
		if fromLow := scaleToFit(first, low); fromLow < scale {
			scale, step = fromLow, low/first
			high = last * step
		} else {
			low = first * step
		}
		for i := range elements(c, c.In[0], axis, r) {
			v := x[i]
			if given {
				v = clamp(v, low, high)
			}
			if v *= scale; halfUp {
				y[i] = roundUp(v) * step
			} else {
				y[i] = roundEven(v) * step
			}
		}
	}
	return nil
}

func roundTripGrad(c *op.Call) error {
	x, dx, highs := dense.Data[float64](c.In[1]), dense.Data[float64](c.CopyOf(0, 0)), dense.Data[float64](c.In[3])
	for r, low := range dense.Data[float64](c.In[2]) {
		for i := range elements(c, c.In[1], c.Node.Int("axis"), r) {
			if inside := x[i] >= low && x[i] <= highs[r]; !inside {
				dx[i] = 0
			}
		}
	}
	c.ZeroOutput(1)
	c.ZeroOutput(2)
	return nil
}
