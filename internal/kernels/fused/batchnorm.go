package fused

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compute/norm"
	"github.com/runnel-ml/runnel/internal/op"
)

// These are the passes of a batch norm that is spelled out in ops, and of its gradient. They sum over all axes but the
// last, and keep those axes with a size of one.
func init() {
	define := func(name string, images, vectors, outputs []string, kernel func(c *op.Call)) {
		op.Define(name, op.Def{
			Signature: &op.Signature{Inputs: float32s(slices.Concat(images, vectors)...), Outputs: float32s(outputs...)},
			Shape:     func(s *op.Infer) error { return normPassShape(s, len(images)) },
			Kernel: op.Always(func(c *op.Call) error {
				kernel(c)
				return nil
			}),
		})
	}
	define("_Moments", []string{"x"}, nil, []string{"mean", "variance"}, func(c *op.Call) {
		norm.Moments(c.Stop(), data(c.Output(0)), data(c.Output(1)), data(c.In[0]))
	})
	// dx is a ReluGrad, sums are of dx, and products of dx*x.
	define("_ReluGradSums", []string{"dy", "gate", "x"}, nil, []string{"dx", "sums", "products"}, func(c *op.Call) {
		norm.ReluGradientSums(c.Stop(), data(c.InPlace(0, 0)), data(c.Output(1)), data(c.Output(2)),
			data(c.In[2]), data(c.In[0]), data(c.In[1]))
	})
	// dx is dy*gain + shift + (x-center)*scale.
	define("_NormGrad", []string{"dy", "x"}, []string{"gain", "shift", "center", "scale"}, []string{"dx"}, func(c *op.Call) {
		norm.ApplyGradient(c.Stop(), data(c.InPlace(0, 0)), data(c.In[1]), data(c.In[0]),
			data(c.In[4]), data(c.In[5]), data(c.In[3]), data(c.In[2]))
	})
}

// normPassShape serves an op whose first inputs are images of one shape, as its output dx is.
func normPassShape(s *op.Infer, images int) error {
	shape := op.Dims(s.AtLeastRank(0, 1)...)
	for i := 1; i < images; i++ {
		shape = shape.Merge(s.SameShape(0, i))
	}
	if slices.Contains(shape.Dims, 0) {
		op.Failf("the shape %s has no pixels or no channels", shape)
	}
	channels := shape.Dims[shape.Rank()-1]
	for i := images; i < s.NumInputs(); i++ {
		s.Same("the number of channels and the length of a vector", channels, s.WithRank(i, 1)[0])
	}
	for i, output := range s.Sig.Outputs {
		if s.SetShape(i, shape); output.Name != "dx" {
			s.Set(i, append(slices.Repeat([]int{1}, shape.Rank()-1), channels)...)
		}
	}
	return nil
}
