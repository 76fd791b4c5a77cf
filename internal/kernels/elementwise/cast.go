package elementwise

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("Cast", op.Def{
		Shape: op.LikeInput(0), SelfChecking: true, Kernel: castKernel, Saves: op.SavesNothing,
		Grad: func(g *op.Backward) {
			if from := g.InTypes[0]; precision(from) > 0 && precision(g.OutTypes[0]) > 0 {
				g.Set(0, g.Cast(g.Upstream(0), from))
			}
		},
	})
}

// precision returns the number of bits in the fraction of a floating-point or complex dtype, and 0 for any other.
func precision(d dense.DType) int {
	switch d {
	case dense.BFloat16:
		return 7
	case dense.Float16:
		return 10
	case dense.Float32, dense.Complex64:
		return 23
	case dense.Float64, dense.Complex128:
		return 52
	}
	return 0
}

func castKernel(n *op.Node) (op.Kernel, error) {
	from, to := n.Type("SrcT"), n.Type("DstT")
	if from == to {
		return identity, nil
	}
	if from.IsBoxed() || to.IsBoxed() {
		return nil, status.Errorf(status.Unimplemented, "cannot cast %s to %s", from, to)
	}
	dropped := 0
	if n.Bool("Truncate") && precision(to) > 0 && !from.IsHalf() {
		dropped = precision(from) - precision(to)
	}
	return func(c *op.Call) error {
		x := c.In[0]
		if dropped > 0 {
			x = truncated(c, x, dropped)
		}
		if y, grain := c.OutputLike(0, x), team.Grain(2); x.Len() <= grain {
			dense.Convert(y, x)
		} else {
			convertInTiles(c, y, x, grain)
		}
		return nil
	}, nil
}

func convertInTiles(c *op.Call, dst, src dense.Tensor, grain int) {
	whole, last := []int{grain}, []int{src.Len() % grain}
	c.For(src.Len(), grain, func(lo, hi int) {
		shape := whole
		if hi-lo < grain {
			shape = last
		}
		dense.Convert(dst.Slice(lo, shape), src.Slice(lo, shape))
	})
}

// truncated returns x with the lowest bits of each fraction cleared, so that narrowing it rounds towards zero.
func truncated(c *op.Call, x dense.Tensor, bits int) dense.Tensor {
	t := c.Temp(x.DType(), x.Shape()...)
	dense.Convert(t, x)
	if precision(x.DType()) == precision(dense.Float32) {
		clearLowBits[float32, uint32](t, bits)
	} else {
		clearLowBits[float64, uint64](t, bits)
	}
	return t
}

func clearLowBits[F dense.Float, U uint32 | uint64](t dense.Tensor, bits int) {
	n := len(t.Bytes()) / int(width(U(0))/8)
	words := unsafe.Slice((*U)(t.Pointer()), n)
	for i, v := range unsafe.Slice((*F)(t.Pointer()), n) {
		if !isNaN(v) {
			words[i] &^= 1<<bits - 1
		}
	}
}
