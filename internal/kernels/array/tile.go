package array

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("Tile", op.Def{
		Shape: tileShape(times), Kernel: op.Always(tile), Saves: op.SavesIndices, Grad: tileGrad,
	})
	op.Define("TileGrad", op.Def{
		Shape: tileShape(func(size, multiple int) int {
			if multiple == 0 {
				op.Failf("multiples must be positive")
			}
			return divide("a size of the input", size, multiple)
		}),
		Kernel: op.Always(func(c *op.Call) error {
			return fold(c, make([]int, 2*c.In[0].Rank()), func(axis, i int) int { return i % c.OutputDims(0)[axis] })
		}),
		Saves: op.SavesIndices,
		Grad:  func(g *op.Backward) { g.Set(0, g.Op("Tile", g.Upstream(0), g.Input(1))) },
	})
	op.Define("BroadcastTo", op.Def{
		Shape: broadcastToShape, Kernel: op.Always(broadcastTo), Saves: op.SavesNothing,
		Grad: func(g *op.Backward) { g.SetBroadcast(0, g.Upstream(0)) },
	})
}

func tileShape(resize func(size, multiple int) int) func(*op.Infer) error {
	return func(s *op.Infer) error {
		from, dims := perAxis(s, "multiples", s.WithRank(1, 1)[0])
		for i, multiple := range s.ShapeValue(1) {
			dims[i] = resize(from[i], multiple)
		}
		return nil
	}
}

func tile(c *op.Call) error {
	var input axesRoom
	var room [2 * move.MaxAxes]move.Axis
	axes := room[:0]
	for i, a := range move.Axes(input[:0], c.In[0].Shape()) {
		axes = append(axes, move.Axis{N: c.In[1].Int(i)}, a)
	}
	setStrided(c, 0, c.OutputDims(0), c.In[0], 0, axes)
	return nil
}

// tileGrad splits each axis into the tile and the position within it, and sums over the tiles.
func tileGrad(g *op.Backward) {
	pairs := g.OpWith("Pack", op.Attrs{"axis": 1}, int32Of(g, 1), g.ShapeOf(g.Input(0)))
	dims := g.Op("Reshape", pairs, g.Int32s(-1))
	tiles := g.Op("Range", g.Int32(0), g.Op("Size", dims), g.Int32(2))
	g.Set(0, g.Op("Sum", g.Op("Reshape", g.Upstream(0), dims), tiles))
}

// fold adds each element of the input to the output, at the position that target gives along each axis. Those after
// the first of each pair of paddings are the output's, in order.
func fold(c *op.Call, paddings []int, target func(axis, i int) int) error {
	x := c.In[0]
	if x.Len() == 0 || slices.Contains(c.OutputDims(0), 0) {
		c.ZeroOutput(0)
		return nil
	}
	for axis, size := range c.OutputDims(0) {
		dims := slices.Clone(x.Shape())
		if dims[axis] == size {
			continue
		}
		rows := op.Scratch[int64](c, dense.Count(dims[:axis+1]))
		n, first, width := dims[axis], paddings[2*axis], x.Len()/len(rows)
		for i := range rows {
			switch {
			case i >= n:
				rows[i] = rows[i-n] + int64(size)&^(rows[i-n]>>63)
			case i >= first && i < first+size:
				rows[i] = -1
			default:
				rows[i] = int64(target(axis, i))
			}
		}
		dims[axis] = size
		sum := c.Temp(x.DType(), dims...)
		move.Copy(sum, 0, x, first*width, []move.Axis{
			{N: len(rows) / n, Dst: size * width, Src: n * width}, {N: size * width, Dst: 1, Src: 1},
		})
		if err := move.Scatter(move.Add, sum, x, rows, width); err != nil {
			return err
		}
		x = sum
	}
	c.SetOutput(0, x)
	return nil
}

func broadcastToShape(s *op.Infer) error {
	s.WithRank(1, 1)
	dims := s.ShapeValue(1)
	s.Set(0, dims...)
	from := s.Dims(0)
	for i, d := range from {
		j := i + len(dims) - len(from)
		if j < 0 || (d != 1 && !op.CompatibleDims(d, dims[j])) {
			return status.Invalidf("cannot broadcast %s to %s", s.Input(0), dense.FormatShape(dims))
		}
		if d > 1 {
			dims[j] = d
		}
	}
	return nil
}

// broadcastSrc sets the Src steps that broadcast an array of the given shape over the axes, if that can be done.
func broadcastSrc(axes []move.Axis, shape []int) bool {
	step := 1
	for i := len(axes) - 1; i >= 0; i-- {
		switch j := i + len(shape) - len(axes); {
		case j < 0 || shape[j] == 1:
			axes[i].Src = 0
		case shape[j] == axes[i].N:
			axes[i].Src = step
			step *= shape[j]
		default:
			return false
		}
	}
	return len(shape) <= len(axes)
}

func broadcastTo(c *op.Call) error {
	var room axesRoom
	axes := move.Axes(room[:0], c.OutputDims(0))
	broadcastSrc(axes, c.In[0].Shape())
	setStrided(c, 0, c.OutputDims(0), c.In[0], 0, axes)
	return nil
}
