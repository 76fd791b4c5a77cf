package state

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/variables"
	"github.com/runnel-ml/runnel/internal/op"
)

// accumulateKernel makes the kernel that adds input 1 to a variable, or subtracts it.
func accumulateKernel(subtract bool) func(*op.Node) (op.Kernel, error) {
	return func(n *op.Node) (op.Kernel, error) {
		dtype := n.Type("dtype")
		if !dtype.IsFloat() && !dtype.IsInteger() && !dtype.IsComplex() {
			return nil, n.NoKernel("dtype")
		}
		return func(c *op.Call) error {
			v := variables.Of(c, 0, dtype)
			return c.Update(v, func(value dense.Tensor) error {
				if err := variables.CheckSameShape(v, value, "the update", c.In[1]); err != nil {
					return err
				}
				accumulate(c, value, c.In[1], subtract)
				return nil
			})
		}, nil
	}
}

// accumulate needs no signed integers, which wrap just as unsigned ones do.
func accumulate(c *op.Call, dst, x dense.Tensor, subtract bool) {
	switch dtype := dst.DType(); dtype {
	case dense.Float32:
		accumulateLoop.Run(team.Never, dst.Len(), team.Grain(1),
			accumulation{dense.Data[float32](dst), dense.Data[float32](x), subtract})
	case dense.Float16, dense.BFloat16:
		wide := c.Convert(dst, dense.Float32)
		accumulate(c, wide, c.Convert(x, dense.Float32), subtract)
		dense.Convert(dst, wide)
	case dense.Float64:
		accumulateAs[float64](dst, x, subtract)
	case dense.Complex64:
		accumulateAs[complex64](dst, x, subtract)
	case dense.Complex128:
		accumulateAs[complex128](dst, x, subtract)
	case dense.Int8, dense.Uint8:
		accumulateAs[uint8](dst, x, subtract)
	case dense.Int16, dense.Uint16:
		accumulateAs[uint16](dst, x, subtract)
	case dense.Int32, dense.Uint32:
		accumulateAs[uint32](dst, x, subtract)
	default:
		accumulateAs[uint64](dst, x, subtract)
	}
}

type accumulation struct {
	dst, x   []float32
	subtract bool
}

var accumulateLoop = team.Loop[accumulation]{Body: func(a *accumulation, lo, hi int) {
	if dst := a.dst[lo:hi]; a.subtract {
		vec.Sub(dst, dst, a.x[lo:hi])
	} else {
		vec.Add(dst, dst, a.x[lo:hi])
	}
}}

func accumulateAs[T dense.Number](dst, x dense.Tensor, subtract bool) {
	sums := dense.Data[T](dst)
	for i, v := range dense.Data[T](x) {
		if subtract {
			v = -v
		}
		sums[i] += v
	}
}
