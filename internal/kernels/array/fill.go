package array

import (
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("Fill", op.Def{Shape: fillShape, Kernel: op.Always(fill), Saves: op.SavesNothing, Grad: fillGrad})
	source := func(name string, shape func(*op.Infer) error, kernel op.Kernel) {
		op.Define(name, op.Def{Shape: shape, Kernel: op.Always(kernel), Saves: op.SavesNothing, Grad: op.NoGradient})
	}
	source("ZerosLike", op.LikeInput(0), zerosLike)
	source("OnesLike", op.LikeInput(0), onesLike)
	source("Empty", emptyShape, func(c *op.Call) error { c.ZeroOutput(0); return nil })
	source("Range", rangeShape, rangeKernel)
	source("LinSpace", linSpaceShape, linSpace)
}

func fillShape(s *op.Infer) error {
	if value := s.Input(1); value.Rank() > 0 && !value.Compatible(op.Dims(1)) {
		return status.Invalidf("value must be a scalar, but has shape %s", value)
	}
	atMostVector("dims", s.Input(0))
	s.Set(0, s.ShapeValue(0)...)
	return nil
}

func fill(c *op.Call) error {
	out := c.Output(0)
	move.Expand(c.Stop(), out, 0, c.In[1], 0, []move.Axis{{N: out.Len(), Dst: 1}})
	return nil
}

func fillGrad(g *op.Backward) {
	total := g.Op("Sum", g.Op("Reshape", g.Upstream(0), g.Int32s(-1)), g.Int32(0))
	g.Set(1, g.ReshapeLike(total, g.Input(1)))
}

func emptyShape(s *op.Infer) error {
	s.WithRank(0, 1)
	s.Set(0, s.ShapeValue(0)...)
	return nil
}

// zeroer is the object in a variant that has a zero of its own kind and shape, such as a list of tensors.
type zeroer interface {
	ZerosLike(env *op.Env) (any, error)
}

func zerosLike(c *op.Call) error {
	if c.In[0].DType() != dense.Variant {
		c.InPlace(0, 0).Zero()
		return nil
	}
	zeros := dense.Data[any](c.Output(0))
	for i, object := range dense.Data[any](c.In[0]) {
		if z, ok := object.(zeroer); ok {
			zeros[i] = op.Must(z.ZerosLike(c.Env.Inner()))
		} else if object != nil {
			return status.Invalidf("a variant that holds a %T has no zero", object)
		}
	}
	return nil
}

var one = dense.Scalar[float32](1)

func onesLike(c *op.Call) error {
	move.Fill(c.InPlace(0, 0), c.Convert(one, c.In[0].DType()))
	return nil
}

func rangeShape(s *op.Infer) error {
	s.Set(0, op.Unknown)
	for i := range 3 {
		if x := s.Input(i); x.Rank() > 0 && !x.Compatible(op.Dims(1)) {
			return status.Invalidf("%s must be a scalar, but has shape %s", s.InputName(i), x)
		}
	}
	start, limit, delta := s.Value(0), s.Value(1), s.Value(2)
	var count float64
	if dtype := start.DType(); dtype.IsFloat() {
		// Each step rounds as the dtype does, because that decides whether the limit itself is included.
		round := func(x float64) float64 { return dense.Scalar(x).As(dtype).Float(0) }
		count = math.Ceil(round(round(limit.Float(0)-start.Float(0)) / delta.Float(0)))
		if (limit.Float(0)-start.Float(0))*delta.Float(0) < 0 {
			count = -1
		}
	} else {
		count = countSteps(start.Int(0), limit.Int(0), delta.Int(0))
	}
	if !(count >= 0 && count < math.MaxInt) {
		return status.Invalidf("steps of %s do not lead from %s to %s", delta, start, limit)
	}
	s.Set(0, int(count))
	return nil
}

// countSteps returns the length of a range of integers, or -1 if the steps lead away from the limit.
func countSteps(start, limit, delta int) float64 {
	if delta < 0 {
		start, limit, delta = limit, start, -delta
	}
	if delta == 0 || start > limit {
		return -1
	}
	span, step := uint(limit-start), uint(delta)
	return float64(span/step + min(span%step, 1))
}

func rangeKernel(c *op.Call) error {
	out, start, delta := c.Output(0), c.In[0], c.In[2]
	switch dtype := out.DType(); {
	case dtype == dense.Int32:
		progression(dense.Data[int32](out), int32(start.Int(0)), int32(delta.Int(0)))
	case dtype.IsInteger():
		viaWide(c, out, func(wide []int64) { progression(wide, int64(start.Int(0)), int64(delta.Int(0))) })
	case dtype == dense.Float64:
		progression(dense.Data[float64](out), start.Float(0), delta.Float(0))
	default:
		viaWide(c, out, func(wide []float32) { progression(wide, float32(start.Float(0)), float32(delta.Float(0))) })
	}
	return nil
}

// viaWide has compute fill out as elements of type T, and converts them if out has another dtype.
func viaWide[T dense.Element](c *op.Call, out dense.Tensor, compute func([]T)) {
	if out.DType() == dense.DTypeOf[T]() {
		compute(dense.Data[T](out))
		return
	}
	wide := c.Temp(dense.DTypeOf[T](), out.Shape()...)
	compute(dense.Data[T](wide))
	dense.Convert(out, wide)
}

// progression sets dst[i] to start + i*delta, rounding after each step. The first block of dst holds its own indices
// until the others have been made from it.
func progression[T dense.Real](dst []T, start, delta T) {
	const block = 1024
	ramp := dst[:min(len(dst), block)]
	for i := range ramp {
		ramp[i] = T(i)
	}
	if len(dst) > block {
		dtype, line := dense.DTypeOf[T](), [...]T{delta, start}
		add, mul, mulAdd := vec.OpAdd.Kernel(dtype), vec.OpMul.Kernel(dtype), vec.OpMulAdd.Kernel(dtype)
		for first := block; first < len(dst); first += block {
			part := dst[first:min(first+block, len(dst))]
			vec.WithScalar(add, part, ramp, T(first))
			if at, line := unsafe.Pointer(&part[0]), scratch.OnStack(&line); mulAdd != nil {
				mulAdd(at, at, unsafe.Pointer(&line[0]), unsafe.Pointer(&line[1]), len(part), 0b110)
			} else {
				vec.WithScalar(mul, part, part, delta)
				vec.WithScalar(add, part, part, start)
			}
		}
	}
	for i, v := range ramp {
		ramp[i] = start + T(v*delta) // not fused
	}
}

func linSpaceShape(s *op.Infer) error {
	s.Scalars(0, 1, 2)
	s.Set(0, op.Unknown)
	n := s.IntValue(2)
	if n < 1 {
		return status.Invalidf("num must be positive, but is %d", n)
	}
	s.Set(0, n)
	return nil
}

func linSpace(c *op.Call) error {
	out, start, stop := c.Output(0), c.In[0].Float(0), c.In[1].Float(0)
	if out.DType() == dense.Float64 {
		spaceEvenly(dense.Data[float64](out), start, stop)
	} else {
		viaWide(c, out, func(wide []float32) { spaceEvenly(wide, float32(start), float32(stop)) })
	}
	return nil
}

func spaceEvenly[T dense.Float](dst []T, start, stop T) {
	last := len(dst) - 1
	progression(dst, start, (stop-start)/T(last))
	dst[last], dst[0] = stop, start
}
