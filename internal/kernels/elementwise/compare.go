package elementwise

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	defineOrder("Less", "Greater", loop.Loops{
		loop.Map2(vec.Less), loop.Map2(less[float64]), loop.Map2(less[int32]), loop.Map2(less[int64]),
		loop.Map2(less[uint32]), loop.Map2(less[uint64]),
	})
	defineOrder("LessEqual", "GreaterEqual", loop.Loops{
		loop.Map2(vec.LessEqual), loop.Map2(lessEqual[float64]), loop.Map2(lessEqual[int32]), loop.Map2(lessEqual[int64]),
		loop.Map2(lessEqual[uint32]), loop.Map2(lessEqual[uint64]),
	})
	defineEquality("Equal", true)
	defineEquality("NotEqual", false)
	loop.Define("ApproximateEqual", loop.Op{
		Shape: sameShapes,
		Grad:  loop.NoGradient,
		Configure: func(n *op.Node) loop.Loops {
			tolerance := n.Float("tolerance")
			return loop.Loops{approximateEqual(tolerance), approximateEqual(float64(tolerance))}
		},
	})
	defineStepwise("IsNan", loop.Map1(areNaN[float32]), loop.Map1(areNaN[float64]))
	defineStepwise("IsInf", loop.Map1(areInf[float32]), loop.Map1(areInf[float64]))
	defineStepwise("IsFinite", loop.Map1(areFinite[float32]), loop.Map1(areFinite[float64]))
}

// defineOrder defines a comparison, and its mirror image with the operands exchanged.
func defineOrder(name, mirror string, loops loop.Loops) {
	loop.Define(name, loop.Op{Loops: loops, Grad: loop.NoGradient})
	loop.Define(mirror, loop.Op{Loops: xslices.Map(loops, loop.Loop.Mirrored), Grad: loop.NoGradient})
}

func sameShapes(s *op.Infer) error {
	s.SetShape(0, s.SameShape(0, 1))
	return nil
}

// defineEquality defines an op whose result is want where its inputs are equal. On request, shapes that do not
// broadcast count as unequal.
func defineEquality(name string, want bool) {
	const strict = "incompatible_shape_error"
	op.Define(name, op.Def{
		SelfChecking: true, Widen: op.Halves, Grad: op.NoGradient, Saves: op.SavesNothing,
		Shape: func(s *op.Infer) error {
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
		},
		Kernel: func(n *op.Node) (op.Kernel, error) {
			l := equalities(want).Find(n.Type("T").Storage())
			if l == nil {
				return nil, n.NoKernel("T")
			}
			kernel := l.Kernel(2)
			if n.Bool(strict) {
				return kernel, nil
			}
			return func(c *op.Call) error {
				if _, err := op.Broadcast(nil, c.In[0].Shape(), c.In[1].Shape()); err == nil {
					return kernel(c)
				}
				dense.Data[bool](c.NewOutput(0))[0] = !want
				return nil
			}, nil
		},
	})
}

func equalities(want bool) loop.Loops {
	return loop.Loops{
		equality[float32](want), equality[float64](want), equality[complex64](want), equality[complex128](want),
		equality[int8](want), equality[int16](want), equality[int32](want), equality[int64](want),
		equality[uint8](want), equality[uint16](want), equality[uint32](want), equality[uint64](want),
		equality[bool](want), equality[string](want),
	}
}

//go:noinline
func equality[T dense.Element](want bool) loop.Loop {
	return loop.Map2(func(dst []bool, x, y []T) {
		for i, v := range x {
			dst[i] = (v == y[i]) == want
		}
	})
}

func approximateEqual[T dense.Float](tolerance T) loop.Loop {
	return loop.Map2(func(dst []bool, x, y []T) {
		for i, v := range x {
			dst[i] = max(v-y[i], y[i]-v) <= tolerance
		}
	})
}

func less[T dense.Real](dst []bool, x, y []T) {
	for i, v := range x {
		dst[i] = v < y[i]
	}
}

func lessEqual[T dense.Real](dst []bool, x, y []T) {
	for i, v := range x {
		dst[i] = v <= y[i]
	}
}

func areNaN[T dense.Float](dst []bool, x []T) {
	for i, v := range x {
		dst[i] = isNaN(v)
	}
}

func areInf[T dense.Float](dst []bool, x []T) {
	for i, v := range x {
		dst[i] = math.IsInf(float64(v), 0)
	}
}

func areFinite[T dense.Float](dst []bool, x []T) {
	for i, v := range x {
		dst[i] = math.Abs(float64(v)) <= math.MaxFloat64
	}
}
