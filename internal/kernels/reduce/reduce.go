// Package reduce defines the ops that combine elements along axes: reductions, their arguments and running totals.
package reduce

import (
	"math"
	"math/cmplx"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// A method sets out to a reduction of x over the axes.
type method func(c *op.Call, out, x dense.Tensor, axes axisSet)

// methods makes the method for a dtype, or returns nil if there is none.
type methods func(dense.DType) method

func init() {
	define("Sum", op.SavesIndices, sumGradient, sums)
	define("Mean", op.SavesIndices, meanGradient, means)
	define("Prod", op.SavesInputs, productGradient, products)
	define("EuclideanNorm", op.SavesAll, normGradient, norms)
	define("Max", op.SavesAll, extremeGradient, func(dtype dense.DType) method { return plainly(fold.Max, dtype) })
	define("Min", op.SavesAll, extremeGradient, func(dtype dense.DType) method { return plainly(fold.Min, dtype) })
	// On the bytes of bools, the least is their conjunction and the greatest their disjunction.
	define("Any", op.SavesNothing, op.NoGradient, func(dense.DType) method { return simply[uint8](fold.Max) })
	define("All", op.SavesNothing, op.NoGradient, func(dense.DType) method {
		loops := RealLoops[uint8](fold.Min)
		loops.Identity = 1
		return newMethod(loops, nil, nil)
	})
}

func define(name string, saves op.Saved, grad func(*op.Backward), ms methods) {
	op.Define(name, op.Def{
		Shape: reductionShape, SelfChecking: true, Widen: op.Halves, Saves: saves, Grad: grad,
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
	m := ms(n.InTypes[0])
	if m == nil {
		return nil, n.NoKernel("T")
	}
	return m, nil
}

func simply[T dense.Real](how fold.Op) method { return newMethod(RealLoops[T](how), nil, nil) }

// plainly returns the method that just combines the elements of a real dtype.
func plainly(how fold.Op, dtype dense.DType) method {
	build := map[dense.DType]func(fold.Op) method{
		dense.Float32: simply[float32], dense.Float64: simply[float64],
		dense.Int8: simply[int8], dense.Int16: simply[int16], dense.Int32: simply[int32], dense.Int64: simply[int64],
		dense.Uint8: simply[uint8], dense.Uint16: simply[uint16], dense.Uint32: simply[uint32], dense.Uint64: simply[uint64],
	}[dtype]
	if build == nil {
		return nil
	}
	return build(how)
}

func sums(dtype dense.DType) method {
	switch dtype {
	case dense.Complex64:
		return newMethod(complexSums[complex64, float32](), nil, nil)
	case dense.Complex128:
		return newMethod(complexSums[complex128, float64](), nil, nil)
	}
	return plainly(fold.Sum, dtype)
}

func products(dtype dense.DType) method {
	if dtype.IsComplex() {
		return newMethod(complexProducts(), nil, nil)
	}
	return plainly(fold.Prod, dtype)
}

// means gives NaN for no floats, and otherwise 0 for no elements, as TensorFlow does.
func means(dtype dense.DType) method {
	switch {
	case dtype == dense.Complex64:
		return complexMean[complex64, float32]()
	case dtype == dense.Complex128:
		return complexMean[complex128, float64]()
	case dtype == dense.Float64:
		return newMethod(RealLoops[float64](fold.Sum), nil, divide)
	case dtype == dense.Float32:
		return newMethod(RealLoops[float32](fold.Sum), nil, func(x []float32, n int) { vec.DivScalar(x, x, float32(n)) })
	case dtype == dense.Uint64:
		return newMethod(RealLoops[uint64](fold.Sum), nil, func(x []uint64, n int) { divide(x, max(n, 1)) })
	case dtype.IsInteger():
		return newMethod(RealLoops[int64](fold.Sum), nil, func(x []int64, n int) { divide(x, max(n, 1)) })
	}
	return nil
}

func complexMean[C dense.Complex, F dense.Float]() method {
	return newMethod(complexSums[C, F](), nil, func(x []C, n int) { divide(parts[F](x), max(n, 1)) })
}

func divide[T dense.Real](x []T, count int) {
	for i := range x {
		x[i] /= T(count)
	}
}

func norms(dtype dense.DType) method {
	switch {
	case dtype.IsComplex():
		return complexNorm()
	case dtype == dense.Float64:
		return norm[float64]()
	case dtype == dense.Float32:
		return newMethod(RealLoops[float32](fold.Sum), square, func(x []float32, _ int) { vec.Sqrt(x, x) })
	case dtype == dense.Uint64:
		return norm[uint64]()
	case dtype == dense.Int64:
		return norm[int64]()
	case dtype == dense.Uint32:
		return norm[uint32]()
	case dtype.IsInteger():
		return norm[int32]()
	}
	return nil
}

func square[T dense.Real](x []T) { fold.Accumulate(fold.Prod, x, x, 1, 0) }

func norm[T dense.Real]() method {
	return newMethod(RealLoops[T](fold.Sum), square, func(x []T, _ int) {
		for i, v := range x {
			if v < 0 { // a sum of integers has overflowed, and Go leaves the conversion of NaN to the processor
				x[i] = dense.Data[T](dense.Scalar(math.NaN()).As(dense.DTypeOf[T]()))[0]
			} else {
				x[i] = T(math.Sqrt(float64(v)))
			}
		}
	})
}

func complexNorm() method {
	return newMethod(complexSums[complex128, float64](), func(x []complex128) {
		for i, v := range x {
			x[i] = v * cmplx.Conj(v)
		}
	}, func(x []complex128, _ int) {
		for i, v := range x {
			x[i] = cmplx.Sqrt(v)
		}
	})
}
