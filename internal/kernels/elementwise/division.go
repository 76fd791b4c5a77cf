package elementwise

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/kernels/internal/loop"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	quotients := append(loop.Binary(vmath.ComplexDiv, 4), loop.Vector(vec.OpDiv))
	unsignedQuotients := dividing(vmath.DivUint)
	integerQuotients := append(dividing(vmath.DivInt), unsignedQuotients...)
	loop.Define("RealDiv", loop.Op{Loops: quotients, Grad: quotientGradient("RealDiv")})
	loop.Define("Div", loop.Op{Loops: slices.Concat(quotients, integerQuotients), Grad: quotientGradient("Div")})
	loop.Define("DivNoNan", loop.Op{
		Loops: analytic2(vmath.DivNoNaN, vmath.ComplexDivNoNaN),
		Grad:  quotientGradient("DivNoNan"),
	})
	defineStepwise("TruncateDiv", slices.Concat(roundedQuotients(vmath.TruncateDiv), integerQuotients)...)
	defineStepwise("FloorDiv",
		slices.Concat(roundedQuotients(vmath.FloorDiv), dividing(vmath.FloorDivInt), unsignedQuotients)...)
	remainders := loop.Op{Loops: append(loop.Binary(vmath.Mod, 2), dividing(vmath.ModInt)...)}
	loop.Define("Mod", remainders)
	loop.Define("TruncateMod", remainders)
	loop.Define("FloorMod", loop.Op{
		Loops: slices.Concat(loop.Binary(vmath.FloorMod, 2), dividing(vmath.FloorModInt), dividing(vmath.ModUint)),
		Grad: loop.Partials(op.SavesInputs, upstream,
			func(g *op.Backward, dz, x, y value) value { return g.Mul(dz, g.Neg(g.Op("FloorDiv", x, y))) }),
	})
	loop.Define("Xdivy", loop.Op{
		Loops: analytic2(vmath.Xdivy, vmath.ComplexXdivy),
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

// dividing returns the loops of an integer op that refuses a divisor of zero.
func dividing[N, W dense.Integer](f vmath.Zip[N, W, N, W]) loop.Loops {
	loops := loop.Binary(f, 2)
	return loop.Loops{loops[0].Checking(refuseZero), loops[1].Checking(refuseZero)}
}

func refuseZero(y dense.Tensor) error {
	if i := move.FirstZero(y); i >= 0 {
		return status.Invalidf("integer division by zero: element %d of y is 0", i)
	}
	return nil
}

// roundedQuotients returns the loops that round a quotient to a whole number. Halves are not just widened, because
// rounding the quotient to their precision first can change that number.
func roundedQuotients(f vmath.Binary) loop.Loops {
	return append(loop.Binary(f, 1), halfQuotients[dense.F16](f), halfQuotients[dense.BF16](f))
}

const quotientBlock = 1024

var (
	quotientRooms = sync.Pool{New: func() any { return new([2][quotientBlock]float32) }}
	ones          = slices.Repeat([]float32{1}, quotientBlock)
)

func halfQuotients[T dense.F16 | dense.BF16](f vmath.Binary) loop.Loop {
	half := dense.DTypeOf[T]()
	widen := func(dst []float32, x []T) {
		dense.ConvertAt(unsafe.Pointer(&dst[0]), unsafe.Pointer(&x[0]), dense.Float32, half, len(dst))
	}
	narrow := func(dst []T, x []float32) {
		dense.ConvertAt(unsafe.Pointer(&dst[0]), unsafe.Pointer(&x[0]), half, dense.Float32, len(x))
	}
	return loop.Map2(func(dst, x, y []T) {
		room := quotientRooms.Get().(*[2][quotientBlock]float32)
		for i := 0; i < len(dst); i += quotientBlock {
			n := min(quotientBlock, len(dst)-i)
			a, b := room[0][:n], room[1][:n]
			widen(a, x[i:])
			widen(b, y[i:])
			vec.Div(a, a, b)
			narrow(dst[i:], a)
			widen(a, dst[i:])
			f.Narrow(a, a, ones)
			narrow(dst[i:], a)
		}
		quotientRooms.Put(room)
	}).Costing(4)
}
