package search

import (
	"slices"
	"sort"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	kernels := ordered{bound[float32], bound[float64], bound[int32], bound[int64], bound[uint64]}
	for _, name := range []string{"LowerBound", "UpperBound"} {
		op.Define(name, op.Def{Shape: boundShape, Kernel: kernels.pick, Saves: op.SavesNothing, Grad: op.NoGradient})
	}
	op.Define("Bucketize", op.Def{Shape: op.LikeInput(0), Kernel: bucketize, Saves: op.SavesNothing, Grad: op.NoGradient})
}

// countUpTo returns how many elements of sorted are not above v. That is all of them for NaN.
func countUpTo[T dense.Real](sorted []T, v T) int {
	return sort.Search(len(sorted), func(i int) bool { return v < sorted[i] })
}

// countBelow returns how many elements of sorted are below v. That is none for NaN.
func countBelow[T dense.Real](sorted []T, v T) int {
	return sort.Search(len(sorted), func(i int) bool {
		below := sorted[i] < v
		return !below
	})
}

func boundShape(s *op.Infer) error {
	values := s.WithRank(1, 2)
	s.Set(0, s.Same("the rows of sorted_inputs and values", s.WithRank(0, 2)[0], values[0]), values[1])
	return nil
}

func bound[T dense.Real](c *op.Call) error {
	count := countBelow[T]
	if c.Node.Op == "UpperBound" {
		count = countUpTo[T]
	}
	sorted, n, columns := input[T](c, 0), c.In[0].Dim(1), c.In[1].Dim(1)
	positions := op.Scratch[int64](c, c.In[1].Len())
	for i, v := range input[T](c, 1) {
		pace(c.Stop(), i)
		positions[i] = int64(count(sorted[i/columns*n:][:n], v))
	}
	setIndices(c.Output(0), positions)
	return nil
}

func bucketize(n *op.Node) (op.Kernel, error) {
	boundaries := n.Floats("boundaries")
	if !slices.IsSorted(boundaries) {
		return nil, status.Invalidf("boundaries %v must be sorted", boundaries)
	}
	if n.Type("T") == dense.Float64 {
		return bucketsOf(dense.Data[float64](dense.Of(boundaries).As(dense.Float64))), nil
	}
	return bucketsOf(boundaries), nil // integers are compared as float32, as in TensorFlow
}

func bucketsOf[T dense.Float](boundaries []T) op.Kernel {
	return func(c *op.Call) error {
		out := dense.Data[int32](c.Output(0))
		for i, v := range input[T](c, 0) {
			pace(c.Stop(), i)
			out[i] = int32(countUpTo(boundaries, v))
		}
		return nil
	}
}
