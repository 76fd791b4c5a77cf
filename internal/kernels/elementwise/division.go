package elementwise

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/plain"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	quotients := loop.Loops{loop.Vector(vec.OpDiv), loop.Map2(plain.Div[complex128])}
	integerQuotients := loop.Loops{dividing(plain.Div[int32]), dividing(plain.Div[int64]), dividing(plain.Div[uint32]),
		dividing(plain.Div[uint64])}
	loop.Define("RealDiv", loop.Op{Loops: quotients, Grad: quotientGradient("RealDiv")})
	loop.Define("Div", loop.Op{Loops: slices.Concat(quotients, integerQuotients), Grad: quotientGradient("Div")})
	loop.Define("DivNoNan", loop.Op{Loops: loop.Loops{loop.Map2(divNoNan[float32]), loop.Map2(divNoNan[float64]),
		loop.Map2(divNoNan[complex128])}, Grad: quotientGradient("DivNoNan")})
	defineStepwise("TruncateDiv", slices.Concat(roundedQuotients(math.Trunc), integerQuotients)...)
	loop.Define("FloorDiv", loop.Op{
		Loops: append(roundedQuotients(math.Floor),
			dividing(floorDiv[int32]), dividing(floorDiv[int64]), dividing(floorDiv[uint32]),
			dividing(floorDiv[uint64])),
		Grad: loop.NoGradient,
	})
	remainders := loop.Op{Loops: append(loop.Func2(math.Mod), dividing(mod[int32]), dividing(mod[int64]))}
	loop.Define("Mod", remainders)
	loop.Define("TruncateMod", remainders)
	loop.Define("FloorMod", loop.Op{
		Loops: append(loop.Func2(floorModFloat),
			dividing(floorMod[int32]), dividing(floorMod[int64]), dividing(floorMod[uint32]),
			dividing(floorMod[uint64])),
		Grad: loop.Partials(op.SavesInputs, upstream,
			func(g *op.Backward, dz, x, y value) value { return g.Mul(dz, g.Neg(g.Op("FloorDiv", x, y))) }),
	})
	loop.Define("Xdivy", loop.Op{
		Loops: loop.Loops{loop.Map2(xdivy[float32]), loop.Map2(xdivy[float64]), loop.Map2(xdivy[complex128])},
		Grad: loop.Partials(op.SavesInputs, linearInX,
			func(g *op.Backward, dz, x, y value) value {
				return g.Mul(g.Op("Xdivy", g.Neg(x), g.Op("Square", y)), dz)
			}),
	})
}

func quotientGradient(divide string) loop.Gradient {
	return loop.Partials(op.SavesInputs,
		func(g *op.Backward, dz, _, y value) value { return g.Op(divide, dz, g.Conj(y)) },
		func(g *op.Backward, dz, x, y value) value {
			y = g.Conj(y)
			return g.Mul(dz, g.Op(divide, g.Op(divide, g.Neg(g.Conj(x)), y), y))
		})
}

// linearInX is the partial in x of an op that is x*f(y), and zero wherever x is.
func linearInX(g *op.Backward, dz, x, y value) value {
	nonzero := g.Cast(g.Op("NotEqual", x, g.Number(0, x)), x.DType())
	return g.Mul(g.Op(g.Node.Op, nonzero, y), dz)
}

// dividing returns the loop of an integer op that refuses a divisor of zero.
func dividing[T dense.Integer](f func(dst, x, y []T)) loop.Loop {
	l := loop.Map2(f).Costing(8)
	return l.Checking(func(y dense.Tensor) error {
		if i := slices.Index(dense.Data[T](y), 0); i >= 0 {
			return status.Invalidf("integer division by zero: element %d of y is 0", i)
		}
		return nil
	})
}

// roundedQuotients returns the loops that round a quotient to a whole number. Halves are not widened, because
// rounding the quotient to their precision first can change that number.
func roundedQuotients(round func(float64) float64) loop.Loops {
	whole := func(q float32) float32 { return float32(round(float64(q))) }
	return loop.Loops{
		loop.Each2(func(x, y float32) float32 { return whole(x / y) }),
		loop.Each2(func(x, y float64) float64 { return round(x / y) }),
		loop.Each2(func(x, y dense.F16) dense.F16 {
			return dense.ToF16(whole(dense.ToF16(x.Float32() / y.Float32()).Float32()))
		}),
		loop.Each2(func(x, y dense.BF16) dense.BF16 {
			return dense.ToBF16(whole(dense.ToBF16(x.Float32() / y.Float32()).Float32()))
		}),
	}
}

func mod[T dense.Integer](dst, x, y []T) {
	for i, v := range x {
		dst[i] = v % y[i]
	}
}

func divNoNan[T inexact](dst, x, y []T) {
	for i, v := range y {
		if v == 0 {
			dst[i] = 0
		} else {
			dst[i] = x[i] / v
		}
	}
}

func xdivy[T inexact](dst, x, y []T) {
	for i, v := range x {
		if v != 0 {
			v /= y[i]
		}
		dst[i] = v
	}
}

func floorDiv[T dense.Integer](dst, x, y []T) {
	for i, v := range x {
		d := y[i]
		dst[i] = v/d - T(bit(v%d != 0 && (v < 0) != (d < 0)))
	}
}

func floorMod[T dense.Integer](dst, x, y []T) {
	for i, v := range x {
		dst[i] = withSignOf(v%y[i], y[i])
	}
}

func floorModFloat(x, y float64) float64 { return withSignOf(math.Mod(x, y), y) }

// withSignOf turns the remainder of a truncating division into that of a flooring one.
func withSignOf[T dense.Real](remainder, divisor T) T {
	if remainder != 0 && (remainder < 0) != (divisor < 0) {
		return remainder + divisor
	}
	return remainder
}
