// Package reduce defines the ops that combine elements along axes: reductions, their arguments and running totals.
package reduce

import (
	"math"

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
	define("Sum", op.SavesIndices, sumGradient, plainly(fold.Sum))
	define("Mean", op.SavesIndices, meanGradient, means)
	define("Prod", op.SavesInputs, productGradient, plainly(fold.Prod))
	define("EuclideanNorm", op.SavesAll, normGradient, norms)
	define("Max", op.SavesAll, extremeGradient, plainly(fold.Max))
	define("Min", op.SavesAll, extremeGradient, plainly(fold.Min))
	// On the bytes of bools, the least is their conjunction and the greatest their disjunction.
	define("Any", op.SavesNothing, op.NoGradient, func(dense.DType) method { return simply[uint8](fold.Max) })
	define("All", op.SavesNothing, op.NoGradient, func(dense.DType) method {
		return newMethod(func(how fold.Op) Loops[uint8] {
			loops := RealLoops[uint8](how)
			loops.Identity = 1
			return loops
		}, fold.Min, nil)
	})
}

func define(name string, saves op.Saved, grad func(*op.Backward), ms methods) {
	op.Define(name, op.Def{
		Shape: reductionShape, SelfChecking: true, Saves: saves, Grad: grad,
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

func simply[T dense.Real](how fold.Op) method { return newMethod(RealLoops[T], how, nil) }

// plainly returns the methods that just combine elements.
func plainly(how fold.Op) methods {
	return func(dtype dense.DType) method {
		switch {
		case dtype == dense.Complex64 && how <= fold.Prod:
			return newMethod(ComplexLoops[complex64, float32], how, nil)
		case dtype == dense.Complex128 && how <= fold.Prod:
			return newMethod(ComplexLoops[complex128, float64], how, nil)
		case int(dtype) < len(simple) && simple[dtype] != nil:
			return simple[dtype](how)
		}
		return nil
	}
}

var simple = [...]func(fold.Op) method{
	dense.Float16: simply[float32], dense.BFloat16: simply[float32],
	dense.Float32: simply[float32], dense.Float64: simply[float64],
	dense.Int8: simply[int8], dense.Int16: simply[int16], dense.Int32: simply[int32], dense.Int64: simply[int64],
	dense.Uint8: simply[uint8], dense.Uint16: simply[uint16], dense.Uint32: simply[uint32], dense.Uint64: simply[uint64],
}

func means(dtype dense.DType) method {
	switch {
	case dtype == dense.Complex64:
		return complexMean[complex64, float32]()
	case dtype == dense.Complex128:
		return complexMean[complex128, float64]()
	case dtype == dense.Float64:
		return mean[float64](0)
	case dtype.IsFloat():
		return mean[float32](0)
	case dtype == dense.Uint64:
		return mean[uint64](1)
	case dtype.IsInteger():
		return mean[int64](1)
	}
	return nil
}

// mean divides by no less than least. As in TensorFlow, it is NaN over no floats, and otherwise 0 over no elements.
func mean[T dense.Real](least int) method {
	return newMethod(RealLoops[T], fold.Sum, func(x []T, n int) { Divide(x, T(max(n, least))) })
}

func complexMean[C dense.Complex, F dense.Float]() method {
	return newMethod(ComplexLoops[C, F], fold.Sum, func(x []C, n int) { Divide(Parts[F](x), F(max(n, 1))) })
}

func norms(dtype dense.DType) method {
	switch {
	case dtype == dense.Complex64:
		return complexNorm[complex64, float32]()
	case dtype == dense.Complex128:
		return complexNorm[complex128, float64]()
	case dtype == dense.Float64:
		return norm[float64]()
	case dtype.IsFloat():
		return newMethod(RealLoops[float32], fold.Squares, func(x []float32, _ int) { vec.Sqrt(x, x) })
	}
	if build := integerNorms[dtype]; build != nil {
		return build()
	}
	return nil
}

// integerNorms add up squares that wrap around in the dtype, as TensorFlow's do.
var integerNorms = map[dense.DType]func() method{
	dense.Int8: norm[int8], dense.Int16: norm[int16], dense.Int32: norm[int32], dense.Int64: norm[int64],
	dense.Uint8: norm[uint8], dense.Uint16: norm[uint16], dense.Uint32: norm[uint32], dense.Uint64: norm[uint64],
}

func norm[T dense.Real]() method {
	return newMethod(RealLoops[T], fold.Squares, func(x []T, _ int) {
		for i, v := range x {
			if v < 0 { // a sum of integers has overflowed, and Go leaves the conversion of NaN to the processor
				x[i] = dense.Data[T](dense.Scalar(math.NaN()).As(dense.DTypeOf[T]()))[0]
			} else {
				x[i] = T(math.Sqrt(float64(v)))
			}
		}
	})
}

// complexNorm gives NaN for the imaginary part of a norm that is not finite, as a number times its conjugate has.
func complexNorm[C dense.Complex, F dense.Float]() method {
	return newMethod(ComplexLoops[C, F], fold.Squares, func(x []C, _ int) {
		for pair := Parts[F](x); len(pair) > 0; pair = pair[2:] {
			root := F(math.Sqrt(float64(pair[0] + pair[1])))
			pair[0], pair[1] = root, 0*root
		}
	})
}
