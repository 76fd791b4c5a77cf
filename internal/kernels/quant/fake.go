package quant

import (
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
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
	zero := roundAway(clamp(f.first-f.lows[r]/step, f.first, f.last))
	return float32((f.first - zero) * step), float32((f.last - zero) * step), step
}

// unset reports whether range r is still at its initial value, as a variable that training has yet to update.
func (f fake) unset(r int) bool { return f.lows[r] == 0 && f.highs[r] == 0 }

func (f fake) forward(c *op.Call) {
	x, y, divides := float32s(c.In[0]), float32s(c.InPlace(0, 0)), c.Node.Op == "FakeQuantWithMinMaxVars"
	for r := range f.lows {
		low, high, step := f.nudged(r)
		perUnit, unset := (f.last-f.first)/(f.highs[r]-f.lows[r]), f.unset(r)
		zero := roundUp(float32(-low * perUnit))
		for i := range elements(c, c.In[0], f.axis, r) {
			switch above := clamp(x[i], low, high) - low; {
			case unset:
				y[i] = 0
			case divides:
				y[i] = roundUp(above/step-zero) * step
			default:
				y[i] = roundUp(float32(above*perUnit)-zero) * step
			}
		}
	}
}

// backward passes the gradient of an element to the element itself, or to the end of the range that clamped it.
func (f fake) backward(c *op.Call) {
	x, dx := float32s(c.In[1]), float32s(c.CopyOf(0, 0))
	for i := 1; i < len(c.Out); i++ {
		c.ZeroOutput(i)
	}
	for r := range f.lows {
		if f.unset(r) {
			continue
		}
		low, high, _ := f.nudged(r)
		var below, above float64
		for i := range elements(c, c.In[1], f.axis, r) {
			switch {
			case x[i] >= low && x[i] <= high:
				continue
			case x[i] < low:
				below += float64(dx[i])
			case x[i] > high:
				above += float64(dx[i])
			}
			dx[i] = 0
		}
		if len(c.Out) == 3 {
			float32s(c.Out[1])[r], float32s(c.Out[2])[r] = float32(below), float32(above)
		}
	}
}
