package raise

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// twins holds the op that is the same as a StableHLO op for numbers, and for bools.
var twins = map[string][2]string{
	"add": {"AddV2", "LogicalOr"}, "subtract": {"Sub"}, "multiply": {"Mul", "LogicalAnd"},
	"maximum": {"Maximum", "LogicalOr"}, "minimum": {"Minimum", "LogicalAnd"},
	"and": {"BitwiseAnd", "LogicalAnd"}, "or": {"BitwiseOr", "LogicalOr"}, "xor": {"BitwiseXor", "NotEqual"},
	"not": {"Invert", "LogicalNot"}, "atan2": {"Atan2"}, "ceil": {"Ceil"}, "floor": {"Floor"},
	"cosine": {"Cos"}, "sine": {"Sin"}, "tan": {"Tan"}, "tanh": {"Tanh"}, "logistic": {"Sigmoid"},
	"exponential": {"Exp"}, "exponential_minus_one": {"Expm1"}, "log": {"Log"}, "log_plus_one": {"Log1p"},
	"sqrt": {"Sqrt"}, "rsqrt": {"Rsqrt"}, "is_finite": {"IsFinite"}, "round_nearest_even": {"Rint"},
}

// pointwise returns the function that emits an element-wise op, or nil for any other.
func pointwise(name string) func(*site, ...edge) edge {
	if twin, ok := twins[name]; ok {
		return func(s *site, x ...edge) edge {
			if x[0].DType() == dense.Bool && twin[1] != "" {
				return s.op(twin[1], x...)
			}
			return s.arithmetic(twin[0], x...)
		}
	}
	return composed[name]
}

var composed = map[string]func(*site, ...edge) edge{
	"abs": abs, "negate": negate, "sign": sign, "divide": divide, "remainder": remainder, "power": power,
	"cbrt": cubeRoot, "round_nearest_afz": roundAway, "convert": convert, "compare": compare,
	"reduce_precision": reducePrecision, "real": realPart, "imag": imaginaryPart, "count_leading_zeros": leadingZeros,
	"shift_left": shiftLeft, "shift_right_logical": shiftRightLogical, "shift_right_arithmetic": shiftRightArithmetic,

	"select":  func(s *site, x ...edge) edge { return s.choose(x[0], x[1], x[2]) },
	"clamp":   func(s *site, x ...edge) edge { return s.clamp(x[1], x[0], x[2]) },
	"popcnt":  func(s *site, x ...edge) edge { return s.cast(s.op("PopulationCount", x[0]), s.dtype()) },
	"complex": func(s *site, x ...edge) edge { return s.with("Complex", op.Attrs{"Tout": s.dtype()}, x...) },
}

func abs(s *site, x ...edge) edge {
	if x[0].DType().IsComplex() {
		return s.with("ComplexAbs", op.Attrs{"Tout": s.dtype()}, x[0])
	}
	return s.op("Abs", x[0])
}

func negate(s *site, x ...edge) edge {
	if s.dtype().IsUnsigned() {
		return s.op("Sub", s.like(0, x[0]), x[0])
	}
	return s.op("Neg", x[0])
}

// sign keeps NaN and the sign of zero.
func sign(s *site, x ...edge) edge {
	if !s.dtype().IsFloat() {
		return s.op("Sign", x[0])
	}
	return s.choose(s.op("Greater", s.op("Abs", x[0]), s.like(0, x[0])), s.op("Sign", x[0]), x[0])
}

// byNonzero divides integers with an op, and gives otherwise where the divisor is zero.
func (b *builder) byNonzero(name string, x, y, otherwise edge) edge {
	zero := b.op("Equal", y, b.like(0, y))
	return b.choose(zero, otherwise, b.op(name, x, b.choose(zero, b.like(1, y), y)))
}

func divide(s *site, x ...edge) edge {
	if s.dtype().IsInteger() {
		return s.byNonzero("TruncateDiv", x[0], x[1], s.like(-1, x[0]))
	}
	return s.quotient(x[0], x[1])
}

func remainder(s *site, x ...edge) edge {
	switch dtype := s.dtype(); {
	case dtype.IsUnsigned():
		return s.byNonzero("FloorMod", x[0], x[1], x[0])
	case dtype.IsInteger() && dtype.Size() < 4:
		wide := s.cast(x[0], dense.Int32)
		return s.cast(s.byNonzero("TruncateMod", wide, s.cast(x[1], dense.Int32), wide), dtype)
	case dtype.IsInteger():
		return s.byNonzero("TruncateMod", x[0], x[1], x[0])
	case dtype.IsHalf():
		return s.cast(s.op("TruncateMod", s.cast(x[0], dense.Float32), s.cast(x[1], dense.Float32)), dtype)
	}
	return s.op("TruncateMod", x...)
}

// power rounds a negative power of an integer towards zero.
func power(s *site, x ...edge) edge {
	if !s.dtype().IsInteger() {
		return s.op("Pow", x...)
	}
	base, exponent := s.cast(x[0], dense.Int64), s.cast(x[1], dense.Int64)
	negative := s.op("Less", exponent, s.int(0))
	y := s.op("Pow", base, s.choose(negative, s.op("BitwiseAnd", exponent, s.int(1)), exponent))
	vanishes := s.op("LogicalAnd", negative, s.op("NotEqual", s.op("Abs", base), s.int(1)))
	return s.cast(s.choose(vanishes, s.int(0), y), s.dtype())
}

func cubeRoot(s *site, x ...edge) edge {
	wide := s.cast(x[0], dense.Float64)
	root := s.op("Pow", s.op("Abs", wide), s.like(1.0/3, wide))
	return s.op("Mul", sign(s, x[0]), s.cast(root, s.dtype()))
}

func roundAway(s *site, x ...edge) edge {
	size := s.op("Abs", x[0])
	below := s.op("Floor", size)
	up := s.op("GreaterEqual", s.op("Sub", size, below), s.like(0.5, size))
	return s.op("Mul", sign(s, x[0]), s.op("AddV2", below, s.cast(up, s.dtype())))
}

func realPart(s *site, x ...edge) edge {
	if !x[0].DType().IsComplex() {
		return x[0]
	}
	return s.with("Real", op.Attrs{"Tout": s.dtype()}, x[0])
}

func imaginaryPart(s *site, x ...edge) edge {
	if !x[0].DType().IsComplex() {
		return s.op("ZerosLike", x[0])
	}
	return s.with("Imag", op.Attrs{"Tout": s.dtype()}, x[0])
}

// convert saturates on the way from floats to integers, and makes NaN zero.
func convert(s *site, in ...edge) edge {
	x, to := in[0], s.dtype()
	if !x.DType().IsFloat() || !to.IsInteger() {
		return s.cast(x, to)
	}
	if x.DType().IsHalf() {
		x = s.cast(x, dense.Float32)
	}
	least, most := bounds(to)
	low, limit := s.cast(s.Const(least), x.DType()), s.like(math.Floor(most.Float(0))+1, x)
	above := s.op("GreaterEqual", x, limit)
	inside := s.choose(s.op("Less", x, limit), s.op("Maximum", x, low), s.like(0, x))
	return s.choose(above, s.Const(most), s.cast(inside, to))
}

// comparisons is indexed by a comparison's direction.
var comparisons = []string{"Equal", "NotEqual", "GreaterEqual", "Greater", "LessEqual", "Less"}

const totalOrder = 2 // the compare_type under which NaN and the sign of zero count

func compare(s *site, x ...edge) edge {
	name := comparisons[attr[int](s, "comparison_direction")]
	if s.Attr("compare_type") == totalOrder || (x[0].DType() == dense.Bool && !slices.Contains(comparisons[:2], name)) {
		x = xslices.Map(x, s.ordinal)
	}
	return s.op(name, x...)
}
