package array

import (
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	// The gradient of each of these ops is its opposite.
	pair := func(a, b string, shape func(*op.Infer) error, kernel op.Kernel) {
		for name, opposite := range map[string]string{a: b, b: a} {
			op.Define(name, op.Def{
				Shape: shape, Kernel: op.Always(kernel), Saves: op.SavesIndices,
				Grad: func(g *op.Backward) {
					inputs := append([]op.Value{g.Upstream(0)}, g.Inputs[1:]...)
					g.Set(0, g.OpWith(opposite, g.Only("block_size", "data_format"), inputs...))
				},
			})
		}
	}
	pair("SpaceToDepth", "DepthToSpace", depthBlocksShape, depthBlocks)
	pair("SpaceToBatch", "BatchToSpace", batchBlocksShape, batchBlocks)
	pair("SpaceToBatchND", "BatchToSpaceND", batchBlocksShape, batchBlocks)
}

func fromSpace(n *op.Node) bool { return strings.HasPrefix(n.Op, "SpaceTo") }

// copyBlocks moves elements between x and out, one of which, when seen as shape and transposed by perm, is the other.
// That one is x if the op starts from space.
func copyBlocks(n *op.Node, out, x dense.Tensor, shape, perm []int) {
	var room axesRoom
	axes := permuted(room[:0], shape, perm)
	move.PackDst(axes)
	if !fromSpace(n) {
		// Walking in the order of the destination writes it once from end to end.
		var space axesRoom
		byDst := move.Axes(space[:0], shape)
		for i, axis := range perm {
			byDst[axis].Src = axes[i].Dst
		}
		axes = byDst
	}
	move.Copy(out, 0, x, 0, axes)
}

func depthBlocksShape(s *op.Infer) error {
	height, depth := 1, 3
	switch format := s.Str("data_format"); format {
	case "NCHW":
		height, depth = 2, 1
	case "NCHW_VECT_C":
		return status.Invalidf("data_format %s is not supported", format)
	}
	dims, block := slices.Clone(s.WithRank(0, 4)), s.Int("block_size")
	if fromSpace(s.Node) {
		dims[height], dims[height+1] = divide("the height", dims[height], block), divide("the width", dims[height+1], block)
		dims[depth] = times(dims[depth], times(block, block))
	} else {
		dims[height], dims[height+1] = times(dims[height], block), times(dims[height+1], block)
		dims[depth] = divide("the depth", dims[depth], times(block, block))
	}
	s.Set(0, dims...)
	return nil
}

func depthBlocks(c *op.Call) error {
	x, out, b := c.In[0], c.Output(0), c.Node.Int("block_size")
	d := out.Shape()
	if fromSpace(c.Node) {
		d = x.Shape()
	}
	if c.Node.Str("data_format") == "NCHW" {
		copyBlocks(c.Node, out, x, []int{d[0], d[1], d[2] / b, b, d[3] / b, b}, []int{0, 3, 5, 1, 2, 4})
	} else {
		copyBlocks(c.Node, out, x, []int{d[0], d[1] / b, b, d[2] / b, b, d[3]}, []int{0, 1, 3, 2, 4, 5})
	}
	return nil
}

func batchBlocksShape(s *op.Infer) error {
	var blocks []int
	last := s.NumInputs() - 1
	if last == 1 {
		s.Set(0, op.UnknownDims(len(s.WithRank(0, 4)))...)
		blocks = []int{s.Int("block_size"), s.Int("block_size")}
	} else {
		s.WithRank(1, 1)
		s.Set(0, op.UnknownDims(len(s.Dims(0)))...)
		blocks = s.ShapeValue(1)
	}
	dims, margins := slices.Clone(s.AtLeastRank(0, 1+len(blocks))), op.UnknownDims(2*len(blocks))
	if want := op.Dims(len(blocks), 2); !want.Compatible(s.Input(last)) {
		return status.Invalidf("%s must have shape %s, but has %s", s.InputName(last), want, s.Input(last))
	}
	if s.Input(last).Known() {
		margins = s.ShapeValue(last)
	}
	for i, block := range blocks {
		if block == 0 {
			return status.Invalidf("block_shape %v must be positive", blocks)
		}
		size, margin := dims[1+i], plus(margins[2*i], margins[2*i+1])
		if fromSpace(s.Node) {
			dims[0], dims[1+i] = times(dims[0], block), divide("a padded size", plus(size, margin), block)
			continue
		}
		dims[0], dims[1+i] = divide("the batch size", dims[0], block), op.Unknown
		if size = times(size, block); size != op.Unknown && margin != op.Unknown {
			if dims[1+i] = size - margin; margin > size {
				return status.Invalidf("cannot crop %d elements from the %d of axis %d", margin, size, 1+i)
			}
		}
	}
	s.Set(0, dims...)
	return nil
}

func batchBlocks(c *op.Call) error {
	x, out := c.In[0], c.Output(0)
	if out.Len() == 0 {
		return nil
	}
	blocks := []int{c.Node.Int("block_size"), c.Node.Int("block_size")}
	if len(c.In) == 3 {
		blocks = c.In[1].Ints()
	}
	margins, space, batch := c.In[len(c.In)-1].Ints(), out, x
	if fromSpace(c.Node) {
		space, batch = x, out
	}
	if !slices.ContainsFunc(margins, func(m int) bool { return m != 0 }) {
		shape, perm := splitIntoBlocks(space.Shape(), blocks)
		copyBlocks(c.Node, out, x, shape, perm)
		return nil
	}
	if fromSpace(c.Node) {
		out.Zero()
	}
	// Each position within a block has its own images in the batch, less what falls in the margins.
	inSpace, inBatch := dense.Strides(space.Shape()), dense.Strides(batch.Shape())
	axes := move.Axes(nil, batch.Shape())
	axes[0].N, axes[0].Src = space.Dim(0), inSpace[0]
	for position := range batch.Dim(0) / space.Dim(0) {
		to, from := position*space.Dim(0)*inBatch[0], 0
		for i, rest := len(blocks), position; i > 0; i-- {
			block := blocks[i-1]
			shift := rest%block - margins[2*i-2]
			first, end := ints.CeilDiv(max(-shift, 0), block), ints.CeilDiv(max(space.Dim(i)-shift, 0), block)
			axes[i].N, axes[i].Src = max(end-first, 0), block*inSpace[i]
			to, from, rest = to+first*inBatch[i], from+(first*block+shift)*inSpace[i], rest/block
		}
		if c.Check(); fromSpace(c.Node) {
			move.Copy(batch, to, space, from, axes)
		} else {
			move.Invert(axes)
			move.Copy(space, from, batch, to, axes)
			move.Invert(axes)
		}
	}
	return nil
}

// splitIntoBlocks splits each spatial axis into the block and the position within it, and returns that shape with the
// permutation that puts the positions before the batch.
func splitIntoBlocks(dims, blocks []int) (shape, perm []int) {
	m := len(blocks)
	shape, perm = append(make([]int, 0, 2*m+2), dims[0]), make([]int, 2*m+2)
	for i, block := range blocks {
		shape = append(shape, dims[1+i]/block, block)
		perm[i], perm[m+1+i] = 2*i+2, 2*i+1
	}
	perm[2*m+1] = 2*m + 1
	return append(shape, dense.Count(dims[1+m:])), perm
}
