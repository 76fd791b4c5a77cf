package search

import (
	"cmp"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/kernels/index"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	kernels := ordered{topK[float32], topK[float64], topK[int32], topK[int64], topK[uint64]}
	for _, name := range []string{"TopK", "TopKV2"} {
		op.Define(name, op.Def{
			Shape: topKShape, Kernel: kernels.pick, Saves: op.SavesOutputs,
			Grad: func(g *op.Backward) { index.GatherGradient(g, g.ShapeOf(g.Input(0)), g.Output(1), g.Int32(-1), -1) },
		})
	}
	op.Define("NthElement", op.Def{
		Shape: nthShape, Grad: nthGrad,
		Kernel: ordered{nth[float32], nth[float64], nth[int32], nth[int64], nth[uint64]}.pick,
	})
	for _, name := range []string{"InTopK", "InTopKV2"} {
		op.Define(name, op.Def{Shape: inTopKShape, Kernel: op.Always(inTopK), Saves: op.SavesNothing, Grad: op.NoGradient})
	}
}

func topKShape(s *op.Infer) error {
	k := s.Int("k")
	if s.NumInputs() == 2 {
		s.Scalars(1)
		if k = op.Unknown; s.HasValue(1) {
			k = s.ShapeValue(1)[0]
		}
	}
	dims := slices.Clone(s.AtLeastRank(0, 1))
	n := dims[len(dims)-1]
	if n != op.Unknown && k > n {
		return status.Invalidf("k is %d, but the last axis has only %d elements", k, n)
	}
	if dtype := s.OutTypes[1]; dtype.Size() < 8 && n > 1<<(8*dtype.Size()-1) {
		return status.Invalidf("%s cannot index %d elements", dtype, n)
	}
	dims[len(dims)-1] = k
	s.Set(0, dims...)
	s.Set(1, dims...)
	return nil
}

// candidate is an element of a row.
type candidate[T dense.Real] struct {
	value T
	at    int
}

// behind reports whether a ranks below b. The earlier of equal elements ranks higher, and NaN ranks lowest.
func (a candidate[T]) behind(b candidate[T]) bool {
	return cmp.Less(a.value, b.value) || (a.at > b.at && !cmp.Less(b.value, a.value))
}

// sink restores a heap, which has the lowest rank on top, after element i has changed.
func sink[T dense.Real](heap []candidate[T], i int) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && heap[child+1].behind(heap[child]) {
			child++
		}
		if !heap[child].behind(heap[i]) {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}

// selectBest fills best with the highest ranking elements of row, in order.
func selectBest[T dense.Real](stop team.Stop, best []candidate[T], row []T) {
	k := len(best)
	for i := k - 1; i >= 0; i-- {
		pace(stop, i)
		best[i] = candidate[T]{row[i], i}
		sink(best, i)
	}
	for i, lowest := k, best[0].value; i < len(row); i++ {
		v := row[i]
		if v <= lowest || !cmp.Less(lowest, v) { // the first test settles all but NaN
			continue
		}
		pace(stop, i)
		best[0] = candidate[T]{v, i}
		sink(best, 0)
		lowest = best[0].value
	}
	for end := k - 1; end > 0; end-- {
		pace(stop, end)
		best[0], best[end] = best[end], best[0]
		sink(best[:end], 0)
	}
}

// rank returns the positions of the last keep of the k highest ranking elements in each row of input 0.
func rank[T dense.Real](c *op.Call, k, keep int) []int64 {
	x, n := input[T](c, 0), c.In[0].Dim(-1)
	positions := op.Scratch[int64](c, len(x)/n*keep)
	c.For(len(x)/n, team.Grain(n+8*k), func(lo, hi int) {
		best := make([]candidate[T], k)
		for row := lo; row < hi; row++ {
			selectBest(c.Stop(), best, x[row*n:][:n])
			for i, b := range best[k-keep:] {
				positions[row*keep+i] = int64(b.at)
			}
		}
	})
	return positions
}

// pickFromRows fills out with the elements at the given positions in each row of x.
func pickFromRows(out, x dense.Tensor, positions []int64) {
	move.Gather(out, x, positions, move.Gathering{Batches: x.Len() / x.Dim(-1), Outer: 1, Limit: x.Dim(-1), Width: 1})
}

// topK always sorts, which is one of the orders that sorted=false allows.
func topK[T dense.Real](c *op.Call) error {
	if values, indices := c.Output(0), c.Output(1); values.Len() > 0 {
		positions := rank[T](c, values.Dim(-1), values.Dim(-1))
		pickFromRows(values, c.In[0], positions)
		setIndices(indices, positions)
	}
	return nil
}

func nthShape(s *op.Infer) error {
	s.Scalars(1)
	dims := s.AtLeastRank(0, 1)
	last := len(dims) - 1
	s.Set(0, dims[:last]...)
	if n := s.IntValue(1); n < 0 || (dims[last] != op.Unknown && n >= dims[last]) {
		return status.Invalidf("n is %d, but the last axis has %d elements", n, dims[last])
	}
	return nil
}

func nth[T dense.Real](c *op.Call) error {
	k := c.In[0].Dim(-1) - c.In[1].Int(0)
	if c.Node.Bool("reverse") {
		k = c.In[1].Int(0) + 1
	}
	pickFromRows(c.Output(0), c.In[0], rank[T](c, k, 1))
	return nil
}

// nthGrad shares the gradient among the elements that equal the result.
func nthGrad(g *op.Backward) {
	x, last := g.Input(0), g.Int32(-1)
	chosen := g.Cast(g.Op("Equal", x, g.Op("ExpandDims", g.Output(0), last)), x.DType())
	share := g.Div(g.Upstream(0), g.Op("Sum", chosen, last))
	g.Set(0, g.Mul(chosen, g.Op("ExpandDims", share, last)))
}

func inTopKShape(s *op.Infer) error {
	if s.NumInputs() == 3 {
		s.Scalars(2)
	}
	s.Set(0, s.Same("the numbers of predictions and targets", s.WithRank(0, 2)[0], s.WithRank(1, 1)[0]))
	return nil
}

// inTopK answers no for a target that is out of range, and for a row whose predictions are not all finite.
func inTopK(c *op.Call) error {
	k, n, out := c.Node.Int("k"), c.In[0].Dim(1), dense.Data[bool](c.ZeroOutput(0))
	if len(c.In) == 3 {
		k = c.In[2].Int(0)
	}
	for i, target := range index.Int64s(c, c.In[1]) {
		if uint64(target) >= uint64(n) {
			continue
		}
		row, above, finite := dense.Data[float32](c.In[0])[i*n:][:n], 0, true
		for _, v := range row {
			if finite = finite && v*0 == 0; v > row[target] {
				above++
			}
		}
		out[i] = finite && above < k
	}
	return nil
}
