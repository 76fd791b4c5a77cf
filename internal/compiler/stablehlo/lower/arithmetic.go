package lower

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/op"
)

// The methods in this file work element by element. Operands broadcast, and one of type any may be a Go number.

func (v *value) operand(x any) *value {
	switch x := x.(type) {
	case int:
		return v.b.constant(dense.Scalar(int64(x)).As(v.DType.Storage()))
	case float32:
		return v.b.scalar(v.DType, float64(x))
	case float64:
		return v.b.scalar(v.DType, x)
	}
	return x.(*value)
}

func together(values ...*value) []*value {
	var dims []int
	for _, v := range values {
		dims = op.Must(op.Broadcast(nil, dims, v.Dims))
	}
	return xslices.Map(values, func(v *value) *value { return v.broadcast(dims) })
}

func (v *value) unary(name string) *value { return v.b.emit(name, v.Type, "", v) }

func (v *value) binary(name string, x any) *value {
	in := together(v, v.operand(x))
	return v.b.emit(name, in[0].Type, "", in...)
}

func (v *value) add(x any) *value { return v.binary("add", x) }
func (v *value) sub(x any) *value { return v.binary("subtract", x) }
func (v *value) mul(x any) *value { return v.binary("multiply", x) }
func (v *value) div(x any) *value { return v.binary("divide", x) }
func (v *value) rem(x any) *value { return v.binary("remainder", x) }
func (v *value) max(x any) *value { return v.binary("maximum", x) }
func (v *value) min(x any) *value { return v.binary("minimum", x) }
func (v *value) and(x any) *value { return v.binary("and", x) }
func (v *value) or(x any) *value  { return v.binary("or", x) }
func (v *value) xor(x any) *value { return v.binary("xor", x) }
func (v *value) shl(x any) *value { return v.binary("shift_left", x) }
func (v *value) shr(x any) *value { return v.binary("shift_right_logical", x) }
func (v *value) not() *value      { return v.unary("not") }
func (v *value) neg() *value      { return v.unary("negate") }
func (v *value) exp() *value      { return v.unary("exponential") }
func (v *value) log() *value      { return v.unary("log") }
func (v *value) sqrt() *value     { return v.unary("sqrt") }
func (v *value) rsqrt() *value    { return v.unary("rsqrt") }
func (v *value) square() *value   { return v.mul(v) }
func (v *value) inverse() *value  { return v.operand(1).div(v) }
func (v *value) fromOne() *value  { return v.operand(1).sub(v) }
func (v *value) eq(x any) *value  { return v.compare("EQ", x) }
func (v *value) ne(x any) *value  { return v.compare("NE", x) }
func (v *value) lt(x any) *value  { return v.compare("LT", x) }
func (v *value) le(x any) *value  { return v.compare("LE", x) }
func (v *value) gt(x any) *value  { return v.compare("GT", x) }
func (v *value) ge(x any) *value  { return v.compare("GE", x) }
func (v *value) isFinite() *value { return v.b.emit("is_finite", tensor(dense.Bool, v.Dims...), "", v) }

// applying returns a binary op as a combiner.
func applying(name string) combiner { return func(x, y *value) *value { return x.binary(name, y) } }

func second(_, y *value) *value { return y }

func (v *value) compare(direction string, x any) *value {
	in := together(v, v.operand(x))
	return v.b.emit("compare", tensor(dense.Bool, in[0].Dims...),
		"comparison_direction = #stablehlo<comparison_direction "+direction+">", in...)
}

// where returns v where cond holds, and x elsewhere.
func (v *value) where(cond *value, x any) *value {
	in := together(cond, v, v.operand(x))
	return v.b.emit("select", in[1].Type, "", in...)
}

// part applies an op that gives a real number for a complex one.
func (v *value) part(name string) *value {
	dtype := v.DType
	switch dtype {
	case dense.Complex64:
		dtype = dense.Float32
	case dense.Complex128:
		dtype = dense.Float64
	}
	return v.b.emit(name, tensor(dtype, v.Dims...), "", v)
}

func (v *value) abs() *value {
	if v.DType.IsUnsigned() {
		return v
	}
	return v.part("abs")
}

func (v *value) conj() *value {
	if !v.DType.IsComplex() {
		return v
	}
	return v.b.emit("complex", v.Type, "", v.part("real"), v.part("imag").neg())
}

func (v *value) as(dtype dense.DType) *value {
	switch {
	case v.DType == dtype:
		return v
	case v.DType.IsComplex() && !dtype.IsComplex():
		return v.part("real").as(dtype)
	case dtype == dense.Bool:
		return v.ne(0)
	}
	return v.b.emit("convert", tensor(dtype, v.Dims...), "", v)
}

// wide returns a half as a float32, and anything else as it is.
func (v *value) wide() *value {
	if v.DType.IsHalf() {
		return v.as(dense.Float32)
	}
	return v
}

func (v *value) bitcast(t Type) *value { return v.b.emit("bitcast_convert", t, "", v) }

// extreme returns the least number of a dtype if sign is negative, and else the greatest.
func (b *builder) extreme(dtype dense.DType, sign int) *value {
	storage := dtype.Storage()
	if !storage.IsInteger() {
		return b.scalar(dtype, math.Inf(sign))
	}
	bits := int64(-1)
	if !storage.IsUnsigned() {
		bits = math.MaxInt64 >> (64 - 8*storage.Size())
	}
	if sign < 0 {
		bits = ^bits
	}
	return b.constant(dense.Scalar(bits).As(storage).Bitcast(dtype, nil))
}
