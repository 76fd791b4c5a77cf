package state

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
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
		part, parts, how := dtype, 1, vec.OpAdd
		switch dtype {
		case dense.Complex64:
			part, parts = dense.Float32, 2
		case dense.Complex128:
			part, parts = dense.Float64, 2
		}
		if subtract {
			how = vec.OpSub
		}
		kernel := how.Kernel(part)
		if kernel == nil { // halves have none without vectors
			kernel = throughFloat32(how.Kernel(dense.Float32), dtype)
		}
		return func(c *op.Call) error {
			v := variables.Of(c, 0, dtype)
			return c.Update(v, func(value dense.Tensor) error {
				if err := variables.CheckSameShape(v, value, "the update", c.In[1]); err != nil {
					return err
				}
				a := accumulation{kernel, value, c.In[1], parts}
				accumulateLoop.Run(team.Never, value.Len(), team.Grain(1), a)
				return nil
			})
		}, nil
	}
}

type accumulation struct {
	kernel vec.Kernel
	dst, x dense.Tensor
	parts  int // of an element
}

var accumulateLoop = team.Loop[accumulation]{Body: func(a *accumulation, lo, hi int) {
	at := lo * a.dst.DType().Size()
	dst := unsafe.Add(a.dst.Pointer(), at)
	a.kernel(dst, dst, unsafe.Add(a.x.Pointer(), at), nil, (hi-lo)*a.parts, 0)
}}

// throughFloat32 returns a binary kernel for halves, given that for float32.
func throughFloat32(kernel vec.Kernel, half dense.DType) vec.Kernel {
	return func(dst, x, y, _ unsafe.Pointer, n int, _ vec.Scalars) {
		room, buffer := scratch.Get[float32](2 * n)
		defer buffer.Release()
		a, b := unsafe.Pointer(&room[0]), unsafe.Pointer(&room[n])
		dense.ConvertAt(a, x, dense.Float32, half, n)
		dense.ConvertAt(b, y, dense.Float32, half, n)
		kernel(a, a, b, nil, n, 0)
		dense.ConvertAt(dst, a, half, dense.Float32, n)
	}
}
