package array

import (
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("Slice", op.Def{
		Shape: sliceShape, Kernel: op.Always(slice), SelfChecking: true, Saves: op.SavesIndices, Grad: sliceGrad,
	})
}

// sliceSize returns the length of a slice of one axis, whose size may be unknown. A length of -1 asks for the rest.
func sliceSize(axis, size, begin, length int) int {
	if begin < 0 || length < -1 || (size != op.Unknown && (begin > size || length > size-begin)) {
		op.Failf("begin %d and size %d do not fit in axis %d, of size %d", begin, length, axis, size)
	}
	if length == -1 && size != op.Unknown {
		return size - begin
	}
	return length
}

func sliceShape(s *op.Infer) error {
	from, dims := perAxis(s, "size", s.Same("the lengths of begin and size", s.WithRank(1, 1)[0], s.WithRank(2, 1)[0]))
	sizes, begin := s.PartialInts(2), op.UnknownDims(len(dims))
	if s.Input(1).Known() {
		begin = s.PartialInts(1)
	}
	for i, size := range sizes {
		if (begin[i] != op.Unknown || s.HasValue(1)) && (size != op.Unknown || s.HasValue(2)) {
			dims[i] = sliceSize(i, from[i], begin[i], size)
		} else {
			dims[i] = sliceSize(i, op.Unknown, 0, size)
		}
	}
	return nil
}

func slice(c *op.Call) error {
	x, begin, sizes := c.In[0], c.In[1], c.In[2]
	if begin.Rank() != 1 || sizes.Rank() != 1 || begin.Len() != x.Rank() || sizes.Len() != x.Rank() {
		return status.Invalidf("begin and size must be vectors of %d numbers, but are %s and %s",
			x.Rank(), begin.Type(), sizes.Type())
	}
	var room dimsRoom
	var axesRoom axesRoom
	dims, axes, offset := sizes.AppendInts(room[:0]), move.Axes(axesRoom[:0], x.Shape()), 0
	for i := range dims {
		dims[i] = sliceSize(i, x.Dim(i), begin.Int(i), dims[i])
		axes[i].N = dims[i]
		offset += begin.Int(i) * axes[i].Src
	}
	setStrided(c, 0, dims, x, offset, axes)
	return nil
}

func sliceGrad(g *op.Backward) {
	before := int32Of(g, 1)
	after := g.Sub(g.Sub(g.ShapeOf(g.Input(0)), g.ShapeOf(g.Output(0))), before)
	g.Set(0, g.Op("Pad", g.Upstream(0), g.OpWith("Pack", op.Attrs{"axis": 1}, before, after)))
}
