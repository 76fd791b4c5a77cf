package elementwise

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	Define("Floor", Op{Loops: Loops{Map1(floor[float32]), Map1(floor[float64])}, Grad: none})
	Define("Ceil", Op{Loops: Loops{Map1(ceil[float32]), Map1(ceil[float64])}, Grad: none})
	Define("Rint", Op{Loops: Loops{Map1(round[float32]), Map1(round[float64])}, Grad: none})
	Define("Round", Op{Loops: Loops{Map1(round[float32]), Map1(round[float64]), Map1(keep[int32]),
		Map1(keep[int64])}, Grad: none})
	Define("NextAfter", Op{
		Loops: Loops{nextAfter(math.Nextafter32), nextAfter(math.Nextafter)},
		Grad: Partials(op.SavesNothing, upstream,
			func(g *op.Backward, dz, _, _ value) value { return g.ZerosLike(dz) }),
	})
}

// nextAfter gives y where the two are equal, as C does, and so can go from one zero to the other.
func nextAfter[T dense.Float](step func(x, y T) T) Loop {
	return each2(func(x, y T) T {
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
