package sparse

import (
	"math/cmplx"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

// The ops that combine a sparse tensor with a dense one.
func init() {
	for name, operator := range map[string]byte{"Add": '+', "Mul": '*', "Div": '/'} {
		op.Define("SparseDenseCwise"+name, op.Def{
			Shape: likeValues,
			Widen: wide,
			Kernel: op.ByType("T", op.Kernels{
				dense.Float32: cwise[float32](operator), dense.Float64: cwise[float64](operator),
				dense.Int64: cwise[int64](operator), dense.Uint64: cwise[uint64](operator),
			}),
			Grad:  func(g *op.Backward) { cwiseGrad(g, operator) },
			Saves: op.SavesInputs,
		})
	}
	op.Define("SparseTensorDenseAdd", op.Def{
		Shape: func(s *op.Infer) error {
			triple(s, 0, 1, 2)
			s.SetShape(0, s.Input(3))
			return nil
		},
		Widen: wide,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: addDense[float32], dense.Float64: addDense[float64], dense.Complex128: addDense[complex128],
			dense.Int64: addDense[int64], dense.Uint64: addDense[int64],
		}),
		Grad: func(g *op.Backward) {
			g.Set(1, g.Op("GatherNd", g.Upstream(0), g.Input(0)))
			g.Set(3, g.Upstream(0))
		},
		Saves: op.SavesIndices,
	})
	op.Define("SparseTensorDenseMatMul", op.Def{
		Shape: matMulShape,
		Widen: wide,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: matMul[float32], dense.Float64: matMul[float64],
			dense.Int64: matMul[int64], dense.Complex128: complexMatMul,
		}),
		Grad:  matMulGrad,
		Saves: op.SavesInputs,
	})
}

// likeValues is the shape function of an op that gives new values for the sparse tensor that is its first inputs.
func likeValues(s *op.Infer) error {
	n, _ := triple(s, 0, 1, 2)
	s.Set(0, n)
	return nil
}

func cwise[T dense.Real](operator byte) op.Kernel {
	return func(c *op.Call) error {
		t, shape := bounded(c, 0, 1, 2), c.In[3].Shape()
		if both, err := op.Broadcast(nil, t.shape, shape); err != nil || !slices.Equal(both, t.shape) {
			return status.Invalidf("the dense shape %v does not broadcast to the sparse shape %v", shape, t.shape)
		}
		strides := dense.Strides(shape)
		for axis, size := range shape {
			if size == 1 {
				strides[axis] = 0
			}
		}
		out, other := dense.Data[T](c.Output(0)), dense.Data[T](c.In[3])
		for i, x := range dense.Data[T](t.values) {
			switch y := other[offset(t.at(i)[t.rank-len(shape):], strides)]; {
			case operator == '+':
				out[i] = x + y
			case operator == '*':
				out[i] = x * y
			case y == 0 && t.values.DType().IsInteger():
				return status.Invalidf("integer division by zero at index %v", t.at(i))
			default:
				out[i] = x / y
			}
		}
		return nil
	}
}

func cwiseGrad(g *op.Backward, operator byte) {
	indices, x, shape, y, upstream := g.Input(0), g.Input(1), g.Input(2), g.Input(3), g.Upstream(0)
	apply := func(values op.Value) op.Value { return g.Op(g.Node.Op, indices, values, shape, y) }
	dx, dy := upstream, upstream
	switch operator {
	case '*':
		dx, dy = apply(upstream), g.Mul(upstream, x)
	case '/':
		dx = apply(upstream)
		dy = g.Neg(g.Mul(dx, apply(x)))
	}
	g.Set(1, dx)
	if g.Wants(3) {
		one := g.Const(dense.Scalar(int64(1)))
		ones := g.Op("Fill", g.Op("Reshape", g.Sub(g.Op("Size", shape), g.RankOf(y)), g.Int32s(1)), one)
		padded := g.Op("ConcatV2", ones, g.Cast(g.ShapeOf(y), dense.Int64), g.Int32(0))
		g.Set(3, g.ReshapeLike(g.Op("ScatterNd", g.Op("Minimum", indices, g.Sub(padded, one)), dy, padded), y))
	}
}

func addDense[T dense.Number](c *op.Call) error {
	t := bounded(c, 0, 1, 2)
	if !slices.Equal(t.shape, c.In[3].Shape()) {
		return status.Invalidf("the operands must have one shape, but have %v and %v", t.shape, c.In[3].Shape())
	}
	out, strides := dense.Data[T](c.CopyOf(3, 0)), dense.Strides(t.shape)
	for i, x := range dense.Data[T](t.values) {
		out[offset(t.at(i), strides)] += x
	}
	return nil
}

// axes returns which axes of a matrix are its rows and its columns in a product.
func axes(adjoint bool) (row, column int) {
	if adjoint {
		return 1, 0
	}
	return 0, 1
}

func matMulShape(s *op.Infer) error {
	_, rank := triple(s, 0, 1, 2)
	s.Same("the ranks of a and a matrix", rank, 2)
	aRow, aColumn := axes(s.Bool("adjoint_a"))
	bRow, bColumn := axes(s.Bool("adjoint_b"))
	b := s.WithRank(3, 2)
	s.Set(0, op.Unknown, b[bColumn])
	a := s.ShapeValue(2)
	s.Same("inner dimensions", a[aColumn], b[bRow])
	s.Set(0, a[aRow], b[bColumn])
	return nil
}

func same[T any](x T) T { return x }

// factors checks the operands of a product. It returns the row of the output and the row of b for each value of a, and
// b, transposed if it is an adjoint.
func factors(c *op.Call) (to, from []int64, b dense.Tensor) {
	a, b := bounded(c, 0, 1, 2), c.In[3]
	both := op.Scratch[int64](c, 2*a.n)
	to, from = both[:a.n], both[a.n:]
	for i := range to {
		to[i], from[i] = a.flat[2*i], a.flat[2*i+1]
	}
	if c.Node.Bool("adjoint_a") {
		to, from = from, to
	}
	if rows, cols := b.Dim(0), b.Dim(1); c.Node.Bool("adjoint_b") {
		b = c.Temp(b.DType(), cols, rows)
		move.Copy(b, 0, c.In[3], 0, []move.Axis{{N: cols, Dst: rows, Src: 1}, {N: rows, Dst: 1, Src: cols}})
	}
	return to, from, b
}

func matMul[T dense.Real](c *op.Call) error {
	to, from, table := factors(c)
	b := bagging[T]{
		out: dense.Data[T](c.ZeroOutput(0)), table: dense.Data[T](table), width: table.Dim(1),
		to: to, from: from, weights: dense.Data[T](c.In[1]),
	}
	b.run(c, team.Size() > 1 && slices.IsSorted(to))
	return nil
}

func complexMatMul(c *op.Call) error {
	to, from, table := factors(c)
	out, b, width := dense.Data[complex128](c.ZeroOutput(0)), dense.Data[complex128](table), table.Dim(1)
	if c.Node.Bool("adjoint_b") {
		for i, v := range b {
			b[i] = cmplx.Conj(v)
		}
	}
	meter, adjoint := c.Stop().Meter(), c.Node.Bool("adjoint_a")
	for i, v := range dense.Data[complex128](c.In[1]) {
		if meter.Add(width); adjoint {
			v = cmplx.Conj(v)
		}
		sum := out[int(to[i])*width:][:width]
		for j, w := range b[int(from[i])*width:][:width] {
			sum[j] += v * w
		}
	}
	return nil
}

func matMulGrad(g *op.Backward) {
	adjointA, adjointB := g.Bool("adjoint_a"), g.Bool("adjoint_b")
	adjointOf := func(m op.Value) op.Value {
		if !adjointB {
			return m
		}
		return g.Conj(g.Op("Transpose", m, g.Int32s(1, 0)))
	}
	if g.Wants(3) {
		attrs := op.Attrs{"adjoint_a": !adjointA}
		g.Set(3, adjointOf(g.OpWith(g.Node.Op, attrs, g.Input(0), g.Input(1), g.Input(2), g.Upstream(0))))
	}
	if g.Wants(1) {
		row, column := axes(adjointA)
		along := func(axis int) op.Value { return g.Op("GatherV2", g.Input(0), g.Int32(axis), g.Int32(1)) }
		products := g.Mul(gather(g, g.Upstream(0), along(row)), g.Conj(gather(g, adjointOf(g.Input(3)), along(column))))
		grad := g.Op("Sum", products, g.Int32(1))
		if adjointA {
			grad = g.Conj(grad)
		}
		g.Set(1, grad)
	}
}
