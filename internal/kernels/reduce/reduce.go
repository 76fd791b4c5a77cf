// Package reduce defines the ops that combine elements along axes: reductions, their arguments and running totals.
package reduce

import (
	"math"
	"math/cmplx"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/plain"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// widenSums lists the dtypes whose sums and products are the same, or better rounded, in a wider one.
const widenSums = op.Halves | op.NarrowInts | op.Complexes

// A method sets out to a reduction of x over the axes.
type method func(c *op.Call, out, x dense.Tensor, axes axisSet)

// methods makes the method for each dtype on demand.
type methods map[dense.DType]func() method

var sums = methods{
	dense.Float32: float32Method("Sum"), dense.Float64: sum[float64],
	dense.Int32: sum[int32], dense.Int64: sum[int64], dense.Uint32: sum[uint32], dense.Uint64: sum[uint64],
	dense.Complex128: sum[complex128],
}

func init() {
	define("Sum", widenSums, op.SavesIndices, sumGradient, sums)
	define("Mean", op.Halves|op.Ints|op.Complexes, op.SavesIndices, meanGradient, methods{
		dense.Float32: mean[float32], dense.Float64: mean[float64], dense.Complex128: mean[complex128],
		dense.Int64: mean[int64], dense.Uint64: mean[uint64],
	})
	define("Prod", widenSums, op.SavesInputs, productGradient, methods{
		dense.Float32: float32Method("Prod"), dense.Float64: product[float64], dense.Complex128: product[complex128],
		dense.Int32: product[int32], dense.Int64: product[int64],
		dense.Uint32: product[uint32], dense.Uint64: product[uint64],
	})
	define("EuclideanNorm", widenSums, op.SavesAll, normGradient, methods{
		dense.Float32: norm[float32], dense.Float64: norm[float64], dense.Complex128: complexNorm,
		dense.Int32: norm[int32], dense.Int64: norm[int64], dense.Uint32: norm[uint32], dense.Uint64: norm[uint64],
	})
	// Narrow integers are not widened here, because the result over no elements is the limit of the dtype.
	define("Max", op.Halves, op.SavesAll, extremeGradient, extremes(true))
	define("Min", op.Halves, op.SavesAll, extremeGradient, extremes(false))
	// On the bytes of bools, the least is their conjunction and the greatest their disjunction.
	define("All", 0, op.SavesNothing, op.NoGradient, methods{dense.Bool: extreme[uint8](false, 0, 1)})
	define("Any", 0, op.SavesNothing, op.NoGradient, methods{dense.Bool: extreme[uint8](true, 0, 1)})
}

func define(name string, widen op.Widening, saves op.Saved, grad func(*op.Backward), ms methods) {
	op.Define(name, op.Def{
		Shape: reductionShape, SelfChecking: true, Widen: widen, Saves: saves, Grad: grad,
		Kernel: func(n *op.Node) (op.Kernel, error) {
			reduce, err := ms.pick(n)
			keep := n.Bool("keep_dims")
			return func(c *op.Call) error {
				x := c.In[0]
				axes, err := parseAxes(c.In[1], x.Rank())
				if err != nil {
					return err
				}
				var dims [8]int
				reduce(c, c.NewOutput(0, axes.appendReduced(dims[:0], x.Shape(), keep)...), x, axes)
				return nil
			}, err
		},
	})
}

func (ms methods) pick(n *op.Node) (method, error) {
	build := ms[n.InTypes[0]]
	if build == nil {
		return nil, n.NoKernel("T")
	}
	return build(), nil
}

func (r *reducer[T]) method(c *op.Call, out, x dense.Tensor, axes axisSet) {
	r.reduce(c, dense.Data[T](out), dense.Data[T](x), x.Shape(), axes)
}

func sum[T number]() method     { return newReducer(0, sumRows[T], byRows(plain.Add[T])).method }
func product[T number]() method { return newReducer(1, productRows[T], byRows(plain.Mul[T])).method }

func extremes(greatest bool) methods {
	inf, name := math.Inf(1), "Min"
	if greatest {
		name = "Max"
	}
	return methods{
		dense.Float32: float32Method(name),
		dense.Float64: extreme(greatest, -inf, inf),
		dense.Int8:    extreme[int8](greatest, math.MinInt8, math.MaxInt8),
		dense.Uint8:   extreme[uint8](greatest, 0, math.MaxUint8),
		dense.Int16:   extreme[int16](greatest, math.MinInt16, math.MaxInt16),
		dense.Uint16:  extreme[uint16](greatest, 0, math.MaxUint16),
		dense.Int32:   extreme[int32](greatest, math.MinInt32, math.MaxInt32),
		dense.Uint32:  extreme[uint32](greatest, 0, math.MaxUint32),
		dense.Int64:   extreme[int64](greatest, math.MinInt64, math.MaxInt64),
		dense.Uint64:  extreme[uint64](greatest, 0, math.MaxUint64),
	}
}

//go:noinline
func extreme[T dense.Real](greatest bool, lowest, highest T) func() method {
	return func() method {
		if greatest {
			return newReducer(lowest, maxRows[T], byRows(plain.Maximum[T])).method
		}
		return newReducer(highest, minRows[T], byRows(plain.Minimum[T])).method
	}
}

// mean over no elements is NaN for floats, and otherwise 0, as in TensorFlow.
func mean[T number]() method {
	dtype := dense.DTypeOf[T]()
	total := sums[dtype]()
	return func(c *op.Call, out, x dense.Tensor, axes axisSet) {
		total(c, out, x, axes)
		if out.Len() == 0 || (x.Len() == 0 && !dtype.IsFloat()) {
			return
		}
		switch count := x.Len() / out.Len(); dtype {
		case dense.Float32:
			vec.DivScalar(dense.Data[float32](out), dense.Data[float32](out), float32(count))
		case dense.Int64:
			divide(dense.Data[int64](out), count)
		case dense.Uint64:
			divide(dense.Data[uint64](out), count)
		case dense.Float64:
			divide(dense.Data[float64](out), count)
		default:
			divide(dense.Data[float64](out.Bitcast(dense.Float64, []int{out.Len(), 2})), count)
		}
	}
}

func divide[T dense.Real](x []T, count int) {
	for i := range x {
		x[i] /= T(count)
	}
}

func norm[T dense.Real]() method {
	return normBy(plain.Mul[T], func(v T) T {
		if v < 0 { // a sum of integers has overflowed, and Go leaves the conversion of NaN to the processor
			return dense.Data[T](dense.Scalar(math.NaN()).As(dense.DTypeOf[T]()))[0]
		}
		return T(math.Sqrt(float64(v)))
	})
}

func complexNorm() method {
	return normBy(func(dst, x, y []complex128) {
		for i, v := range x {
			dst[i] = v * cmplx.Conj(y[i])
		}
	}, cmplx.Sqrt)
}

func normBy[T number](product func(dst, x, y []T), root func(T) T) method {
	total := sums[dense.DTypeOf[T]()]()
	return func(c *op.Call, out, x dense.Tensor, axes axisSet) {
		squares := c.Temp(x.DType(), x.Shape()...)
		product(dense.Data[T](squares), dense.Data[T](x), dense.Data[T](x))
		total(c, out, squares, axes)
		norms := dense.Data[T](out)
		for i, v := range norms {
			norms[i] = root(v)
		}
	}
}
