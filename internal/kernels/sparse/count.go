package sparse

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/order"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

// sample is a list of values to count, each in one of some rows.
type sample struct {
	values, weights dense.Tensor
	batch           []int   // [] if there are no rows to tell apart, and else their number
	rows            []int64 // of value i, at i*step
	step            int
}

func init() {
	for name, read := range map[string]func(*op.Call) sample{
		"SparseBincount": sparseSample, "RaggedBincount": raggedSample,
	} {
		op.Define(name, op.Def{
			Shape:  bincountShape,
			Widen:  op.Ints,
			Kernel: op.Always(bincount(read)),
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
func sampleOf(c *op.Call, input int, batch []int, rows []int64, step int) sample {
	s := sample{c.In[input], c.In[len(c.In)-1], batch, rows, step}
	if s.weights.Len() > 0 && s.weights.Len() != s.values.Len() {
		op.Failf("there are %d weights for %d values", s.weights.Len(), s.values.Len())
	}
	if values := dense.Data[int64](s.values); fold.All(fold.Min, values) < 0 {
		i := slices.IndexFunc(values, func(v int64) bool { return v < 0 })
		op.Failf("value %d is %d, and cannot be negative", i, s.values.Int(i))
	}
	if len(batch) == 0 {
		s.rows, s.step = []int64{0}, 0
	}
	return s
}

func sparseSample(c *op.Call) sample {
	t := bounded(c, 0, 1, 2)
	if t.rank == 0 {
		op.Failf("the input must have rank 1 or more")
	}
	return sampleOf(c, 1, t.shape[:min(t.rank-1, 1)], t.flat, t.rank)
}

func raggedSample(c *op.Call) sample {
	splits := op.Must(rows.Splits(c.In[0], c.In[1].Len()))
	return sampleOf(c, 1, []int{len(splits) - 1}, rowIDs(c, splits), 1)
}

// rowIDs returns the row of each item that splits cuts.
func rowIDs(c *op.Call, splits []int) []int64 {
	ids := op.Scratch[int64](c, splits[len(splits)-1])
	for row, end := range splits[1:] {
		for i := splits[row]; i < end; i++ {
			ids[i] = int64(row)
		}
	}
	return ids
}

func denseSample(c *op.Call) sample {
	t := c.In[0]
	if t.Rank() != 1 && t.Rank() != 2 {
		op.Failf("values must be a vector or a matrix, but are %s", t.Type())
	}
	ids := rowIDs(c, rows.Uniform(t.Len()/max(t.Dim(-1), 1), t.Dim(-1)))
	return sampleOf(c, 0, t.Shape()[:t.Rank()-1], ids, 1)
}

func bincount(read func(*op.Call) sample) op.Kernel {
	return func(c *op.Call) error {
		s, size, out := read(c), int64(c.In[len(c.In)-2].Int(0)), c.ZeroOutput(0)
		bins := op.Scratch[int64](c, s.values.Len())
		for i, v := range dense.Data[int64](s.values) {
			if bins[i] = s.rows[i*s.step]*size + v; v >= size {
				bins[i] = -1
			}
		}
		how, weights := move.Add, s.weights
		if c.Node.Bool("binary_output") {
			how = move.Assign
		}
		if how == move.Assign || weights.Len() == 0 {
			weights = dense.Scalar(1.0).As(out.DType())
		}
		return move.Scatter(how, out, weights, bins, 1)
	}
}

func countSparse[T dense.Real](read func(*op.Call) sample) op.Kernel {
	return func(c *op.Call) error {
		s, limit, binary := read(c), c.Node.Int("maxlength"), c.Node.Bool("binary_output")
		values, weights := dense.Data[int64](s.values), dense.Data[T](s.weights)
		size := max(c.Node.Int("minlength"), 1, int(fold.All(fold.Max, values))+1)
		if limit >= 0 {
			size = limit
		}
		// Sorting by value and then by row brings those together that are counted together.
		room := op.Scratch[uint64](c, 4*len(values))
		entries, n := order.Entries(room), 0
		for i, v := range values {
			entries[n] = order.Entry[uint64]{Key: uint64(v), At: uint64(i)}
			n += holds(limit < 0 || v < int64(limit))
		}
		sorted, spare := entries[:n], entries[len(values):][:n]
		for pass := 0; pass < 2 && n > 0; pass++ {
			if result := order.Sort(c.Stop(), sorted, spare); &result[0] != &sorted[0] {
				sorted, spare = spare, sorted
			}
			for i := 0; pass == 0 && i < n; i++ {
				sorted[i].Key = uint64(s.rows[int(sorted[i].At)*s.step])
			}
		}
		totals, found := op.Scratch[T](c, n), spare[:0] // found has the row and the value of each total
		for _, e := range sorted {
			if key := (order.Entry[uint64]{Key: e.Key, At: uint64(values[e.At])}); len(found) == 0 || key != found[len(found)-1] {
				totals[len(found)], found = 0, append(found, key)
			}
			switch total := &totals[len(found)-1]; {
			case binary:
				*total = 1
			case len(weights) == 0:
				*total++
			default:
				*total += weights[e.At]
			}
		}
		indices := pointsOf(c.NewOutput(0, len(found), len(s.batch)+1))
		for i, key := range found {
			index := indices.at(i)
			index[0] = int64(key.Key)
			index[len(index)-1] = int64(key.At)
		}
		copy(dense.Data[T](c.NewOutput(1, len(found))), totals)
		rows.SetInts(c, 2, append(slices.Clone(s.batch), size))
		return nil
	}
}
