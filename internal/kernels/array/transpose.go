package array

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for name, kernel := range map[string]op.Kernel{"Transpose": transpose, "ConjugateTranspose": conjugateTranspose} {
		op.Define(name, op.Def{
			Shape: transposeShape, Kernel: op.Always(kernel), SelfChecking: true, Saves: op.SavesIndices,
			Grad: func(g *op.Backward) { g.Set(0, g.Op(name, g.Upstream(0), inverseOf(g, 1))) },
		})
	}
	op.Define("InvertPermutation", op.Def{
		Shape:  func(s *op.Infer) error { s.Set(0, s.WithRank(0, 1)...); return nil },
		Kernel: op.ByType("T", op.Kernels{dense.Int32: invertPermutation[int32], dense.Int64: invertPermutation[int64]}),
		Saves:  op.SavesNothing, Grad: op.NoGradient,
	})
}

// checkPerm fails unless perm names each axis once, and makes those that count from the end positive.
func checkPerm(perm []int) {
	for i, axis := range perm {
		axis, err := op.Axis(axis, len(perm))
		if err != nil || slices.Contains(perm[:i], axis) {
			op.Failf("perm %s must name each of %d axes once", spell(perm), len(perm))
		}
		perm[i] = axis
	}
}

func transposeShape(s *op.Infer) error {
	from, dims := perAxis(s, "perm", s.WithRank(1, 1)[0])
	perm := s.IntValues(1)
	checkPerm(perm)
	for i, axis := range perm {
		dims[i] = from[axis]
	}
	return nil
}

// permuted appends the axes that read an array of the given shape in the order perm.
func permuted(axes []move.Axis, shape, perm []int) []move.Axis {
	var room axesRoom
	input := move.Axes(room[:0], shape)
	for _, axis := range perm {
		axes = append(axes, input[axis])
	}
	return axes
}

func transpose(c *op.Call) error { return transposeOf(c, c.In[0]) }

func transposeOf(c *op.Call, x dense.Tensor) error {
	if c.In[1].Rank() != 1 || c.In[1].Len() != x.Rank() {
		return status.Invalidf("perm must be a vector of %d axes, but is %s", x.Rank(), c.In[1].Type())
	}
	var rooms [2]dimsRoom
	var room axesRoom
	perm, dims := c.In[1].AppendInts(rooms[0][:0]), rooms[1][:0]
	checkPerm(perm)
	for _, axis := range perm {
		dims = append(dims, x.Dim(axis))
	}
	setStrided(c, 0, dims, x, 0, permuted(room[:0], x.Shape(), perm))
	return nil
}

func conjugateTranspose(c *op.Call) error {
	x := c.In[0]
	switch x.DType() {
	case dense.Complex64:
		x = conjugate[float32](c, x)
	case dense.Complex128:
		x = conjugate[float64](c, x)
	}
	return transposeOf(c, x)
}

// conjugate returns a temporary with the conjugates of x, whose parts are of type F.
func conjugate[F dense.Float](c *op.Call, x dense.Tensor) dense.Tensor {
	y, shape := c.Temp(x.DType(), x.Shape()...), []int{x.Len(), 2}
	from, to := dense.Data[F](x.Bitcast(dense.DTypeOf[F](), shape)), dense.Data[F](y.Bitcast(dense.DTypeOf[F](), shape))
	for i := 1; i < len(to); i += 2 {
		to[i-1], to[i] = from[i-1], -from[i]
	}
	return y
}

// inverseOf returns the inverse of the permutation that input i holds.
func inverseOf(g *op.Backward, i int) op.Value {
	known, ok := g.Constant(g.Input(i))
	if !ok {
		perm := int32Of(g, i)
		return g.Op("InvertPermutation", g.Op("FloorMod", perm, g.Op("Size", perm)))
	}
	inverse := make([]int, known.Len())
	for to, from := range known.Ints() {
		inverse[op.Must(op.Axis(from, len(inverse)))] = to
	}
	return g.Int32s(inverse...)
}

func invertPermutation[T int32 | int64](c *op.Call) error {
	inverse := dense.Data[T](c.ZeroOutput(0))
	x := dense.Data[T](c.In[0])
	for i, v := range x {
		if uint64(v) >= uint64(len(inverse)) {
			return status.Invalidf("x[%d] is %d, which is not in [0, %d)", i, v, len(inverse))
		}
		if inverse[v] != 0 || (i > 0 && v == x[0]) {
			return status.Invalidf("x[%d] and x[%d] are both %d", inverse[v], i, v)
		}
		inverse[v] = T(i)
	}
	return nil
}
