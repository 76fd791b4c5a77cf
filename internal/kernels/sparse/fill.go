package sparse

import (
	"bytes"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/kernels/index"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("SparseFillEmptyRows", op.Def{Shape: fillShape, Kernel: op.Always(fillEmptyRows), Grad: fillGrad})
	op.Define("RaggedFillEmptyRows", op.Def{Shape: raggedFillShape, Kernel: op.Always(fillEmptyRows), Grad: fillGrad})
	grad := op.Def{
		Shape: func(s *op.Infer) error {
			s.WithRank(1, 1)
			s.Set(0, s.WithRank(0, 1)...)
			s.Set(1)
			return nil
		},
		Kernel: func(n *op.Node) (op.Kernel, error) {
			if dtype := n.Type("T"); !dtype.IsFloat() && !dtype.IsInteger() && !dtype.IsComplex() {
				return nil, n.NoKernel("T")
			}
			return unfill, nil
		},
	}
	op.Define("SparseFillEmptyRowsGrad", grad)
	op.Define("RaggedFillEmptyRowsGrad", grad)
}

func fillShape(s *op.Infer) error {
	n, rank := triple(s, 0, 1, 2)
	if rank == 0 {
		return status.Invalidf("a sparse tensor of rank 0 has no rows")
	}
	s.Set(0, op.Unknown, rank)
	return filledShape(s, n)
}

func raggedFillShape(s *op.Infer) error {
	s.Scalars(2)
	s.Set(0, op.Unknown)
	return filledShape(s, s.Same("the numbers of row ids and values", s.WithRank(0, 1)[0], s.WithRank(1, 1)[0]))
}

func filledShape(s *op.Infer, n int) error {
	s.Scalars(3)
	s.Set(1, op.Unknown)
	s.Set(2, op.Unknown)
	s.Set(3, n)
	return nil
}

// fillEmptyRows also serves row ids, as indices with one column.
func fillEmptyRows(c *op.Call) error {
	indexShape := c.In[0].Shape()[1:]
	p := points{dense.Data[int64](c.In[0]), c.In[0].Dim(0), dense.Count(indexShape)}
	empty := dense.Data[bool](c.NewOutput(2, c.In[2].Int(0)))
	next := op.Scratch[int64](c, len(empty)) // first the length of each row, then where its next value goes
	clear(next)
	ordered := true
	for i, last := 0, int64(0); i < p.n; {
		row, start := p.flat[i*p.rank], i
		if row < 0 || row >= int64(len(empty)) {
			return status.Invalidf("value %d is in row %d, out of the range [0, %d)", i, row, len(empty))
		}
		for i < p.n && p.flat[i*p.rank] == row {
			i++
		}
		next[row] += int64(i - start)
		ordered, last = ordered && row >= last, row
	}
	total := 0
	for row, length := range next {
		empty[row], next[row] = length == 0, int64(total)
		total += max(int(length), 1)
	}
	moved := dense.Data[int64](c.Output(3))
	if ordered && total == p.n {
		for i := range moved {
			moved[i] = int64(i)
		}
		c.SetOutput(0, c.In[0])
		c.SetOutput(1, c.In[1])
		return nil
	}
	indices, values := c.NewOutput(0, append([]int{total}, indexShape...)...), c.NewOutput(1, total)
	out := points{dense.Data[int64](indices), total, p.rank}
	for row, at := range next {
		if empty[row] {
			clear(out.at(int(at)))
			out.at(int(at))[0] = int64(row)
		}
	}
	for i := range moved {
		at := &next[p.flat[i*p.rank]]
		moved[i] = *at
		*at++
	}
	rows.Fill(values, c.In[3])
	if err := move.Scatter(move.Assign, indices, c.In[0], moved, p.rank); err != nil {
		return err
	}
	return move.Scatter(move.Assign, values, c.In[1], moved, 1)
}

func fillGrad(g *op.Backward) {
	grads := g.Ops(g.Node.Op+"Grad", nil, g.Output(3), g.Upstream(1))
	g.Set(1, grads[0])
	g.Set(3, grads[1])
}

func unfill(c *op.Call) error {
	from, grad := dense.Data[int64](c.In[0]), c.In[1]
	if i := index.Outside(from, grad.Len()); i >= 0 {
		return status.Invalidf("reverse_index_map[%d] is %d, out of the range [0, %d)", i, from[i], grad.Len())
	}
	move.GatherRows(c.Output(0), grad, from)
	used := op.Scratch[uint8](c, grad.Len())
	clear(used)
	for _, at := range from {
		used[at] = 1
	}
	filled := op.Scratch[int64](c, bytes.Count(used, []byte{0}))
	for i, at := 0, -1; i < len(filled); i++ {
		at += 1 + bytes.IndexByte(used[at+1:], 0)
		filled[i] = int64(at)
	}
	terms := c.Temp(grad.DType(), len(filled))
	move.GatherRows(terms, grad, filled)
	if terms.DType().IsHalf() {
		terms = c.Convert(terms, dense.Float32)
	}
	sum := c.Temp(terms.DType())
	sum.Zero()
	clear(filled) // every term goes to row 0
	err := move.Scatter(move.Add, sum, terms, filled, 1)
	dense.Convert(c.Output(1), sum)
	return err
}
