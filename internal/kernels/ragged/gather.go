package ragged

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("RaggedGather", op.Def{
		Shape: func(s *op.Infer) error {
			row := s.AtLeastRank(s.NumInputs()-2, 1)[1:]
			s.Set(s.NumOutputs()-1, append([]int{op.Unknown}, row...)...)
			return unknownSplits(s)
		},
		Kernel: op.Always(gather),
		Grad:   gatherGrad,
		Saves:  op.SavesIndices,
	})
}

func gather(c *op.Call) error {
	params, indices := input(c, len(c.In)-2), c.In[len(c.In)-1]
	nested := make([][]int, len(params.splits))
	for level := range nested {
		nested[level] = limit.Make[int](1 + indices.Len())[:1]
	}
	spans, total := make([][2]int, indices.Len()), 0 // of the values
	for i, start := range indices.Ints() {
		if start < 0 || start >= params.rows(0) {
			return status.Invalidf("index %d is %d, out of the range [0, %d)", i, start, params.rows(0))
		}
		end := start + 1
		for level, splits := range params.splits {
			if n := len(nested[level]) + end - start; n > cap(nested[level]) {
				op.Must(dense.CheckShape(dense.Int64, []int{n}))
			}
			nested[level] = appendRows(nested[level], splits[start:end+1])
			start, end = splits[start], splits[end]
		}
		spans[i], total = [2]int{start, end}, total+end-start
	}
	if indices.Rank() == 0 {
		nested = nested[1:]
	}
	out, width, at := c.NewOutput(len(c.Out)-1, withRows(params.values, total)...), rowSize(params.values), 0
	for _, span := range spans {
		n := (span[1] - span[0]) * width
		dense.Copy(out, at, params.values, span[0]*width, n)
		at += n
	}
	return setSplits(c, append(uniformSplits(indices.Shape()), nested...))
}

func gatherGrad(g *op.Backward) {
	values, last := len(g.Inputs)-2, len(g.Outputs)-1
	inputs := slices.Clone(g.Inputs)
	inputs[values] = rowNumbers(g, inputs[values])
	g.SetSparse(values, g.Upstream(last), g.Ops("RaggedGather", g.Only("OUTPUT_RAGGED_RANK"), inputs...)[last])
}
