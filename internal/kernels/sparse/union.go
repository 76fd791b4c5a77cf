package sparse

import (
	"iter"
	"math"
	"math/cmplx"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

// The ops that combine two sparse tensors, each in row-major order.
func init() {
	op.Define("SparseAdd", op.Def{
		Shape: func(s *op.Infer) error {
			s.Scalars(6)
			return unionShape(s)
		},
		Widen: wide,
		Kernel: op.ByType("T", op.Kernels{
			dense.Float32: add(abs[float32]), dense.Float64: add(abs[float64]), dense.Int64: add(abs[int64]),
			dense.Complex128: add(cmplx.Abs),
		}),
		Grad: func(g *op.Backward) {
			grads := g.Ops("SparseAddGrad", nil, g.Upstream(1), g.Input(0), g.Input(3), g.Output(0))
			g.Set(1, grads[0])
			g.Set(4, grads[1])
		},
	})
	op.Define("SparseAddGrad", op.Def{Shape: addGradShape, Kernel: op.Always(addGrad), Grad: op.NoGradient})
	for name, larger := range map[string]bool{"SparseSparseMaximum": true, "SparseSparseMinimum": false} {
		op.Define(name, op.Def{
			Shape: unionShape,
			Widen: op.Floats | op.Ints,
			Kernel: op.ByType("T", op.Kernels{
				dense.Float64: extreme[float64](larger), dense.Int64: extreme[int64](larger),
				dense.Uint64: extreme[uint64](larger),
			}),
		})
	}
}

func unionShape(s *op.Infer) error {
	_, a := triple(s, 0, 1, 2)
	_, b := triple(s, 3, 4, 5)
	setTriple(s, op.Unknown, s.Same("the ranks of the operands", a, b))
	return nil
}

// pairs yields the positions in a and b of each index that either has, with -1 for the one that lacks it.
func pairs(a, b points) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		for i, j, more := 0, 0, true; more && (i < a.n || j < b.n); {
			order := -1
			if i == a.n {
				order = 1
			} else if j < b.n {
				order = a.compare(i, &b, j)
			}
			switch {
			case order < 0:
				more, i = yield(i, -1), i+1
			case order > 0:
				more, j = yield(-1, j), j+1
			default:
				more, i, j = yield(i, j), i+1, j+1
			}
		}
	}
}

// union outputs combine(x, y) at each index of either operand, unless combine drops it. A missing value is 0.
func union[T dense.Number](c *op.Call, combine func(x, y T, both bool) (z T, keep bool)) error {
	a, b := input(c, 0, 1, 2), input(c, 3, 4, 5)
	if !slices.Equal(a.shape, b.shape) {
		return status.Invalidf("the operands must have one shape, but have %v and %v", a.shape, b.shape)
	}
	indices, values, n := op.Scratch[int64](c, len(a.flat)+len(b.flat)), op.Scratch[T](c, a.n+b.n), 0
	xs, ys := dense.Data[T](a.values), dense.Data[T](b.values)
	for i, j := range pairs(a.points, b.points) {
		var x, y T
		var index []int64
		if i >= 0 {
			x, index = xs[i], a.flat[i*a.rank:]
		}
		if j >= 0 {
			y, index = ys[j], b.flat[j*a.rank:]
		}
		if z, keep := combine(x, y, i >= 0 && j >= 0); keep {
			for axis := range a.rank {
				indices[n*a.rank+axis] = index[axis]
			}
			values[n], n = z, n+1
		}
	}
	dense.CopySlice(dense.Data[int64](c.NewOutput(0, n, a.rank)), indices[:n*a.rank])
	dense.CopySlice(dense.Data[T](c.NewOutput(1, n)), values[:n])
	return nil
}

func abs[T dense.Real](x T) float64 { return math.Abs(float64(x)) }

func add[T dense.Number](magnitude func(T) float64) op.Kernel {
	return func(c *op.Call) error {
		threshold := c.In[6].Float(0)
		c.SetOutput(2, c.In[2])
		return union(c, func(x, y T, both bool) (T, bool) { return x + y, !both || threshold <= magnitude(x+y) })
	}
}

func extreme[T dense.Real](larger bool) op.Kernel {
	return func(c *op.Call) error {
		return union(c, func(x, y T, _ bool) (T, bool) {
			if larger {
				return max(x, y), true
			}
			return min(x, y), true
		})
	}
}

func addGradShape(s *op.Infer) error {
	sum := s.WithRank(3, 2)
	s.Same("the numbers of gradients and of indices of the sum", s.WithRank(0, 1)[0], sum[0])
	for i := range 2 {
		operand := s.WithRank(1+i, 2)
		s.Same("the ranks of an operand and the sum", operand[1], sum[1])
		s.Set(i, operand[0])
	}
	return nil
}

// locate sets each of at to the position in q of that index of p, or to -1. Both are in row-major order.
func (p points) locate(at []int64, q points) {
	i := 0
	for j := 0; i < len(at) && j < q.n; {
		var before, after int // whether index i is, of index j
		if p.rank == 2 {      // without a branch on which comes first, which is anybody's guess
			a, b, c, d := p.flat[2*i], p.flat[2*i+1], q.flat[2*j], q.flat[2*j+1]
			before, after = holds(a < c)|holds(a == c)&holds(b < d), holds(a > c)|holds(a == c)&holds(b > d)
		} else {
			order := p.compare(i, &q, j)
			before, after = holds(order < 0), holds(order > 0)
		}
		at[i] = int64(j | -before)
		i, j = i+1-after, j+1-before
	}
	for ; i < len(at); i++ {
		at[i] = -1
	}
}

func addGrad(c *op.Call) error {
	for operand := range 2 {
		own := pointsOf(c.In[1+operand])
		from := op.Scratch[int64](c, own.n)
		own.locate(from, pointsOf(c.In[3]))
		move.GatherRows(c.Output(operand), c.In[0], from)
	}
	return nil
}
