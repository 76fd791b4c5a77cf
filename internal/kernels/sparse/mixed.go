package sparse

import (
	"math/cmplx"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/vec"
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
			dense.Float32: matMul(axpy32, same), dense.Float64: matMul(axpy[float64], same),
			dense.Int64: matMul(axpy[int64], same), dense.Complex128: matMul(axpy[complex128], cmplx.Conj),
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

// axpy adds a times x to sum.
func axpy[T dense.Number](sum []T, a T, x []T) {
	for i, v := range x[:len(sum)] {
		sum[i] += a * v
	}
}

// axpy32 is axpy, in vector instructions for rows long enough to repay the call.
func axpy32(sum []float32, a float32, x []float32) {
	if len(sum) < 16 {
		axpy(sum, a, x)
	} else {
		vec.Axpy(sum, x[:len(sum)], a)
	}
}

func matMul[T dense.Number](axpy func([]T, T, []T), conj func(T) T) op.Kernel {
	return func(c *op.Call) error {
		a, b, adjoint := bounded(c, 0, 1, 2), dense.Data[T](c.In[3]), c.Node.Bool("adjoint_a")
		out, width := dense.Data[T](c.ZeroOutput(0)), c.OutputDims(0)[1]
		row, column := axes(adjoint)
		if c.Node.Bool("adjoint_b") {
			transposed, inner := op.Scratch[T](c, len(b)), a.shape[column]
			for i, v := range b {
				transposed[i%inner*width+i/inner] = conj(v)
			}
			b = transposed
		}
		meter := c.Stop().Meter()
		for i, v := range dense.Data[T](a.values) {
			meter.Add(width)
			if adjoint {
				v = conj(v)
			}
			axpy(out[int(a.at(i)[row])*width:][:width], v, b[int(a.at(i)[column])*width:])
		}
		return nil
	}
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
