package search

import (
	"math/bits"
	"slices"
	"sort"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/order"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	kernels := ordered{bound[float32], bound[float64], bound[int32], bound[int64], bound[uint64]}
	for _, name := range []string{"LowerBound", "UpperBound"} {
		op.Define(name, op.Def{Shape: boundShape, Kernel: kernels.pick, Saves: op.SavesNothing, Grad: op.NoGradient})
	}
	op.Define("Bucketize", op.Def{Shape: op.LikeInput(0), Kernel: bucketize, Saves: op.SavesNothing, Grad: op.NoGradient})
}

// A list is rows of n elements, in which values are looked up. It has keys if the rows are indeed sorted.
type list[T dense.Real] struct {
	elements []T
	keys     []uint64
	n        int
}

// index gives the list its keys, if it is sorted, in memory from room.
func (l *list[T]) index(room func(n int) []uint64) {
	for row := 0; row < len(l.elements); row += l.n {
		if !order.Sorted(l.elements[row:][:l.n]) {
			return
		}
	}
	l.keys = room(len(l.elements))
	order.Keys(l.keys, 1, l.elements)
}

// locate is [order.Locate] for any list, with a row for each so many values. Without keys it probes as TensorFlow does.
func locate[T dense.Real, I int32 | int64](c *op.Call, dst []I, l *list[T], values []T, each int, lower bool) {
	c.For(len(dst), team.Grain(2*bits.Len(uint(l.n))), func(lo, hi int) {
		var end int
		for ; lo < hi; lo = end {
			row := lo / each * l.n
			if end = min(hi, (lo/each+1)*each); l.keys != nil {
				order.Locate(dst[lo:end], l.keys[row:][:l.n], values[lo:end], lower)
				continue
			}
			for i, v := range values[lo:end] {
				dst[lo+i] = I(sort.Search(l.n, func(j int) bool {
					if below := l.elements[row+j] < v; lower {
						return !below
					}
					return v < l.elements[row+j]
				}))
			}
		}
	})
}

func boundShape(s *op.Infer) error {
	values := s.WithRank(1, 2)
	s.Set(0, s.Same("the rows of sorted_inputs and values", s.WithRank(0, 2)[0], values[0]), values[1])
	return nil
}

func bound[T dense.Real](c *op.Call) error {
	l, values, each := &list[T]{elements: input[T](c, 0), n: c.In[0].Dim(1)}, input[T](c, 1), c.In[1].Dim(1)
	if each >= 16 && 16*each >= l.n { // enough values to repay it
		l.index(func(n int) []uint64 { return op.Scratch[uint64](c, n) })
	}
	if out, lower := c.Output(0), c.Node.Op == "LowerBound"; out.DType() == dense.Int32 {
		locate(c, dense.Data[int32](out), l, values, each, lower)
	} else {
		locate(c, dense.Data[int64](out), l, values, each, lower)
	}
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
	l := &list[T]{elements: boundaries, n: len(boundaries)}
	l.index(func(n int) []uint64 { return make([]uint64, n) })
	return func(c *op.Call) error {
		locate(c, dense.Data[int32](c.Output(0)), l, input[T](c, 0), c.In[0].Len(), false)
		return nil
	}
}
