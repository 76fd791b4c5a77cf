package raise

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// The integer dtypes by their size in bytes.
var (
	signed   = [...]dense.DType{1: dense.Int8, 2: dense.Int16, 4: dense.Int32, 8: dense.Int64}
	unsigned = [...]dense.DType{1: dense.Uint8, 2: dense.Uint16, 4: dense.Uint32, 8: dense.Uint64}
)

func width(x edge) float64 { return float64(8 * x.DType().Size()) }

func (b *builder) bitcast(x edge, dtype dense.DType) edge {
	if x.DType() == dtype {
		return x
	}
	return b.with("Bitcast", op.Attrs{"type": dtype}, x)
}

func (b *builder) asUnsigned(x edge) edge { return b.bitcast(x, unsigned[x.DType().Size()]) }

// shift moves the bits of x, and brings in zeros. Unlike TensorFlow's shifts, it can move them all out.
func (b *builder) shift(name string, x, by edge) edge {
	bits, by := b.asUnsigned(x), b.asUnsigned(by)
	moved := b.choose(b.op("Less", by, b.like(width(x), by)), b.op(name, bits, by), b.like(0, bits))
	return b.bitcast(moved, x.DType())
}

func shiftLeft(s *site, x ...edge) edge { return s.shift("LeftShift", x[0], x[1]) }

func shiftRightLogical(s *site, x ...edge) edge { return s.shift("RightShift", x[0], x[1]) }

func shiftRightArithmetic(s *site, x ...edge) edge {
	dtype, by := signed[s.dtype().Size()], s.asUnsigned(x[1])
	by = s.op("Minimum", by, s.like(width(by)-1, by))
	return s.bitcast(s.op("RightShift", s.bitcast(x[0], dtype), s.bitcast(by, dtype)), s.dtype())
}

func leadingZeros(s *site, x ...edge) edge {
	bits := s.asUnsigned(x[0])
	for by := 1.0; by < width(bits); by *= 2 {
		bits = s.op("BitwiseOr", bits, s.op("RightShift", bits, s.like(by, bits)))
	}
	return s.cast(s.op("PopulationCount", s.op("Invert", bits)), s.dtype())
}

// ordinal returns int32s or int64s that are in the same total order as the elements of x.
func (b *builder) ordinal(x edge) edge {
	switch dtype := x.DType(); {
	case dtype.IsComplex():
		panic(unsupported("that orders complex numbers"))
	case dtype.IsFloat():
		x = b.bitcast(x, signed[dtype.Size()])
		_, most := bounds(x.DType())
		negative := b.op("RightShift", x, b.like(width(x)-1, x))
		x = b.op("BitwiseXor", x, b.op("BitwiseAnd", negative, b.Const(most)))
	case dtype.IsUnsigned():
		least, _ := bounds(signed[dtype.Size()])
		x = b.op("BitwiseXor", b.bitcast(x, least.DType()), b.Const(least))
	}
	return b.cast(x, signed[max(4, x.DType().Size())])
}

// reducePrecision rounds to a narrower format, ties to even. What overflows that becomes infinite, and what would be
// subnormal in it becomes zero.
func reducePrecision(s *site, in ...edge) edge {
	x, exponent, mantissa := in[0], attr[int](s, "exponent_bits"), attr[int](s, "mantissa_bits")
	own := map[dense.DType]int{dense.Float16: 10, dense.BFloat16: 7, dense.Float32: 23, dense.Float64: 52}[x.DType()]
	if exponent < 1 || mantissa < 0 || own == 0 {
		invalid("%s cannot be cut to %d bits of exponent and %d of mantissa", x.DType(), exponent, mantissa)
	}
	y := x
	if dropped := own - mantissa; dropped > 0 {
		bits, unit := s.asUnsigned(x), math.Ldexp(1, dropped)
		odd := s.op("BitwiseAnd", s.op("RightShift", bits, s.like(float64(dropped), bits)), s.like(1, bits))
		bits = s.op("AddV2", bits, s.op("AddV2", odd, s.like(unit/2-1, bits)))
		y = s.bitcast(s.op("BitwiseAnd", bits, s.like(-unit, bits)), x.DType())
	}
	if exponent < int(width(x))-1-own {
		bias, size := 1<<(exponent-1)-1, s.op("Abs", y)
		overflows := s.op("GreaterEqual", size, s.like(math.Ldexp(1, bias+1), y))
		y = s.choose(overflows, s.op("Mul", y, s.like(math.Inf(1), y)), y)
		y = s.choose(s.op("Less", size, s.like(math.Ldexp(1, 1-bias), y)), s.op("Mul", y, s.like(0, y)), y)
	}
	return s.choose(s.op("IsNan", x), x, y)
}

// bounds returns the least and the greatest value of a real dtype.
func bounds(dtype dense.DType) (least, most dense.Tensor) {
	if !dtype.IsInteger() {
		return dense.Scalar(math.Inf(-1)).As(dtype), dense.Scalar(math.Inf(1)).As(dtype)
	}
	top := uint64(math.MaxUint64) >> (64 - 8*dtype.Size())
	if !dtype.IsUnsigned() {
		top >>= 1
	}
	return dense.Scalar(^top).As(dtype), dense.Scalar(top).As(dtype)
}
