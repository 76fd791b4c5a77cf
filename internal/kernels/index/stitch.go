package index

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("DynamicPartition", op.Def{
		Shape: partitionShape, Kernel: op.Always(partition), Saves: op.SavesIndices, Grad: partitionGrad,
	})
	for _, name := range []string{"DynamicStitch", "ParallelDynamicStitch"} {
		op.Define(name, op.Def{
			Shape: stitchShape, Kernel: op.Always(stitch), Saves: op.SavesIndices,
			// As in TensorFlow, a slice that a later one replaces still gets a gradient.
			Grad: func(g *op.Backward) {
				n := len(g.Inputs) / 2
				for i := range n {
					g.Set(n+i, g.Op("GatherV2", g.Upstream(0), g.Input(i), g.Int32(0)))
				}
			},
		})
	}
}

func partitionShape(s *op.Infer) error {
	s.SetAll(append([]int{op.Unknown}, Trailing(s, 0, 1)...)...)
	return nil
}

func partition(c *op.Call) error {
	parts := op.Must(Rows(c, c.In[1], len(c.Out)))
	// A counting sort of the rows by their parts.
	rows, next := op.Scratch[int64](c, len(parts)), make([]int, len(c.Out)+1)
	for _, part := range parts {
		next[part+1]++
	}
	for i := range c.Out {
		next[i+1] += next[i]
	}
	for row, part := range parts {
		rows[next[part]] = int64(row)
		next[part]++
	}
	dims, start := slices.Clone(c.OutputDims(0)), 0
	for i, end := range next[:len(c.Out)] {
		dims[0] = end - start
		move.GatherRows(c.NewOutput(i, dims...), c.In[0], rows[start:end])
		start = end
	}
	return nil
}

func partitionGrad(g *op.Backward) {
	parts := g.Input(1)
	numbers := g.Op("Range", g.Int32(0), g.Op("Size", parts), g.Int32(1))
	inputs := g.Ops("DynamicPartition", g.Only("num_partitions"), g.ReshapeLike(numbers, parts), parts)
	for i := range g.Outputs {
		inputs = append(inputs, g.Upstream(i))
	}
	g.Set(0, g.ReshapeLike(g.Op("DynamicStitch", inputs...), g.Input(0)))
}

func stitchShape(s *op.Infer) error {
	var slice op.Shape
	n := s.NumInputs() / 2
	for i := range n {
		if !s.HasRank(i) || !s.HasRank(n+i) {
			continue
		}
		next := op.Dims(Trailing(s, n+i, i)...)
		if !slice.Compatible(next) {
			return status.Invalidf("the slices of data[%d] have shape %s, but earlier ones have %s", i, next, slice)
		}
		slice = slice.Merge(next)
	}
	if !slice.Ranked {
		return nil
	}
	s.Set(0, append([]int{op.Unknown}, slice.Dims...)...)
	rows := 0
	for i := range n {
		for _, row := range dense.Data[int32](s.Value(i)) {
			if row < 0 {
				return status.Invalidf("indices[%d] holds the negative index %d", i, row)
			}
			rows = max(rows, int(row)+1)
		}
	}
	s.Set(0, append([]int{rows}, slice.Dims...)...)
	return nil
}

func stitch(c *op.Call) error {
	out, n := c.ZeroOutput(0), len(c.In)/2
	for i := range n {
		if err := move.Scatter(move.Assign, out, c.In[n+i], Int64s(c, c.In[i]), dense.Count(out.Shape()[1:])); err != nil {
			return err
		}
	}
	return nil
}
