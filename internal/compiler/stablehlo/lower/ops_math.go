package lower

import (
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

const (
	seluScale = 1.0507009873554804934193349852946
	seluAlpha = 1.6732632423543772848170429916717
)

func init() {
	for name, hlo := range map[string]string{
		"Neg": "negate", "Exp": "exponential", "Expm1": "exponential_minus_one", "Log": "log", "Log1p": "log_plus_one",
		"Sqrt": "sqrt", "Rsqrt": "rsqrt", "Sin": "sine", "Cos": "cosine", "Tanh": "tanh", "Sigmoid": "logistic",
		"Floor": "floor", "Ceil": "ceil", "Rint": "round_nearest_even", "LogicalNot": "not", "Invert": "not",
		"Erf": "chlo.erf", "Erfc": "chlo.erfc",
	} {
		defineMath(func(c *call) *value { return c.in[0].unary(hlo) }, nil, name)
	}
	for name, hlo := range map[string]string{
		"Add": "add", "AddV2": "add", "Sub": "subtract", "Mul": "multiply", "Maximum": "maximum", "Minimum": "minimum",
		"LogicalAnd": "and", "LogicalOr": "or", "BitwiseAnd": "and", "BitwiseOr": "or", "BitwiseXor": "xor",
		"Atan2": "atan2",
	} {
		defineMath(func(c *call) *value { return c.in[0].binary(hlo, c.in[1]) }, nil, name)
	}
	for name, direction := range map[string]string{
		"Equal": "EQ", "NotEqual": "NE", "Less": "LT", "LessEqual": "LE", "Greater": "GT", "GreaterEqual": "GE",
	} {
		defineMath(func(c *call) *value { return comparison(c, direction) }, nil, name)
	}
	for name, f := range unaries() {
		defineMath(func(c *call) *value { return f(c.in[0]) }, nil, name)
	}
	for name, f := range binaries() {
		defineMath(func(c *call) *value { return f(c.in[0], c.in[1]) }, nil, name)
	}
	defineMath(func(c *call) *value { return c.in[0].div(divisor(c)) }, nil, "RealDiv", "Div", "TruncateDiv")
	defineMath(floorDiv, nil, "FloorDiv")
	defineMath(floorMod, nil, "FloorMod")
	defineMath(power, nil, "Pow")
	defineMath(func(c *call) *value { return leaky(c, c.in[0], c.in[0]) }, nil, "LeakyRelu")
	defineMath(func(c *call) *value { return leaky(c, c.in[0], c.in[1]) }, nil, "LeakyReluGrad")
	defineMath(func(c *call) *value { return c.in[0].min(c.in[2]).max(c.in[1]) }, nil, "ClipByValue")
	defineMath(func(c *call) *value {
		sum := c.in[0]
		for _, x := range c.in[1:] {
			sum = sum.add(x)
		}
		return sum
	}, nil, "AddN")
	defineMath(func(c *call) *value {
		c.require(c.in[0].isFinite())
		return c.in[0]
	}, nil, "CheckNumerics")
	define(func(c *call) *value { return c.in[1].where(c.in[0], c.in[2]) }, nil, "SelectV2")
	define(func(c *call) *value {
		return c.in[1].where(c.in[0].spread(c.dims(), span(0, c.in[0].rank())...), c.in[2])
	}, nil, "Select")
	define(cast, nil, "Cast")
	define(bitcast, nil, "Bitcast")
}

func unaries() map[string]func(x *value) *value {
	return map[string]func(x *value) *value{
		"Abs": (*value).abs, "ComplexAbs": (*value).abs, "Conj": (*value).conj, "Square": (*value).square,
		"Reciprocal": (*value).inverse, "Inv": (*value).inverse, "IsFinite": (*value).isFinite,
		"Real":  func(x *value) *value { return x.part("real") },
		"Imag":  func(x *value) *value { return x.part("imag") },
		"IsNan": func(x *value) *value { return x.ne(x) },
		"IsInf": func(x *value) *value { return x.abs().eq(math.Inf(1)) },
		"Sign":  func(x *value) *value { return x.unary("sign").where(x.ne(0), 0) },
		"Relu":  func(x *value) *value { return x.max(0) },
		"Relu6": func(x *value) *value { return x.max(0).min(6) },
		"Elu":   func(x *value) *value { return x.unary("exponential_minus_one").where(x.lt(0), x) },
		"Selu": func(x *value) *value {
			return x.unary("exponential_minus_one").mul(seluScale*seluAlpha).where(x.lt(0), x.mul(seluScale))
		},
		"Softplus": func(x *value) *value { return x.max(0).add(x.abs().neg().exp().unary("log_plus_one")) },
		"Softsign": func(x *value) *value { return x.div(x.abs().add(1)) },
		"Round": func(x *value) *value {
			if x.DType.IsInteger() {
				return x
			}
			return x.unary("round_nearest_even")
		},
	}
}

func binaries() map[string]combiner {
	return map[string]combiner{
		"SquaredDifference": func(x, y *value) *value { d := x.sub(y); return d.conj().mul(d) },
		"DivNoNan":          func(x, y *value) *value { return x.div(y).where(y.ne(0), 0) },
		"MulNoNan":          func(x, y *value) *value { return x.mul(y).where(y.ne(0), 0) },
		"Xlogy":             func(x, y *value) *value { return x.mul(y.log()).where(x.ne(0), 0) },
		"Xlog1py":           func(x, y *value) *value { return x.mul(y.unary("log_plus_one")).where(x.ne(0), 0) },
		"Xdivy":             func(x, y *value) *value { return x.div(y).where(x.ne(0), 0) },

		"ReluGrad":     func(dy, x *value) *value { return dy.where(x.gt(0), 0) },
		"Relu6Grad":    func(dy, x *value) *value { return dy.where(x.gt(0).and(x.lt(6)), 0) },
		"EluGrad":      func(dy, y *value) *value { return dy.mul(y.add(1)).where(y.lt(0), dy) },
		"SoftplusGrad": func(dy, x *value) *value { return dy.div(x.neg().exp().add(1)) },
		"SoftsignGrad": func(dy, x *value) *value { return dy.div(x.abs().add(1).square()) },
		"SeluGrad": func(dy, y *value) *value {
			return dy.mul(y.add(seluScale*seluAlpha)).where(y.lt(0), dy.mul(seluScale))
		},
		"SigmoidGrad":    func(y, dy *value) *value { return dy.mul(y.mul(y.fromOne())) },
		"TanhGrad":       func(y, dy *value) *value { return dy.mul(y.square().fromOne()) },
		"SqrtGrad":       func(y, dy *value) *value { return dy.mul(0.5).div(y.conj()) },
		"RsqrtGrad":      func(y, dy *value) *value { return dy.mul(-0.5).mul(y.square().mul(y).conj()) },
		"ReciprocalGrad": func(y, dy *value) *value { return dy.neg().mul(y.square().conj()) },
	}
}

func leaky(c *call, v, x *value) *value { return v.where(x.gt(0), v.mul(c.n.Float("alpha"))) }

func comparison(c *call, direction string) *value {
	if !c.out[0].Known() || len(c.dims()) < max(c.in[0].rank(), c.in[1].rank()) { // allowed not to broadcast
		return c.constant(dense.Scalar(direction == "NE"))
	}
	return c.in[0].compare(direction, c.in[1])
}

// divisor returns the second input, which among integers must hold no zero.
func divisor(c *call) *value {
	y := c.in[1]
	if y.DType.IsInteger() && (isUnknown(y) || slices.Contains(y.known.Ints(), 0)) {
		c.require(y.ne(0))
	} else if c.n.Op == "TruncateDiv" && !y.DType.IsInteger() {
		decline("only integers are lowered")
	}
	return y
}

// overshoots reports where a remainder and the divisor differ in sign, so that truncation rounded up.
func overshoots(r, y *value) *value { return r.ne(0).and(r.lt(0).ne(y.lt(0))) }

func floorDiv(c *call) *value {
	x, y := c.in[0], divisor(c)
	q := x.div(y)
	if !x.DType.IsInteger() {
		return q.as(c.n.OutTypes[0]).unary("floor")
	}
	return q.sub(1).where(overshoots(x.rem(y), y), q)
}

func floorMod(c *call) *value {
	y := divisor(c)
	r := c.in[0].rem(y)
	return r.add(y).where(overshoots(r, y), r)
}

func power(c *call) *value {
	x, y := c.in[0], c.in[1]
	if y.DType.IsInteger() {
		c.require(y.ge(0))
	}
	return x.binary("power", y)
}

func cast(c *call) *value {
	x, to := c.in[0], c.n.OutTypes[0]
	if c.n.Bool("Truncate") && x.DType.Size() > to.Size() && !x.DType.IsInteger() && !to.IsInteger() &&
		to != dense.Bool {
		decline("truncating casts are not lowered")
	}
	if !x.DType.IsInteger() && to.IsInteger() && to.Size() < 4 { // wraps as on the host, where XLA would saturate
		x = x.as(dense.Int32)
	}
	return x.as(to)
}

func bitcast(c *call) *value {
	x, to := c.in[0], c.result()
	if x.DType.IsComplex() || to.DType.IsComplex() || x.DType == dense.Bool || to.DType == dense.Bool {
		decline("XLA cannot reinterpret complex numbers or bools")
	}
	return x.bitcast(to)
}
