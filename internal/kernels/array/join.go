package array

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("Pack", op.Def{
		Shape:  func(s *op.Infer) error { return packShape(s, s.Int("axis")) },
		Kernel: pack, SelfChecking: true, Saves: op.SavesNothing,
		Grad: func(g *op.Backward) {
			attrs := op.Attrs{"num": len(g.Inputs), "axis": g.Int("axis")}
			for i, part := range g.Ops("Unpack", attrs, g.Upstream(0)) {
				g.Set(i, part)
			}
		},
	})
	for name, form := range map[string]concatForm{"Concat": {first: 1}, "ConcatV2": {first: 0}} {
		op.Define(name, op.Def{
			Shape: form.shape, Kernel: op.Always(form.kernel), SelfChecking: true, Saves: op.SavesIndices, Grad: form.grad,
		})
	}
	op.Define("ParallelConcat", op.Def{
		Shape: func(s *op.Infer) error {
			s.SetShape(0, s.Shape("shape"))
			return concatShape(s, 0, s.NumInputs(), 0)
		},
		Kernel: op.Always(func(c *op.Call) error { join(c, c.Output(0), c.In, 0); return nil }),
	})
}

func packShape(s *op.Infer, axis int) error {
	shape := s.Input(0)
	for i := 1; i < s.NumInputs(); i++ {
		if !shape.Compatible(s.Input(i)) {
			return differentShapes(shape, s.Input(i), i)
		}
		shape = shape.Merge(s.Input(i))
	}
	if shape.Ranked {
		s.Set(0, withAxis(nil, shape.Dims, axis, s.NumInputs())...)
	}
	return nil
}

func differentShapes(want, got op.Shape, i int) error {
	return status.Invalidf("all values must have the same shape %s, but value %d has %s", want, i, got)
}

func pack(n *op.Node) (op.Kernel, error) {
	axis := n.Int("axis")
	return func(c *op.Call) error {
		first := c.In[0]
		for i, x := range c.In {
			if !slices.Equal(x.Shape(), first.Shape()) {
				return differentShapes(op.Dims(first.Shape()...), op.Dims(x.Shape()...), i)
			}
		}
		var room dimsRoom
		dims := withAxis(room[:0], first.Shape(), axis, len(c.In))
		if len(c.In) == 1 {
			setView(c, 0, first, dims)
		} else {
			join(c, c.NewOutput(0, dims...), c.In, op.Must(op.Axis(axis, len(dims))))
		}
		return nil
	}, nil
}

// join fills out with parts, which all share its dimensions before the axis.
func join(c *op.Call, out dense.Tensor, parts []dense.Tensor, axis int) {
	move.Join(c.Stop(), out, parts, dense.Count(out.Shape()[:axis]))
}

// concatForm is a version of Concat. The axis is the last input if the values are the first, and else the first.
type concatForm struct{ first int }

func (f concatForm) axisInput(inputs int) int { return (1 - f.first) * (inputs - 1) }

// extend adds a part to the dimensions of a concatenation. A scalar counts as a vector of one.
func extend(dims, part []int, axis int) {
	if len(part) == 0 && len(dims) == 1 {
		dims[0] = plus(dims[0], 1)
		return
	}
	fits := len(part) == len(dims)
	for i := 0; fits && i < len(dims); i++ {
		fits = i == axis || op.CompatibleDims(dims[i], part[i])
	}
	if !fits {
		op.Failf("shapes %s and %s may differ only along axis %d",
			dense.FormatShape(dims), dense.FormatShape(part), axis)
	}
	for i, d := range part {
		if i == axis {
			dims[i] = plus(dims[i], d)
		} else {
			dims[i] = max(dims[i], d)
		}
	}
}

func (f concatForm) shape(s *op.Infer) error {
	end := f.first + s.NumInputs() - 1
	if rank := commonRank(s, f.first, end); rank != op.Unknown {
		s.Set(0, op.UnknownDims(max(rank, 1))...)
	}
	return concatShape(s, f.first, end, s.IntValue(f.axisInput(s.NumInputs())))
}

func commonRank(s *op.Infer, first, end int) int {
	rank := op.Unknown
	for i := first; i < end; i++ {
		rank = s.Same("the ranks of the values", rank, s.Input(i).Rank())
	}
	return rank
}

func concatShape(s *op.Infer, first, end, axis int) error {
	rank := commonRank(s, first, end)
	if rank == op.Unknown {
		return nil
	}
	dims := op.UnknownDims(max(rank, 1))
	axis = s.Axis(axis, len(dims))
	dims[axis] = 0
	for i := first; i < end; i++ {
		extend(dims, s.WithRank(i, rank), axis)
	}
	s.Set(0, dims...)
	return nil
}

func (f concatForm) kernel(c *op.Call) error {
	var room dimsRoom
	parts := c.In[f.first:][:len(c.In)-1]
	dims := append(room[:0], parts[0].Shape()...)
	if len(dims) == 0 {
		dims = append(dims, 1)
	}
	axis, err := op.Axis(oneInt(c, f.axisInput(len(c.In))), len(dims))
	if err != nil {
		return err
	}
	for _, part := range parts[1:] {
		if part.Rank() != parts[0].Rank() {
			return status.Invalidf("the ranks of the values differ: %d and %d", parts[0].Rank(), part.Rank())
		}
		extend(dims, part.Shape(), axis)
	}
	join(c, c.NewOutput(0, dims...), parts, axis)
	return nil
}

func (f concatForm) grad(g *op.Backward) {
	parts := g.Inputs[f.first:][:len(g.Inputs)-1]
	var grads []op.Value
	if parts[0].Shape().Rank() == 0 {
		grads = g.Ops("Unpack", op.Attrs{"num": len(parts)}, g.Upstream(0))
	} else {
		axis := int32Of(g, f.axisInput(len(g.Inputs)))
		grads = g.Ops("SplitV", op.Attrs{"num_split": len(parts)}, g.Upstream(0), sizesAlong(g, parts, axis), axis)
	}
	for i, grad := range grads {
		g.Set(f.first+i, grad)
	}
}

// sizesAlong returns a vector with the size of each part along an axis.
func sizesAlong(g *op.Backward, parts []op.Value, axis op.Value) op.Value {
	if known, ok := g.Constant(axis); ok {
		sizes := op.UnknownDims(len(parts))
		for i, part := range parts {
			if dims := part.Shape().Dims; len(dims) > 0 {
				sizes[i] = dims[op.Must(op.Axis(known.Int(0), len(dims)))]
			}
		}
		if !slices.Contains(sizes, op.Unknown) {
			return g.Int32s(sizes...)
		}
	}
	shapes := xslices.Map(parts, g.ShapeOf)
	column := g.Op("FloorMod", g.Op("Reshape", axis, g.Int32s()), g.RankOf(parts[0]))
	return g.Op("GatherV2", g.Op("Pack", shapes...), column, g.Int32(1))
}
