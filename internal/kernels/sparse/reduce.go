package sparse

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	sums := op.ByType("T", op.Kernels{
		dense.Float32: reduceBy(plus[float32]), dense.Float64: reduceBy(plus[float64]), dense.Int64: reduceBy(plus[int64]),
		dense.Uint64: reduceBy(plus[int64]), dense.Complex128: reduceBy(plus[complex128]),
	})
	maxima := op.ByType("T", op.Kernels{
		dense.Float32: reduceBy(larger[float32]), dense.Float64: reduceBy(larger[float64]),
		dense.Int64: reduceBy(larger[int64]), dense.Uint64: reduceBy(larger[uint64]),
	})
	op.Define("SparseReduceSum", op.Def{
		Shape: reduceShape, Widen: wide, Kernel: sums, Grad: reduceSumGrad, Saves: op.SavesIndices,
	})
	op.Define("SparseReduceSumSparse", op.Def{Shape: reduceShape, Widen: wide, Kernel: sums})
	op.Define("SparseReduceMax", op.Def{Shape: reduceShape, Widen: wide, Kernel: maxima})
	op.Define("SparseReduceMaxSparse", op.Def{Shape: reduceShape, Widen: wide, Kernel: maxima})
	op.Define("SparseSoftmax", op.Def{
		Shape: likeValues, Widen: op.Floats, Kernel: op.Always(softmax), Grad: softmaxGrad,
	})
}

func plus[T dense.Number](a, b T) T { return a + b }

func larger[T dense.Real](a, b T) T { return max(a, b) }

// reduction returns which axes of shape are reduced, and the shape that is left.
func reduction(shape []int, axes dense.Tensor, keepDims bool) (reduced []bool, left []int) {
	reduced = make([]bool, len(shape))
	for _, axis := range axes.Ints() {
		reduced[op.Must(op.Axis(axis, len(shape)))] = true
	}
	for axis, size := range shape {
		if !reduced[axis] {
			left = append(left, size)
		} else if keepDims {
			left = append(left, 1)
		}
	}
	return reduced, left
}

func reduceShape(s *op.Infer) error {
	triple(s, 0, 1, 2)
	if s.NumOutputs() > 1 {
		setTriple(s, op.Unknown, op.Unknown)
		return nil
	}
	_, left := reduction(s.ShapeValue(2), s.Value(3), s.Bool("keep_dims"))
	s.Set(0, left...)
	return nil
}

func reduceBy[T dense.Number](combine func(a, b T) T) op.Kernel {
	return func(c *op.Call) error {
		t, keepDims := bounded(c, 0, 1, 2), c.Node.Bool("keep_dims")
		reduced, shape := reduction(t.shape, c.In[3], keepDims)
		targets := t.only(func(axis int) bool { return keepDims || !reduced[axis] })
		for i := 0; keepDims && i < len(targets.flat); i++ {
			if reduced[i%t.rank] {
				targets.flat[i] = 0
			}
		}
		var firsts []int
		values, results := dense.Data[T](t.values), c.Temp(t.values.DType(), t.n)
		for group := range targets.groups {
			result := values[group[0]]
			for _, i := range group[1:] {
				result = combine(result, values[i])
			}
			firsts, dense.Data[T](results)[group[0]] = append(firsts, group[0]), result
		}
		if len(c.Out) > 1 {
			tensor{points: targets, values: results}.emit(c, 0, 1, firsts)
			rows.SetInts(c, 2, shape)
			return nil
		}
		out, strides := dense.Data[T](c.ZeroOutput(0)), dense.Strides(shape)
		for _, i := range firsts {
			out[offset(targets.at(i), strides)] = dense.Data[T](results)[i]
		}
		return nil
	}
}

func reduceSumGrad(g *op.Backward) {
	// Reducing no values with keep_dims gives zeros of the shape that broadcasts back to the input's.
	indices, shape, upstream := g.Input(0), g.Input(2), g.Upstream(0)
	none := g.Const(dense.New(upstream.DType(), 0))
	noIndices := gather(g, indices, g.Int32s())
	kept := g.OpWith("SparseReduceSum", op.Attrs{"keep_dims": true}, noIndices, none, shape, g.Input(3))
	last := g.Cast(g.Sub(g.ShapeOf(kept), g.Int32(1)), dense.Int64)
	g.Set(1, g.Op("GatherNd", g.ReshapeLike(upstream, kept), g.Op("Minimum", indices, last)))
}

// softmax gives its results in the row-major order of their indices, as TensorFlow does.
func softmax(c *op.Call) error {
	t := input(c, 0, 1, 2)
	if t.rank < 2 {
		return status.Invalidf("the input must have rank 2 or more, but has shape %v", t.shape)
	}
	order := t.sorted()
	rows.Take(c.Output(0), t.values, order, 1)
	for out := dense.Data[float64](c.Out[0]); len(out) > 0; {
		n, sum := 1, 0.0
		for n < len(order) && slices.Equal(t.at(order[0])[:t.rank-1], t.at(order[n])[:t.rank-1]) {
			n++
		}
		top := slices.Max(out[:n])
		for i, v := range out[:n] {
			out[i] = math.Exp(v - top)
			sum += out[i]
		}
		for i := range n {
			out[i] /= sum
		}
		out, order = out[n:], order[n:]
	}
	return nil
}

func softmaxGrad(g *op.Backward) {
	indices, shape, y, upstream := g.Input(0), g.Input(2), g.Output(0), g.Upstream(0)
	sums := g.OpWith("SparseReduceSum", op.Attrs{"keep_dims": true}, indices, g.Mul(y, upstream), shape, g.Int32s(-1))
	g.Set(1, g.Mul(y, g.Op("SparseDenseCwiseAdd", indices, upstream, shape, g.Neg(sums))))
}
