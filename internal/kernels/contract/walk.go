package contract

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/move"
)

// accumulate adds x*y to z at every point of the axes, of which there is at least one. z begins as zeros, except
// that where nothing is summed it is set instead, which keeps the sign of a zero.
func accumulate[T gemm.Number](stop team.Stop, z, x, y []T, axes []axis) {
	walk(stop, z, x, y, axes, adds(axes))
}

// adds reports whether several points of the axes share an element of the output.
func adds(axes []axis) bool {
	return slices.ContainsFunc(axes, func(a axis) bool { return a.size > 1 && a.strides[out] == 0 })
}

// walk does the work of accumulate. If y is the scalar 1 that stands for no operand, it is left out, since multiplying
// would change an infinite complex number.
func walk[T gemm.Number](stop team.Stop, z, x, y []T, axes []axis, sums bool) {
	a, alone := axes[0], len(y) == 1 && y[0] == 1
	dz, dx, dy := a.strides[out], a.strides[left], a.strides[right]
	switch {
	case len(axes) == 2 && alone && !sums && dx == 1 && axes[1].strides[out] == 1:
		const band = 16 // rows of z, which take a cache line or more from each row of x
		for i := 0; i < a.size; i += band {
			stop.Check()
			move.Transpose(z[i*dz:], x[i:], axes[1].size, min(band, a.size-i), dz, axes[1].strides[left])
		}
	case len(axes) > 1:
		for i := range a.size {
			if i%64 == 63 || axes[1].size >= 64 {
				stop.Check()
			}
			walk(stop, z[i*dz:], x[i*dx:], y[i*dy:], axes[1:], sums)
		}
	case sums && alone && dx == 1 && dz == 0 && a.size >= 16:
		z[0] += addUp(x[:a.size])
	case sums && alone && dx == 1 && dz == 1 && a.size >= 16:
		gemm.Add(z[:a.size], x)
	case sums && alone:
		for i := range a.size {
			z[i*dz] += x[i*dx]
		}
	case sums:
		for i := range a.size {
			z[i*dz] += x[i*dx] * y[i*dy]
		}
	case alone && dx == 1 && dz == 1:
		copy(z[:a.size], x)
	case alone:
		for i := range a.size {
			z[i*dz] = x[i*dx]
		}
	default:
		for i := range a.size {
			z[i*dz] = x[i*dx] * y[i*dy]
		}
	}
}

// addUp returns the sum of x, in vectors for the usual types.
func addUp[T gemm.Number](x []T) (total T) {
	switch reals := any(x).(type) {
	case []float32:
		*any(&total).(*float32) = fold.All(fold.Sum, reals)
	case []float64:
		*any(&total).(*float64) = fold.All(fold.Sum, reals)
	default:
		for _, v := range x {
			total += v
		}
	}
	return total
}
