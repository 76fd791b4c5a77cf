package array

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	query := func(name string, shape func(*op.Infer) error, kernel op.Kernel) {
		op.Define(name, op.Def{
			Shape: shape, Kernel: op.Always(kernel), SelfChecking: true, Saves: op.SavesNothing, Grad: op.NoGradient,
		})
	}
	query("Shape", shapeShape, shape)
	query("ShapeN", shapeShape, shape)
	query("Size", op.ScalarOutputs, func(c *op.Call) error { return setInts(c.NewOutput(0), c.In[0].Len()) })
	query("Rank", op.ScalarOutputs, func(c *op.Call) error { return setInts(c.NewOutput(0), c.In[0].Rank()) })
	query("ToBool", op.ScalarOutputs, toBool)
	query("BroadcastArgs", broadcastArgsShape, broadcastArgs)
	query("BroadcastGradientArgs", func(s *op.Infer) error {
		s.Set(0, op.Unknown)
		s.Set(1, op.Unknown)
		return nil
	}, broadcastGradientArgs)
	op.Define("ConcatOffset", op.Def{
		Shape: concatOffsetShape, Kernel: op.Always(concatOffset), Saves: op.SavesNothing, Grad: op.NoGradient,
	})
}

func shapeShape(s *op.Infer) error {
	for i := range s.NumOutputs() {
		s.Set(i, s.Input(i).Rank())
	}
	return nil
}

func shape(c *op.Call) error {
	for i, x := range c.In {
		if err := setInts(c.NewOutput(i, x.Rank()), x.Shape()...); err != nil {
			return err
		}
	}
	return nil
}

func setInts(out dense.Tensor, sizes ...int) error {
	for _, size := range sizes {
		if size > math.MaxInt32 && out.DType() == dense.Int32 {
			return status.Invalidf("the size %d does not fit in int32; ask for int64", size)
		}
	}
	out.SetInts(sizes)
	return nil
}

func toBool(c *op.Call) error {
	x, out := c.In[0], c.NewOutput(0)
	switch {
	case x.Rank() > 0:
		dense.Data[bool](out)[0] = x.Len() > 0
	case x.DType() == dense.String:
		dense.Data[bool](out)[0] = dense.Data[string](x)[0] != ""
	case x.DType().IsBoxed() || x.DType().IsComplex():
		return status.Invalidf("a %s is neither true nor false", x.DType())
	default:
		dense.Convert(out, x)
	}
	return nil
}

func broadcastArgsShape(s *op.Infer) error {
	a, b := s.WithRank(0, 1)[0], s.WithRank(1, 1)[0]
	if a == op.Unknown || b == op.Unknown {
		s.Set(0, op.Unknown)
	} else {
		s.Set(0, max(a, b))
	}
	return nil
}

// shapeInput appends the shape that input i spells.
func shapeInput(dims []int, c *op.Call, i int) []int {
	dims = c.In[i].AppendInts(dims)
	if c.In[i].Rank() != 1 || dense.Count(dims) < 0 {
		op.Failf("%s must be a vector of sizes, but is %s", c.Node.InputName(i), c.In[i])
	}
	return dims
}

func broadcastArgs(c *op.Call) error {
	var a, b, room dimsRoom
	dims := op.Must(op.Broadcast(room[:0], shapeInput(a[:0], c, 0), shapeInput(b[:0], c, 1)))
	return setInts(c.NewOutput(0, len(dims)), dims...)
}

func broadcastGradientArgs(c *op.Call) error {
	var rooms [4]dimsRoom
	shapes := [2][]int{shapeInput(rooms[0][:0], c, 0), shapeInput(rooms[1][:0], c, 1)}
	whole := op.Must(op.Broadcast(rooms[2][:0], shapes[0], shapes[1]))
	same := slices.Equal(shapes[0], shapes[1])
	for i, dims := range shapes {
		axes, missing := rooms[3][:0], len(whole)-len(dims)
		for axis := range whole {
			if !same && (axis < missing || dims[axis-missing] == 1) {
				axes = append(axes, axis)
			}
		}
		c.NewOutput(i, len(axes)).SetInts(axes)
	}
	return nil
}

func concatOffsetShape(s *op.Infer) error {
	s.Scalars(0)
	rank := op.Unknown
	for i := range s.NumOutputs() {
		rank = s.Same("ranks", rank, s.WithRank(1+i, 1)[0])
	}
	s.SetAll(rank)
	return nil
}

func concatOffset(c *op.Call) error {
	first := c.In[1].Ints()
	axis, offset := op.Must(op.Axis(c.In[0].Int(0), len(first))), make([]int, len(first))
	for i, shape := range c.In[1:] {
		dims := shape.Ints()
		if !slices.Equal(dims[:axis], first[:axis]) || !slices.Equal(dims[axis+1:], first[axis+1:]) {
			return status.Invalidf("shapes %v and %v may differ only along axis %d", first, dims, axis)
		}
		c.Output(i).SetInts(offset)
		offset[axis] += dims[axis]
	}
	return nil
}
