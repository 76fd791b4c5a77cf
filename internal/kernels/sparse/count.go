package sparse

import (
	"maps"
	"slices"
	"sort"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

// sample is a list of values to count, each in one of some rows.
type sample struct {
	values, weights dense.Tensor
	batch           []int // [] if there are no rows to tell apart, and else their number
	row             func(i int) int
}

func init() {
	for name, read := range map[string]func(*op.Call) sample{
		"SparseBincount": sparseSample, "RaggedBincount": raggedSample,
	} {
		op.Define(name, op.Def{
			Shape: bincountShape,
			Widen: op.Ints,
			Kernel: op.ByType("T", op.Kernels{
				dense.Float32: bincount[float32](read), dense.Float64: bincount[float64](read),
				dense.Int64: bincount[int64](read),
			}),
		})
	}
	for name, read := range map[string]func(*op.Call) sample{
		"SparseCountSparseOutput": sparseSample, "RaggedCountSparseOutput": raggedSample,
		"DenseCountSparseOutput": denseSample,
	} {
		op.Define(name, op.Def{
			Shape: func(s *op.Infer) error {
				setTriple(s, op.Unknown, op.Unknown)
				if name == "SparseCountSparseOutput" {
					triple(s, 0, 1, 2)
				}
				return nil
			},
			Widen: op.Ints | op.Floats,
			Kernel: op.ByType("output_type", op.Kernels{
				dense.Float64: countSparse[float64](read), dense.Int64: countSparse[int64](read),
			}),
		})
	}
}

func bincountShape(s *op.Infer) error {
	size := s.NumInputs() - 2
	s.Scalars(size)
	if s.Op == "RaggedBincount" {
		s.Set(0, rows.Plus(s.WithRank(0, 1)[0], -1), s.ShapeValue(size)[0])
	} else if _, rank := triple(s, 0, 1, 2); rank == 1 {
		s.Set(0, s.ShapeValue(size)...)
	} else if rank > 1 {
		s.Set(0, s.ShapeValue(2)[0], s.ShapeValue(size)[0])
	}
	return nil
}

// sampleOf returns the sample whose values are the given input and whose weights are the last.
func sampleOf(c *op.Call, input int, batch []int, row func(int) int) sample {
	s := sample{c.In[input], c.In[len(c.In)-1], batch, row}
	if s.weights.Len() > 0 && s.weights.Len() != s.values.Len() {
		op.Failf("there are %d weights for %d values", s.weights.Len(), s.values.Len())
	}
	if i := slices.IndexFunc(dense.Data[int64](s.values), func(v int64) bool { return v < 0 }); i >= 0 {
		op.Failf("value %d is %d, and cannot be negative", i, s.values.Int(i))
	}
	if len(batch) == 0 {
		s.row = func(int) int { return 0 }
	}
	return s
}

func sparseSample(c *op.Call) sample {
	t := bounded(c, 0, 1, 2)
	if t.rank == 0 {
		op.Failf("the input must have rank 1 or more")
	}
	return sampleOf(c, 1, t.shape[:min(t.rank-1, 1)], func(i int) int { return int(t.at(i)[0]) })
}

func raggedSample(c *op.Call) sample {
	splits := op.Must(rows.Splits(c.In[0], c.In[1].Len()))
	return sampleOf(c, 1, []int{len(splits) - 1}, func(i int) int { return sort.SearchInts(splits, i+1) - 1 })
}

func denseSample(c *op.Call) sample {
	t := c.In[0]
	if t.Rank() != 1 && t.Rank() != 2 {
		op.Failf("values must be a vector or a matrix, but are %s", t.Type())
	}
	return sampleOf(c, 0, t.Shape()[:t.Rank()-1], func(i int) int { return i / t.Dim(1) })
}

// tally returns total after it has counted value i of s.
func tally[T dense.Real](total T, s *sample, i int, binary bool) T {
	switch {
	case binary:
		return 1
	case s.weights.Len() == 0:
		return total + 1
	}
	return total + dense.Data[T](s.weights)[i]
}

func bincount[T dense.Real](read func(*op.Call) sample) op.Kernel {
	return func(c *op.Call) error {
		s, size, binary := read(c), c.In[len(c.In)-2].Int(0), c.Node.Bool("binary_output")
		out := dense.Data[T](c.ZeroOutput(0))
		for i, v := range dense.Data[int64](s.values) {
			if int(v) < size {
				at := s.row(i)*size + int(v)
				out[at] = tally(out[at], &s, i, binary)
			}
		}
		return nil
	}
}

func countSparse[T dense.Real](read func(*op.Call) sample) op.Kernel {
	return func(c *op.Call) error {
		s, limit, binary := read(c), c.Node.Int("maxlength"), c.Node.Bool("binary_output")
		totals, size := map[[2]int64]T{}, max(c.Node.Int("minlength"), 1)
		for i, v := range dense.Data[int64](s.values) {
			if limit < 0 || int(v) < limit {
				key := [2]int64{int64(s.row(i)), v}
				totals[key], size = tally(totals[key], &s, i, binary), max(size, int(v)+1)
			}
		}
		if limit >= 0 {
			size = limit
		}
		indices := pointsOf(c.NewOutput(0, len(totals), len(s.batch)+1))
		out := dense.Data[T](c.NewOutput(1, len(totals)))
		for i, key := range slices.SortedFunc(maps.Keys(totals), func(a, b [2]int64) int {
			return slices.Compare(a[:], b[:])
		}) {
			copy(indices.at(i), key[1-len(s.batch):])
			out[i] = totals[key]
		}
		rows.SetInts(c, 2, append(slices.Clone(s.batch), size))
		return nil
	}
}
