package list

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// optional is the value of an optional variant. It has no value if components is empty.
type optional struct{ components []dense.Tensor }

func (o *optional) String() string { return "optional(" + dense.Types(o.components) + ")" }

func init() {
	op.Define("OptionalNone", op.Def{Shape: op.ScalarOutputs, Kernel: op.Always(optionalFromValue),
		Grad: op.NoGradient, Saves: op.SavesNothing})
	op.Define("OptionalFromValue", op.Def{Shape: op.ScalarOutputs, Kernel: op.Always(optionalFromValue),
		Grad: optionalFromValueGrad, Saves: op.SavesNothing})
	op.Define("OptionalHasValue", op.Def{Shape: scalarInputs(0), Grad: op.NoGradient, Saves: op.SavesNothing,
		Kernel: op.Always(func(c *op.Call) error {
			dense.Data[bool](c.Output(0))[0] = len(optionalIn(c).components) > 0
			return nil
		})})
	op.Define("OptionalGetValue", op.Def{Shape: optionalGetValueShape, Kernel: op.Always(optionalGetValue),
		Grad: optionalGetValueGrad, Saves: op.SavesOutputs})
}

func optionalIn(c *op.Call) *optional { return op.Must(op.Unbox[*optional](c.In[0], "optional")) }

func optionalFromValue(c *op.Call) error {
	c.SetOutput(0, dense.Box(dense.Variant, &optional{xslices.Map(c.In, dense.Tensor.Retain)}))
	return nil
}

func optionalGetValueShape(s *op.Infer) error {
	s.Scalars(0)
	shapes := s.Shapes("output_shapes")
	s.Same("the numbers of output_shapes and output_types", len(shapes), s.NumOutputs())
	for i, shape := range shapes {
		s.SetShape(i, shape)
	}
	return nil
}

func optionalGetValue(c *op.Call) error {
	o, shapes := optionalIn(c), c.Node.Shapes("output_shapes")
	if len(o.components) != len(c.Out) {
		return status.Invalidf("expected an optional with %d values, but got %s", len(c.Out), o)
	}
	for i, t := range o.components {
		if t.DType() != c.Node.OutTypes[i] || !shapes[i].Compatible(shapeOf(t)) {
			return status.Invalidf("value %d is %s, want %s%s", i, t.Type(), c.Node.OutTypes[i], shapes[i])
		}
		c.SetOutput(i, t)
	}
	return nil
}

func optionalFromValueGrad(g *op.Backward) {
	shapes := xslices.Map(g.Inputs, op.Value.Shape)
	attrs := op.Attrs{"output_types": g.InTypes, "output_shapes": shapes}
	for i, grad := range g.Ops("OptionalGetValue", attrs, g.Upstream(0)) {
		g.Set(i, grad)
	}
}

func optionalGetValueGrad(g *op.Backward) {
	g.Set(0, g.Op("OptionalFromValue", xslices.Map(xslices.Iota(len(g.Outputs)), g.Upstream)...))
}
