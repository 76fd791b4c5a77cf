package quant

import (
	"iter"
	"math"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, kind := range []string{"Args", "Vars", "VarsPerChannel"} {
		name := "FakeQuantWithMinMax" + kind
		op.Define(name, op.Def{
			Shape: fakeShape, Kernel: fakeKernel(fake.forward), Saves: op.SavesInputs,
			Grad: func(g *op.Backward) {
				inputs := append([]op.Value{g.Upstream(0)}, g.Inputs...)
				for i, d := range g.Ops(name+"Gradient", g.Only("min", "max", "num_bits", "narrow_range"), inputs...) {
					g.Set(i, d)
				}
			},
		})
		op.Define(name+"Gradient", op.Def{
			Shape: fakeShape, Kernel: fakeKernel(fake.backward), Saves: op.SavesNothing, Grad: op.NoGradient,
		})
	}
}

func fakeShape(s *op.Infer) error {
	x, _ := s.InputRange("inputs")
	s.SetShape(0, s.SameShape(0, x))
	if s.NumInputs() == x+1 {
		return nil
	}
	perRange := op.Dims()
	if perChannel(s.Node) {
		dims := s.AtLeastRank(x, 1)
		perRange = op.Dims(dims[len(dims)-1])
	}
	if !perRange.Compatible(s.SameShape(x+1, x+2)) {
		return status.Invalidf("min and max must have shape %s, but have %s", perRange, s.SameShape(x+1, x+2))
	}
	for i := 1; i < s.NumOutputs(); i++ {
		s.SetShape(i, perRange)
	}
	return nil
}

func perChannel(n *op.Node) bool { return strings.Contains(n.Op, "PerChannel") }

// fake is one call of a fake quantization, which rounds to the levels first..last spread over a range.
type fake struct {
	first, last float32
	axis        int
	lows, highs []float32
}

func fakeKernel(run func(fake, *op.Call)) func(*op.Node) (op.Kernel, error) {
	return func(n *op.Node) (op.Kernel, error) {
		bits, fixed := n.Int("num_bits"), n.Sig.Attr("min") != nil
		if bits < 2 || bits > 16 {
			return nil, status.Invalidf("num_bits is %d, and must be from 2 to 16", bits)
		}
		parsed := fake{0, float32(int(1)<<bits - 1), wholeTensor, []float32{n.Float("min")}, []float32{n.Float("max")}}
		if ordered := parsed.lows[0] < parsed.highs[0]; fixed && !ordered {
			return nil, status.Invalidf("min (%v) must be less than max (%v)", parsed.lows[0], parsed.highs[0])
		}
		if n.Bool("narrow_range") {
			parsed.first = 1
		}
		return func(c *op.Call) error {
			f := parsed
			if !fixed {
				f.lows, f.highs = float32s(c.In[len(c.In)-2]), float32s(c.In[len(c.In)-1])
			}
			if perChannel(n) {
				f.axis = c.In[0].Rank() - 1
			}
			run(f, c)
			return nil
		}, nil
	}
}

// nudged returns range r, shifted so that zero is one of its levels, and the distance between levels.
func (f fake) nudged(r int) (low, high, step float32) {
	step = (f.highs[r] - f.lows[r]) / (f.last - f.first)
	zero := vmath.RoundAway(clamp(f.first-f.lows[r]/step, f.first, f.last))
	return float32((f.first - zero) * step), float32((f.last - zero) * step), step
}

// unset reports whether range r is still at its initial value, as a variable that training has yet to update.
func (f fake) unset(r int) bool { return f.lows[r] == 0 && f.highs[r] == 0 }

func (f fake) forward(c *op.Call) {
	l, divides := vmath.LevelUp, c.Node.Op == "FakeQuantWithMinMaxVars"
	if divides {
		l = vmath.LevelUpDividing
	}
	parameters := newParameters[float32](c, len(f.lows))
	for r := range parameters {
		p := unbounded((f.last - f.first) / (f.highs[r] - f.lows[r]))
		p.Low, p.High, p.Step = f.nudged(r)
		if p.Origin, p.Shift = p.Low, vmath.RoundUp(float32(-p.Low*p.Scale)); divides {
			p.Scale = p.Step
		}
		parameters[r] = p.Parameters()
	}
	x, y := float32s(c.In[0]), float32s(c.InPlace(0, 0))
	level(c, l, c.In[0], f.axis, parameters, y, x, nil)
	for lo, hi := range f.unsetRuns(c) {
		clear(y[lo:hi])
	}
}

// backward passes the gradient of an element to the element itself, or to the end of the range that clamped it.
func (f fake) backward(c *op.Call) {
	dy, x, dx := float32s(c.In[0]), float32s(c.In[1]), float32s(c.Output(0))
	parameters, inf := newParameters[float32](c, len(f.lows)), float32(math.Inf(1))
	// pass sets dx to the gradients of those elements that lie between some bounds. An unset range has bounds of NaN.
	pass := func(bounds func(low, high float32) (from, to float32)) {
		for r := range parameters {
			low, high, _ := f.nudged(r)
			parameters[r][0], parameters[r][1] = bounds(low, high)
		}
		level(c, vmath.Within, c.In[1], f.axis, parameters, dx, dy, x)
	}
	if len(c.Out) == 3 {
		pass(func(low, _ float32) (_, _ float32) { return -inf, past(low, -inf) })
		combine(c, fold.Sum, float32s(c.Output(1)), dx, c.In[1], f.axis)
		pass(func(_, high float32) (_, _ float32) { return past(high, inf), inf })
		combine(c, fold.Sum, float32s(c.Output(2)), dx, c.In[1], f.axis)
	}
	pass(func(low, high float32) (_, _ float32) { return low, high })
	for lo, hi := range f.unsetRuns(c) {
		copy(dx[lo:hi], dy[lo:])
	}
}

// past returns the first number after x on the way to an infinity, or NaN if x is there already.
func past(x, infinity float32) float32 {
	if x == infinity {
		return float32(math.NaN())
	}
	return math.Nextafter32(x, infinity)
}

// unsetRuns yields the bounds of the elements whose range is unset.
func (f fake) unsetRuns(c *op.Call) iter.Seq2[int, int] {
	return func(yield func(lo, hi int) bool) {
		run := runLength(c.In[0], f.axis)
		for r := range f.lows {
			if !f.unset(r) {
				continue
			}
			c.Check()
			for lo := r * run; lo < c.In[0].Len(); lo += run * len(f.lows) {
				if !yield(lo, lo+run) {
					return
				}
			}
		}
	}
}
