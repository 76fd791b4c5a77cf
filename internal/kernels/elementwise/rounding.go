package elementwise

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	defineStepwise("Floor", loop.Map1(floor[float32]), loop.Map1(floor[float64]))
	defineStepwise("Ceil", loop.Map1(ceil[float32]), loop.Map1(ceil[float64]))
	defineStepwise("Rint", loop.Map1(round[float32]), loop.Map1(round[float64]))
	defineStepwise("Round", loop.Map1(round[float32]), loop.Map1(round[float64]), loop.Map1(keep[int32]),
		loop.Map1(keep[int64]))
	loop.Define("NextAfter", loop.Op{
		Loops: loop.Loops{nextAfter(math.Nextafter32), nextAfter(math.Nextafter)},
		Grad: loop.Partials(op.SavesNothing, upstream,
			func(g *op.Backward, dz, _, _ value) value { return g.ZerosLike(dz) }),
	})
}

// nextAfter gives y where the two are equal, as C does, and so can go from one zero to the other.
func nextAfter[T dense.Float](step func(x, y T) T) loop.Loop {
	return loop.Each2(func(x, y T) T {
		if x == y {
			return y
		}
		return step(x, y)
	})
}

func floor[T dense.Float](dst, x []T) {
	for i, v := range x {
		dst[i] = T(math.Floor(float64(v)))
	}
}

func ceil[T dense.Float](dst, x []T) {
	for i, v := range x {
		dst[i] = T(math.Ceil(float64(v)))
	}
}

func round[T dense.Float](dst, x []T) {
	for i, v := range x {
		dst[i] = T(math.RoundToEven(float64(v)))
	}
}

func keep[T any](dst, x []T) { copy(dst, x) }
