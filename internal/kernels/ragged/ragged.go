// Package ragged defines the ops on ragged tensors, which are flat values and a list of row splits for each ragged
// axis, outermost first. Crosses, counts and filling empty rows are with their twins in package sparse.
package ragged

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

// tensor is a ragged tensor whose splits have been checked. With none it is just its values.
type tensor struct {
	splits [][]int
	values dense.Tensor
}

// input returns the ragged tensor whose splits are the first inputs, and whose values are the given one. It ends the
// kernel if they do not fit together.
func input(c *op.Call, values int) tensor {
	t := tensor{make([][]int, values), c.In[values]}
	for level := values - 1; level >= 0; level-- {
		t.splits[level] = op.Must(rows.Splits(c.In[level], t.rows(level+1)))
	}
	return t
}

// rows returns the number of rows at a level. The level after the last splits is that of the values.
func (t tensor) rows(level int) int {
	if level < len(t.splits) {
		return len(t.splits[level]) - 1
	}
	return t.values.Dim(0)
}

// cut returns rows [start, end) of the given level, as a tensor that shares t's values.
func (t tensor) cut(level, start, end int) tensor {
	var part tensor
	for _, splits := range t.splits[level:] {
		part.splits = append(part.splits, appendRows([]int{0}, splits[start:end+1]))
		start, end = splits[start], splits[end]
	}
	part.values = t.values.Slice(start*rowSize(t.values), withRows(t.values, end-start))
	return part
}

// appendRows appends to dst rows with the lengths of those that splits cuts.
func appendRows(dst, splits []int) []int {
	shift := dst[len(dst)-1] - splits[0]
	for _, split := range splits[1:] {
		dst = append(dst, split+shift)
	}
	return dst
}

// uniformSplits returns the splits that give a flat list the shape dims.
func uniformSplits(dims []int) (splits [][]int) {
	for axis := 1; axis < len(dims); axis++ {
		splits = append(splits, rows.Uniform(dense.Count(dims[:axis]), dims[axis]))
	}
	return splits
}

func rowSize(t dense.Tensor) int { return dense.Count(t.Shape()[1:]) }

// withRows returns the shape of t with another first dimension.
func withRows(t dense.Tensor, n int) []int { return append([]int{n}, t.Shape()[1:]...) }

// setSplits makes the splits all outputs but the last.
func setSplits(c *op.Call, splits [][]int) error {
	if len(splits) != len(c.Out)-1 {
		return status.Invalidf("the result has ragged rank %d, but the attributes say %d", len(splits), len(c.Out)-1)
	}
	for i, level := range splits {
		rows.SetInts(c, i, level)
	}
	return nil
}

// unknownSplits gives all outputs but the last the shape of a vector.
func unknownSplits(s *op.Infer) error {
	for i := range s.NumOutputs() - 1 {
		s.Set(i, op.Unknown)
	}
	return nil
}

// rowCount emits the first dimension of v, as an int32 scalar.
func rowCount(g *op.Backward, v op.Value) op.Value {
	return g.Op("GatherV2", g.ShapeOf(v), g.Int32(0), g.Int32(0))
}

// rowNumbers emits the vector 0, 1, ... with an element for each row of v. Running an op on it in place of v shows
// where the op puts each row.
func rowNumbers(g *op.Backward, v op.Value) op.Value {
	return g.Op("Range", g.Int32(0), rowCount(g, v), g.Int32(1))
}
