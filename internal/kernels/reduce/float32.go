package reduce

import (
	"math"

	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// Loops combine elements with one associative operation.
type Loops[T any] struct {
	Identity T
	// Rows sets dst[i] to the combination of the n > 0 elements from x[i*n].
	Rows func(dst, x []T, n int)
	// Columns sets dst[i] to the combination of x[i], x[stride+i], ..., n > 0 in all.
	Columns func(dst, x []T, n, stride int)
}

// Float32 returns the float32 loops of Sum, Prod, Max or Min, for kernels that reduce as they go. It panics otherwise.
func Float32(name string) Loops[float32] {
	inf := float32(math.Inf(1))
	switch name {
	case "Sum":
		return Loops[float32]{0, sumRows32, sumColumns32}
	case "Prod":
		return Loops[float32]{1, productRows[float32], byRows(vec.Mul)}
	case "Max":
		return Loops[float32]{-inf, byVector(vec.Max, maxRows[float32]), byRows(vec.Maximum)}
	case "Min":
		return Loops[float32]{inf, byVector(vec.Min, minRows[float32]), byRows(vec.Minimum)}
	}
	panic("reduce: no loops for " + name)
}

// float32Method returns the maker of the method of an op that Float32 knows.
func float32Method(name string) func() method {
	return func() method {
		l := Float32(name)
		return newReducer(l.Identity, l.Rows, l.Columns).method
	}
}
