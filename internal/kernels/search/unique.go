package search

import (
	"math/bits"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, name := range []string{"Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2"} {
		op.Define(name, op.Def{Shape: uniqueShape, Kernel: op.Always(unique), Saves: op.SavesNothing})
	}
	op.Define("ListDiff", op.Def{
		Shape: func(s *op.Infer) error {
			s.WithRank(0, 1)
			s.WithRank(1, 1)
			s.Set(0, op.Unknown)
			s.Set(1, op.Unknown)
			return nil
		},
		Kernel: op.Always(listDiff), Saves: op.SavesNothing,
	})
}

// classifySlices is classify for the slices of x along an axis.
func classifySlices(c *op.Call, x dense.Tensor, axis int) []int64 {
	elements, n := classify(c, x), x.Dim(axis)
	if len(elements) == n {
		return elements
	}
	// A slice is known by the numbers of its elements.
	outer, inner := dense.Count(x.Shape()[:axis]), dense.Count(x.Shape()[axis+1:])
	table := c.Temp(dense.Int64, n, outer*inner)
	move.Copy(table, 0, dense.Of(elements), 0, []move.Axis{
		{N: n, Dst: outer * inner, Src: inner}, {N: outer, Dst: inner, Src: n * inner}, {N: inner, Dst: 1, Src: 1},
	})
	if each := bits.Len64(uint64(max(fold.All(fold.Max, elements), 1))); outer*inner <= 63/each { // they fit in one
		keys, numbers := op.Scratch[int64](c, n), dense.Data[int64](table)
		for i := range keys {
			keys[i] = 0
			for _, id := range numbers[i*outer*inner:][:outer*inner] {
				keys[i] = keys[i]<<each | id
			}
		}
		return classify(c, dense.Of(keys))
	}
	keys := c.Temp(dense.String, n)
	for i := range n {
		pace(c.Stop(), i)
		dense.Data[string](keys)[i] = string(table.Row(i).Bytes())
	}
	return classify(c, keys)
}

func uniqueShape(s *op.Infer) error {
	for i := 1; i < s.NumOutputs(); i++ {
		s.Set(i, op.Unknown)
	}
	if s.NumInputs() == 1 || s.WithRank(1, 1)[0] == 0 {
		s.Set(0, op.Unknown)
		s.Set(1, s.WithRank(0, 1)...)
		return nil
	}
	dims := slices.Clone(s.Dims(0))
	s.Set(0, op.UnknownDims(len(dims))...)
	axis := s.Axis(s.IntValue(1), len(dims))
	s.Set(1, dims[axis])
	dims[axis] = op.Unknown
	s.Set(0, dims...)
	return nil
}

func unique(c *op.Call) error {
	x, axis := c.In[0], slices.Index(c.OutputDims(0), op.Unknown)
	ids := classifySlices(c, x, axis)
	// Going backwards leaves the first position of each number.
	firsts := op.Scratch[int64](c, int(max(fold.All(fold.Max, ids), -1))+1)
	for i := len(ids) - 1; i >= 0; i-- {
		firsts[ids[i]] = int64(i)
	}
	dims := slices.Clone(x.Shape())
	dims[axis] = len(firsts)
	move.Gather(c.NewOutput(0, dims...), x, firsts, move.Gathering{
		Batches: 1, Outer: dense.Count(dims[:axis]), Limit: len(ids), Width: dense.Count(dims[axis+1:]),
	})
	setIndices(c.Output(1), ids)
	if len(c.Out) == 3 {
		counts := op.Scratch[int64](c, len(firsts))
		clear(counts)
		for _, id := range ids {
			counts[id]++
		}
		setIndices(c.NewOutput(2, len(counts)), counts)
	}
	return nil
}

func listDiff(c *op.Call) error {
	x, y := c.In[0], c.In[1]
	both := c.Temp(x.DType(), y.Len()+x.Len())
	dense.Copy(both, 0, y, 0, y.Len())
	dense.Copy(both, y.Len(), x, 0, x.Len())
	ids, lastInY := classify(c, both), int64(-1)
	if y.Len() > 0 {
		lastInY = slices.Max(ids[:y.Len()])
	}
	var kept []int64
	for i, id := range ids[y.Len():] {
		if id > lastInY {
			kept = append(kept, int64(i))
		}
	}
	move.GatherRows(c.NewOutput(0, len(kept)), x, kept)
	setIndices(c.NewOutput(1, len(kept)), kept)
	return nil
}
