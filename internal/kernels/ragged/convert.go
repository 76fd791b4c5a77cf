package ragged

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("RaggedTensorToSparse", op.Def{
		Shape: func(s *op.Infer) error {
			dims := s.AtLeastRank(s.NumInputs()-1, 1)
			n, rank := dense.Count(dims), s.NumInputs()-1+len(dims)
			s.Set(0, n, rank)
			s.Set(1, n)
			s.Set(2, rank)
			return nil
		},
		Kernel: op.Always(toSparse),
		Grad: func(g *op.Backward) {
			values := len(g.Inputs) - 1
			g.Set(values, g.ReshapeLike(g.Upstream(1), g.Input(values)))
		},
		Saves: op.SavesNothing,
	})
	op.Define("RaggedTensorToTensor", op.Def{
		Shape: toDenseShape, Kernel: op.Always(toDense), Grad: toDenseGrad, Saves: op.SavesIndices,
	})
}

func toSparse(c *op.Call) error {
	t := input(c, len(c.In)-1)
	shape := []int{t.rows(0)}
	for _, splits := range t.splits {
		shape = append(shape, rows.Longest(splits))
	}
	rows.Coordinates(c.Output(0), append(t.splits, uniformSplits(t.values.Shape())...)...)
	c.SetOutput(1, t.values.Reshape([]int{t.values.Len()}))
	rows.SetInts(c, 2, append(shape, t.values.Shape()[1:]...))
	return nil
}

// The kinds of tensor that say how values are cut into rows.
const (
	firstDimSize = "FIRST_DIM_SIZE"
	rowSplits    = "ROW_SPLITS"
	valueRowIDs  = "VALUE_ROWIDS"

	firstPartition = 3 // the input
)

// partitionKinds returns the kind of partition of each ragged axis, which are the node's last inputs.
func partitionKinds(n *op.Node) []string {
	all := n.Strs("row_partition_types")
	kinds := all
	if len(all) > 0 && all[0] == firstDimSize {
		kinds = all[1:]
	}
	if len(all) != len(n.InTypes)-firstPartition || len(kinds) == 0 || all[0] == valueRowIDs ||
		slices.ContainsFunc(kinds, func(kind string) bool { return kind != rowSplits && kind != valueRowIDs }) {
		op.Failf("row_partition_types %q do not describe %d tensors that start with %s or %s and go on "+
			"with %[4]s or %s", all, len(n.InTypes)-firstPartition, firstDimSize, rowSplits, valueRowIDs)
	}
	return kinds
}

// denseShape returns the output's shape, with op.Unknown for the sizes that the partitions decide. A scalar for the
// shape leaves them all to the partitions.
func denseShape(raggedRank int, wanted dense.Tensor, row []int) []int {
	shape := append(op.UnknownDims(1+raggedRank), row...)
	if wanted.Rank() == 0 && wanted.Int(0) == op.Unknown {
		return shape
	}
	given := op.Dims(wanted.Ints()...)
	if wanted.Rank() != 1 || !given.Compatible(op.Dims(shape...)) || slices.Min(given.Dims) < op.Unknown {
		op.Failf("shape %s does not fit a ragged tensor of shape %s", wanted, dense.FormatShape(shape))
	}
	return given.Merge(op.Dims(shape...)).Dims
}

func toDenseShape(s *op.Infer) error {
	rank, row := len(partitionKinds(s.Node)), s.AtLeastRank(1, 1)[1:]
	s.Set(0, append(op.UnknownDims(1+rank), row...)...)
	if both := s.Broadcast(row, s.Dims(2)); !op.Dims(both...).Compatible(op.Dims(row...)) {
		return status.Invalidf("default_value %s does not broadcast to values of shape %s", s.Input(2), op.Dims(row...))
	}
	s.Set(0, denseShape(rank, s.Value(0), row)...)
	return nil
}

// A run is the items of one row, from start to end in their level of a ragged tensor.
type run struct{ row, start, end int }

// runsOf reads a partition into the given number of rows, of at most the given number of items, and counts the items.
func runsOf(c *op.Call, kind string, t dense.Tensor, n, most int) (runs []run, items int) {
	if kind == rowSplits {
		splits := op.Must(rows.Splits(t, op.Unknown))
		if items = splits[len(splits)-1]; len(splits)-1 > n || items > most {
			op.Failf("row splits %s do not fit %d rows of %d items in all", t, n, most)
		}
		runs = limit.Make[run](len(splits) - 1)
		for row := range runs {
			runs[row] = run{row, splits[row], splits[row+1]}
		}
		return runs, items
	}
	ids := dense.Data[int64](c.Convert(t, dense.Int64))
	for start := 0; start < len(ids); start = items {
		if ids[start] < 0 || ids[start] >= int64(n) || len(ids) > most {
			op.Failf("row ids %s do not fit %d rows of %d items in all", t, n, most)
		}
		for items < len(ids) && ids[items] == ids[start] {
			items++
		}
		runs = append(runs, run{int(ids[start]), start, items})
	}
	return runs, items
}

// layOut returns the runs of each level, and fills in the open sizes of shape.
func layOut(c *op.Call, shape []int) [][]run {
	kinds := partitionKinds(c.Node)
	partitions, n := c.In[len(c.In)-len(kinds):], c.In[firstPartition].Len()-1
	if first := c.In[firstPartition]; len(kinds) < len(c.In)-firstPartition {
		if first.Len() != 1 || first.Int(0) < 0 {
			op.Failf("the number of rows must be one count, but is %s", first)
		}
		n = first.Int(0)
	}
	if shape[0] == op.Unknown {
		shape[0] = n
	}
	levels := make([][]run, len(kinds))
	for level, kind := range kinds {
		most, widest := c.In[1].Dim(0), 0
		if level+1 < len(kinds) {
			most = math.MaxInt // an inner level of row ids does not say how many rows it has
		}
		levels[level], n = runsOf(c, kind, partitions[level], n, most)
		for _, r := range levels[level] {
			widest = max(widest, r.end-r.start)
		}
		if shape[1+level] == op.Unknown {
			shape[1+level] = widest
		}
	}
	return levels
}

func toDense(c *op.Call) error {
	values, fallback, shape := c.In[1], c.In[2], slices.Clone(c.OutputDims(0))
	levels := layOut(c, shape)
	out, width := c.NewOutput(0, shape...), rowSize(values)
	if out.Len() == 0 {
		return nil
	}
	if fallback.Len() != 1 && fallback.Len() != width {
		from := limit.Make[int](width)
		for i := range from {
			from[i] = rows.Source(i, values.Shape()[1:], fallback.Shape())
		}
		fallback = c.Temp(out.DType(), width)
		rows.Take(fallback, c.In[2], from, 1)
	}
	rows.Fill(out, fallback)
	var parents []int // the row of the output for each item of the level before, or -1 if it is cut off
	for level, runs := range levels {
		var targets []int
		size, last := shape[1+level], level == len(levels)-1
		if !last && len(runs) > 0 {
			targets = limit.Make[int](runs[len(runs)-1].end)
		}
		for _, r := range runs {
			if level > 0 {
				r.row = parents[r.row]
			}
			kept := min(r.end-r.start, size)
			if r.row < 0 || (level == 0 && r.row >= shape[0]) {
				kept = 0
			}
			if last && kept > 0 {
				dense.Copy(out, r.row*size*width, values, r.start*width, kept*width)
			}
			for i := 0; !last && r.start+i < r.end; i++ {
				if targets[r.start+i] = r.row*size + i; i >= kept {
					targets[r.start+i] = -1
				}
			}
		}
		parents = targets
	}
	return nil
}

func toDenseGrad(g *op.Backward) {
	upstream, values := g.Upstream(0), g.Input(1)
	outer := g.Op("Slice", g.ShapeOf(upstream), g.Int32s(0), g.Int32s(1+len(partitionKinds(g.Node))))
	inputs := append([]op.Value{outer, rowNumbers(g, values), g.Int32(-1)}, g.Inputs[firstPartition:]...)
	sources := g.OpWith("RaggedTensorToTensor", g.Only("row_partition_types"), inputs...)
	// A sum over segments skips negative ids: first those of the padding, then those of the values.
	if g.Wants(1) {
		g.Set(1, g.Op("UnsortedSegmentSum", upstream, sources, rowCount(g, values)))
	}
	if g.Wants(2) {
		g.SetBroadcast(2, g.Op("UnsortedSegmentSum", upstream, g.Sub(g.Int32(-1), sources), g.Int32(1)))
	}
}
