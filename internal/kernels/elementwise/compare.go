package elementwise

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	defineOrder("Less", "Greater", vec.OpLess)
	defineOrder("LessEqual", "GreaterEqual", vec.OpLessEqual)
	defineEquality("Equal", true, vec.OpEqual)
	defineEquality("NotEqual", false, vec.OpNotEqual)
	loop.Define("ApproximateEqual", loop.Op{
		Shape: sameShapes,
		Grad:  loop.NoGradient,
		Configure: func(n *op.Node) loop.Loops {
			return loop.Loops{loop.Vector(vec.OpNear).Given(n.Float("tolerance"), len(n.InTypes))}
		},
	})
}

// defineOrder defines a comparison, and its mirror image with the operands exchanged.
func defineOrder(name, mirror string, o vec.Op) {
	defineStepwise(name, loop.Vector(o))
	defineStepwise(mirror, loop.Vector(o).Mirrored())
}

func sameShapes(s *op.Infer) error {
	s.SetShape(0, s.SameShape(0, 1))
	return nil
}

// strict is the attribute without which shapes that do not broadcast count as unequal.
const strict = "incompatible_shape_error"

// defineEquality defines an op whose result is want where its inputs are equal.
func defineEquality(name string, want bool, o vec.Op) {
	loops := loop.Loops{loop.Vector(o), loop.ComparingParts(o), loop.Map2(func(dst []bool, x, y []string) {
		for i, v := range x {
			dst[i] = (v == y[i]) == want
		}
	})}
	loop.Define(name, loop.Op{
		Grad: loop.NoGradient,
		Configure: func(n *op.Node) loop.Loops {
			if l := loops.Find(n.Type("T").Storage()); l != nil {
				return loop.Loops{l.For(n.Type("T"))}
			}
			return nil
		},
		Adjust: func(def *op.Def) {
			broadcasting := def.Kernel
			def.Shape, def.Kernel = equalityShape, func(n *op.Node) (op.Kernel, error) {
				kernel, err := broadcasting(n)
				if err != nil || n.Bool(strict) {
					return kernel, err
				}
				return func(c *op.Call) error {
					var room [8]int
					if _, err := op.Broadcast(room[:0], c.In[0].Shape(), c.In[1].Shape()); err == nil {
						return kernel(c)
					}
					dense.Data[bool](c.NewOutput(0))[0] = !want
					return nil
				}, nil
			}
		},
	})
}

func equalityShape(s *op.Infer) error {
	if s.Bool(strict) {
		return op.Broadcasting(s)
	}
	dims, err := op.Broadcast(nil, s.Dims(0), s.Dims(1))
	if err != nil {
		s.Set(0)
	} else if s.Input(0).Known() && s.Input(1).Known() || len(s.Dims(0)) == 0 || len(s.Dims(1)) == 0 {
		s.Set(0, dims...)
	}
	return nil
}
