package sparse

import (
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

// The ops that combine a sparse tensor with a dense one.
func init() {
	for name, how := range map[string]move.Update{"Add": move.Add, "Mul": move.Mul, "Div": move.Div} {
		op.Define("SparseDenseCwise"+name, op.Def{
			Shape: likeValues,
			Kernel: func(n *op.Node) (op.Kernel, error) {
				if dtype := n.Type("T"); !dtype.IsFloat() && !dtype.IsInteger() {
					return nil, n.NoKernel("T")
				}
				return func(c *op.Call) error { return cwise(c, how) }, nil
			},
			Grad:  func(g *op.Backward) { cwiseGrad(g, how) },
			Saves: op.SavesInputs,
		})
	}
	op.Define("SparseTensorDenseAdd", op.Def{
		Shape: func(s *op.Infer) error {
			triple(s, 0, 1, 2)
			s.SetShape(0, s.Input(3))
			return nil
		},
		Kernel: func(n *op.Node) (op.Kernel, error) {
			if n.Type("T").IsQuantized() {
				return nil, n.NoKernel("T")
			}
			return addDense, nil
		},
		Grad: func(g *op.Backward) {
			g.Set(1, g.Op("GatherNd", g.Upstream(0), g.Input(0)))
			g.Set(3, g.Upstream(0))
		},
		Saves: op.SavesIndices,
	})
	op.Define("SparseTensorDenseMatMul", op.Def{
		Shape: matMulShape,
		Widen: op.Halves | op.NarrowInts,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: matMul[float32], dense.Float64: matMul[float64],
			dense.Int32: matMul[int32], dense.Int64: matMul[int64], dense.Uint32: matMul[int32],
			dense.Complex64: complexMatMul[float32], dense.Complex128: complexMatMul[float64],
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

func cwise(c *op.Call, how move.Update) error {
	t, shape := bounded(c, 0, 1, 2), c.In[3].Shape()
	if both, err := op.Broadcast(nil, t.shape, shape); err != nil || !slices.Equal(both, t.shape) {
		return status.Invalidf("the dense shape %v does not broadcast to the sparse shape %v", shape, t.shape)
	}
	places, others := op.Scratch[int64](c, t.n), c.Temp(t.values.DType(), t.n)
	clear(places)
	for axis, stride := range dense.Strides(shape) {
		for i, at := 0, t.rank-len(shape)+axis; shape[axis] != 1 && i < len(places); i, at = i+1, at+t.rank {
			places[i] += t.flat[at] * int64(stride)
		}
	}
	move.GatherRows(others, c.In[3], places)
	err := move.Scatter(how, c.CopyOf(1, 0), others, []int64{0}, t.n)
	if err != nil {
		return status.Invalidf("integer division by zero at index %v", t.at(slices.Index(others.Ints(), 0)))
	}
	return nil
}

func cwiseGrad(g *op.Backward, how move.Update) {
	indices, x, shape, y, upstream := g.Input(0), g.Input(1), g.Input(2), g.Input(3), g.Upstream(0)
	apply := func(values op.Value) op.Value { return g.Op(g.Node.Op, indices, values, shape, y) }
	dx, dy := upstream, upstream
	switch how {
	case move.Mul:
		dx, dy = apply(upstream), g.Mul(upstream, x)
	case move.Div:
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

func addDense(c *op.Call) error {
	t := bounded(c, 0, 1, 2)
	if !slices.Equal(t.shape, c.In[3].Shape()) {
		return status.Invalidf("the operands must have one shape, but have %v and %v", t.shape, c.In[3].Shape())
	}
	return move.Scatter(move.Add, c.CopyOf(3, 0), t.values, t.places(c, t.shape), 1)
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

// complexMatMul multiplies b by the real parts of a and by the imaginary ones, which are of type T, and joins the two.
func complexMatMul[T dense.Float](c *op.Call) error {
	parts := func(t dense.Tensor) []T { return unsafe.Slice((*T)(t.Pointer()), 2*t.Len()) }
	sign := func(adjoint string) T { return T(1 - 2*holds(c.Node.Bool(adjoint))) }
	to, from, table := factors(c)
	out, values, sorted := parts(c.Output(0)), parts(c.In[1]), team.Size() > 1 && slices.IsSorted(to)
	turned, signA, signB := op.Scratch[T](c, len(out)), sign("adjoint_a"), sign("adjoint_b")
	b := bagging[T]{table: parts(table), width: 2 * table.Dim(1), to: to, from: from, weights: op.Scratch[T](c, len(to))}
	for part, sums := range [...][]T{out, turned} {
		for i := range b.weights {
			b.weights[i] = values[2*i+part]
		}
		b.out = sums
		dense.ClearSlice(sums)
		b.run(c, sorted)
	}
	for i := 0; i < len(out); i += 2 {
		out[i] -= signA * signB * turned[i+1]
		out[i+1] = signB*out[i+1] + signA*turned[i] + 0 // an empty sum is not -0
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
