package elementwise

import (
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	loop.Define("Cast", loop.Op{
		Configure: castLoops,
		Grad: loop.Gradient{Saves: op.SavesNothing, Func: func(g *op.Backward) {
			if from := g.InTypes[0]; precision(from) > 0 && precision(g.OutTypes[0]) > 0 {
				g.Set(0, g.Cast(g.Upstream(0), from))
			}
		}},
		Adjust: func(def *op.Def) {
			converting := def.Kernel
			def.Shape, def.Widen, def.Kernel = op.LikeInput(0), 0, func(n *op.Node) (op.Kernel, error) {
				switch from, to := n.Type("SrcT"), n.Type("DstT"); {
				case from == to:
					return identity, nil
				case from.IsBoxed() || to.IsBoxed():
					return nil, status.Errorf(status.Unimplemented, "cannot cast %s to %s", from, to)
				}
				return converting(n)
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

func castLoops(n *op.Node) loop.Loops {
	from, to := n.Type("SrcT"), n.Type("DstT")
	l, dropped := loop.Conversion(to, from), precision(from)-precision(to)
	switch {
	case !n.Bool("Truncate") || precision(to) == 0 || from.IsHalf() || dropped <= 0:
	case from == dense.Float32:
		l = l.After(truncation[float32, float32, uint32](dropped))
	case from == dense.Complex64:
		l = l.After(truncation[complex64, float32, uint32](dropped))
	case from == dense.Float64:
		l = l.After(truncation[float64, float64, uint64](dropped))
	default:
		l = l.After(truncation[complex128, float64, uint64](dropped))
	}
	return loop.Loops{l}
}

// truncation returns the loop that clears the lowest bits of each fraction, so that narrowing rounds towards zero. An
// element T is made of floats F, whose bits are U.
//
//go:noinline
func truncation[T dense.Element, F dense.Float, U uint32 | uint64](bits int) loop.Loop {
	return loop.Map1(func(dst, x []T) {
		n := len(x) * int(unsafe.Sizeof(x[0])/unsafe.Sizeof(F(0)))
		out := unsafe.Slice((*U)(unsafe.Pointer(unsafe.SliceData(dst))), n)
		for i, word := range unsafe.Slice((*U)(unsafe.Pointer(unsafe.SliceData(x))), n) {
			if v := *(*F)(unsafe.Pointer(&word)); !math.IsNaN(float64(v)) {
				word &^= 1<<bits - 1
			}
			out[i] = word
		}
	})
}
