package sparse

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/kernels/index"
	"github.com/runnel-ml/runnel/internal/op"
)

// divisor gives what the sum of a segment of n rows is divided by.
type divisor func(n float64) float64

func init() {
	for name, by := range map[string]divisor{
		"SparseSegmentSum": nil, "SparseSegmentMean": same[float64], "SparseSegmentSqrtN": math.Sqrt,
	} {
		forward := op.Def{
			Shape: segmentShape,
			Widen: op.NarrowInts,
			Kernel: op.ByType("T", op.Kernels{
				dense.Float16: segment[float32](by), dense.BFloat16: segment[float32](by),
				dense.Float32: segment[float32](by), dense.Float64: segment[float64](by),
				dense.Int32: segment[int32](by), dense.Uint32: segment[int32](by),
				dense.Int64: segment[int64](by), dense.Uint64: segment[int64](by),
			}),
			Grad:  func(g *op.Backward) { segmentGrad(g, name) },
			Saves: op.SavesIndices,
		}
		op.Define(name, forward)
		op.Define(name+"WithNumSegments", forward)
		backward := op.Def{
			Shape: spreadShape,
			Widen: op.Halves,
			Kernel: op.ByType("T", op.Kernels{
				dense.Float32: spread[float32](by), dense.Float64: spread[float64](by),
			}),
		}
		op.Define(name+"Grad", backward)
		op.Define(name+"GradV2", backward)
	}
}

// rowsOfData checks the first three inputs, and gives output 0 the rows of the first.
func rowsOfData(s *op.Infer) (setRows func(n int)) {
	s.Same("the numbers of indices and segment ids", s.WithRank(1, 1)[0], s.WithRank(2, 1)[0])
	row := s.AtLeastRank(0, 1)[1:]
	setRows = func(n int) { s.Set(0, append([]int{n}, row...)...) }
	setRows(op.Unknown)
	return setRows
}

func segmentShape(s *op.Infer) error {
	setRows := rowsOfData(s)
	if s.NumInputs() > 3 {
		s.Scalars(3)
		setRows(s.ShapeValue(3)[0])
	} else if ids := s.Value(2); ids.Len() == 0 {
		setRows(0)
	} else {
		setRows(max(ids.Int(ids.Len()-1)+1, 0))
	}
	return nil
}

// checked returns input i as int64s, and ends the kernel unless all are in [0, limit).
func checked(c *op.Call, i, limit int) []int64 {
	values := index.Int64s(c, c.In[i])
	if at := index.Outside(values, limit); at >= 0 {
		op.Failf("%s[%d] is %d, out of the range [0, %d)", c.Node.InputName(i), at, values[at], limit)
	}
	return values
}

func segment[T dense.Real](by divisor) op.Kernel {
	return func(c *op.Call) error {
		if !slices.IsSorted(index.Int64s(c, c.In[2])) {
			return status.Invalidf("segment_ids must not decrease, but are %s", c.In[2])
		}
		b := bagging[T]{from: checked(c, 1, c.In[0].Dim(0)), to: checked(c, 2, c.OutputDims(0)[0]), by: by}
		table, out := c.In[0], c.Output(0)
		if b.width = dense.Count(table.Shape()[1:]); table.DType().IsHalf() {
			if 2*len(b.from) < table.Dim(0) { // most of the table need not be widened
				table = c.Temp(table.DType(), len(b.from), b.width)
				move.GatherRows(table, c.In[0], b.from)
				b.from = op.Scratch[int64](c, len(b.from))
				for i := range b.from {
					b.from[i] = int64(i)
				}
			}
			table, out = c.Convert(table, dense.Float32), c.Temp(dense.Float32, out.Shape()...)
		}
		out.Zero()
		b.table, b.out = dense.Data[T](table), dense.Data[T](out)
		if b.run(c, true); out.DType() != c.Out[0].DType() {
			dense.Convert(c.Out[0], out)
		}
		return nil
	}
}

func segmentGrad(g *op.Backward, name string) {
	inputs := []op.Value{g.Upstream(0), g.Input(1), g.Input(2), gather(g, g.ShapeOf(g.Input(0)), g.Int32(0))}
	if g.Bool("sparse_gradient") {
		grad := g.Ops(name+"GradV2", nil, inputs...)
		g.SetSparse(0, grad[0], grad[1])
	} else {
		g.Set(0, g.Op(name+"Grad", inputs...))
	}
}

func spreadShape(s *op.Infer) error {
	s.Scalars(3)
	if s.NumOutputs() > 1 {
		s.Set(1, op.Unknown)
	}
	if setRows, n := rowsOfData(s), s.ShapeValue(3)[0]; s.NumOutputs() == 1 {
		setRows(n)
	}
	return nil
}

// spread adds the gradient of each segment to the rows that were summed. With a second output, it gives only the rows
// that get any, and their indices.
func spread[T dense.Float](by divisor) op.Kernel {
	return func(c *op.Call) error {
		shape := slices.Clone(c.In[0].Shape())
		b := bagging[T]{to: checked(c, 1, c.In[3].Int(0)), from: checked(c, 2, shape[0]), table: dense.Data[T](c.In[0])}
		if b.width = dense.Count(shape[1:]); by != nil && b.width > 0 {
			sizes := op.Scratch[float64](c, shape[0])
			clear(sizes)
			for _, id := range b.from {
				sizes[id]++
			}
			b.weights = op.Scratch[T](c, len(b.from))
			for i, id := range b.from {
				b.weights[i] = T(1 / by(sizes[id]))
			}
		}
		if shape[0] = c.In[3].Int(0); len(c.Out) > 1 {
			var used []int64
			indices := points{b.to, len(b.to), 1}
			b.to = op.Scratch[int64](c, indices.n)
			for group := range indices.groups {
				for _, i := range group {
					b.to[i] = int64(len(used))
				}
				used = append(used, indices.flat[group[0]])
			}
			dense.Convert(c.NewOutput(1, len(used)), dense.Of(used))
			shape[0] = len(used)
		}
		c.NewOutput(0, shape...).Zero()
		b.out = dense.Data[T](c.Out[0])
		b.run(c, false)
		return nil
	}
}
