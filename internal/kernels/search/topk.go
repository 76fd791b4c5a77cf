package search

import (
	"bytes"
	"math"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/order"
	"github.com/runnel-ml/runnel/internal/compute/vec"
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

// rank returns the positions of the k highest ranking elements in each row of input 0, or else of the lowest of those.
// The earlier of equal elements ranks higher, and NaN ranks lowest.
func rank[T dense.Real](c *op.Call, k int, all bool) []int64 {
	if n := c.In[0].Dim(-1); unsafe.Sizeof(T(0)) == 4 && uint64(n) <= math.MaxUint32 {
		return rankBy[uint32, T](c, k, all)
	}
	return rankBy[uint64, T](c, k, all)
}

func rankBy[W order.Word, T dense.Real](c *op.Call, k int, all bool) []int64 {
	x, n, keep := input[T](c, 0), c.In[0].Dim(-1), 1
	if all {
		keep = k
	}
	positions := op.Scratch[int64](c, len(x)/n*keep)
	byLanes := len(x)/n >= 16 && order.SuitsLanes[T](k, n)
	grain := team.Grain(n/2 + 32*k)
	if byLanes {
		grain = (grain + 63) &^ 63
	}
	c.For(len(x)/n, grain, func(lo, hi int) {
		room, buffer := scratch.Get[W](2 * order.Room(k, n))
		defer buffer.Release()
		if byLanes {
			order.BestOfRows(positions[lo*keep:hi*keep], x[lo*n:], n, k, keep)
		}
		for row := lo; row < hi; row++ {
			if byLanes && positions[(row+1)*keep-1] >= 0 {
				continue
			}
			for i, e := range order.Best(c.Stop(), order.Entries(room), x[row*n:][:n], k, all)[k-keep:] {
				positions[row*keep+i] = int64(e.At)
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
		positions := rank[T](c, values.Dim(-1), true)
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
	pickFromRows(c.Output(0), c.In[0], rank[T](c, k, false))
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
	predictions, targets := dense.Data[float32](c.In[0]), index.Int64s(c, c.In[1])
	c.For(len(targets), team.Grain(n), func(lo, hi int) {
		marks, buffer := scratch.Get[byte](min(n, markedAtOnce))
		defer buffer.Release()
		for i := lo; i < hi; i++ {
			if row := predictions[i*n:][:n]; uint64(targets[i]) < uint64(n) {
				out[i] = fewerAbove(row, &row[targets[i]], k, marks)
			}
		}
	})
	return nil
}

const markedAtOnce = 1024

// fewerAbove reports whether a row is finite, and has fewer than k elements above a value. It overwrites marks.
func fewerAbove(row []float32, value *float32, k int, marks []byte) bool {
	if len(row) < 4*fold.ShortRow { // too short to repay the calls
		finite := true
		for _, v := range row {
			finite, k = finite && v*0 == 0, k-count(v > *value)
		}
		return finite && k > 0
	}
	less := vec.OpLess.Kernel(dense.Float32)
	for at := 0; at < len(row) && k > 0; at += len(marks) {
		n := min(len(marks), len(row)-at)
		less(unsafe.Pointer(&marks[0]), unsafe.Pointer(value), unsafe.Pointer(&row[at]), nil, n, 1)
		k -= bytes.Count(marks[:n], []byte{1})
	}
	return k > 0 && fold.All(fold.Max, row) <= math.MaxFloat32 && fold.All(fold.Min, row) >= -math.MaxFloat32
}
