package array

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	identity := func(name string, grad func(*op.Backward)) {
		op.Define(name, op.Def{
			Shape: likeInputs, Kernel: op.Always(forward), SelfChecking: true, Saves: op.SavesNothing, Grad: grad,
		})
	}
	for _, name := range []string{
		"Identity", "IdentityN", "Snapshot", "GuaranteeConst", "Copy", "CopyHost",
		"DebugGradientIdentity", "DebugIdentity", "DebugIdentityV2", "DebugIdentityV3",
		"DeepCopy", // no op writes to a tensor that another can see, so a copy could not be told apart
	} {
		identity(name, passGradient)
	}
	identity("StopGradient", op.NoGradient)
	identity("PreventGradient", func(g *op.Backward) {
		op.Fail(status.Errorf(status.NotFound, "the gradient is explicitly disabled: %s", g.Str("message")))
	})
	op.Define("PlaceholderWithDefault", op.Def{
		Shape:  func(s *op.Infer) error { s.SetShape(0, defaultShape(s)); return nil },
		Kernel: op.Always(forward), SelfChecking: true, Saves: op.SavesNothing, Grad: passGradient,
	})
	op.Define("EnsureShape", op.Def{
		Shape: ensureShape, Kernel: op.Always(forward), Saves: op.SavesNothing, Grad: passGradient,
	})
	for _, name := range []string{"CheckNumerics", "CheckNumericsV2"} {
		op.Define(name, op.Def{
			Shape: likeInputs, Kernel: op.Always(checkNumerics), Saves: op.SavesNothing,
			Grad: func(g *op.Backward) {
				g.Set(0, g.OpWith(name, op.Attrs{"message": "the gradient of " + g.Str("message")}, g.Upstream(0)))
			},
		})
	}
}

func likeInputs(s *op.Infer) error {
	for i := range s.NumOutputs() {
		s.SetShape(i, s.Input(i))
	}
	return nil
}

func forward(c *op.Call) error {
	for i, x := range c.In {
		c.SetOutput(i, x)
	}
	return nil
}

func passGradient(g *op.Backward) {
	for i, dy := range g.Upstreams {
		g.Set(i, dy)
	}
}

// defaultShape is the declared shape, since any tensor that has it may be fed. The default itself need not have it.
func defaultShape(s *op.Infer) op.Shape {
	declared := s.Shape("shape")
	if !declared.Compatible(s.Input(0)) {
		return declared.Relax(s.Input(0))
	}
	return declared
}

func ensureShape(s *op.Infer) error {
	want := s.Shape("shape")
	if !want.Compatible(s.Input(0)) {
		return status.Invalidf("the input has shape %s, but must have %s", s.Input(0), want)
	}
	s.SetShape(0, want.Merge(s.Input(0)))
	return nil
}

func checkNumerics(c *op.Call) error {
	x, bad := c.In[0], 0
	if x.DType() == dense.Float64 {
		bad = firstNonFinite(dense.Data[float64](x))
	} else {
		bad = firstNonFinite(dense.Data[float32](c.Convert(x, dense.Float32)))
	}
	if bad >= 0 {
		return status.Invalidf("%s: element %d is %s", c.Node.Str("message"), bad, x.FormatElement(bad))
	}
	return forward(c)
}

func firstNonFinite[T dense.Float](x []T) int {
	for i, v := range x {
		if v*0 != 0 {
			return i
		}
	}
	return -1
}
