package ops

import (
	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

var (
	opAddV2             = eager.Op{Name: "AddV2"}
	opAdd               = eager.Op{Name: "Add"}
	opRealDiv           = eager.Op{Name: "RealDiv"}
	opDiv               = eager.Op{Name: "Div"}
	opClip              = eager.Op{Name: "ClipByValue"}
	opComplexAbs        = eager.Op{Name: "ComplexAbs"}
	opComplexAbs128     = eager.Op{Name: "ComplexAbs", Attrs: op.Attrs{"Tout": dense.Float64}}
	opSelectV2          = eager.Op{Name: "SelectV2"}
	opSub               = eager.Op{Name: "Sub"}
	opMul               = eager.Op{Name: "Mul"}
	opFloorDiv          = eager.Op{Name: "FloorDiv"}
	opFloorMod          = eager.Op{Name: "FloorMod"}
	opPow               = eager.Op{Name: "Pow"}
	opMaximum           = eager.Op{Name: "Maximum"}
	opMinimum           = eager.Op{Name: "Minimum"}
	opSquaredDifference = eager.Op{Name: "SquaredDifference"}
	opEqual             = eager.Op{Name: "Equal"}
	opNotEqual          = eager.Op{Name: "NotEqual"}
	opLess              = eager.Op{Name: "Less"}
	opLessEqual         = eager.Op{Name: "LessEqual"}
	opGreater           = eager.Op{Name: "Greater"}
	opGreaterEqual      = eager.Op{Name: "GreaterEqual"}
	opLogicalAnd        = eager.Op{Name: "LogicalAnd"}
	opLogicalOr         = eager.Op{Name: "LogicalOr"}
	opNeg               = eager.Op{Name: "Neg"}
	opAbs               = eager.Op{Name: "Abs"}
	opSign              = eager.Op{Name: "Sign"}
	opSquare            = eager.Op{Name: "Square"}
	opSqrt              = eager.Op{Name: "Sqrt"}
	opRsqrt             = eager.Op{Name: "Rsqrt"}
	opReciprocal        = eager.Op{Name: "Reciprocal"}
	opExp               = eager.Op{Name: "Exp"}
	opExpm1             = eager.Op{Name: "Expm1"}
	opLog               = eager.Op{Name: "Log"}
	opLog1p             = eager.Op{Name: "Log1p"}
	opSin               = eager.Op{Name: "Sin"}
	opCos               = eager.Op{Name: "Cos"}
	opTan               = eager.Op{Name: "Tan"}
	opTanh              = eager.Op{Name: "Tanh"}
	opErf               = eager.Op{Name: "Erf"}
	opFloor             = eager.Op{Name: "Floor"}
	opCeil              = eager.Op{Name: "Ceil"}
	opRound             = eager.Op{Name: "Round"}
	opIsNan             = eager.Op{Name: "IsNan"}
	opIsFinite          = eager.Op{Name: "IsFinite"}
	opLogicalNot        = eager.Op{Name: "LogicalNot"}
	opSigmoid           = eager.Op{Name: "Sigmoid"}
	opSoftplus          = eager.Op{Name: "Softplus"}
	opRelu              = eager.Op{Name: "Relu"}
	opRelu6             = eager.Op{Name: "Relu6"}
	opElu               = eager.Op{Name: "Elu"}
)

// Add returns a + b. It joins strings.
func Add[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor {
	if t, ok := any(a).(*runnel.Tensor); ok && t.DType() == runnel.String {
		return binary(s, &opAdd, a, b)
	}
	return binary(s, &opAddV2, a, b)
}

// Div returns a / b. Integers of 32 and 64 bits, such as counts and indices, are divided as in Go, towards zero.
// Narrower ones are mostly pixels or samples, which that would ruin, so they are refused: use [Cast] or [FloorDiv].
func Div[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor {
	if dtypeOf(a).IsFloat() && dtypeOf(b).IsFloat() {
		return binary(s, &opRealDiv, a, b)
	}
	operands := []operand{examine(a), examine(b)}
	dtype := commonType(operands)
	if !dtype.IsInteger() {
		return binary(s, &opRealDiv, a, b)
	}
	var err error
	if dtype.Size() < 4 {
		err = status.Invalidf("a quotient of %s would lose its fraction: Cast to a float first, or use FloorDiv", dtype)
	}
	for _, x := range operands {
		if x.kind == isNumber && x.dtype().IsFloat() {
			err = floatBesideInteger(x.number(), dtype)
		}
	}
	if err != nil {
		s = (*runnel.Scope)((*eager.Scope)(s).Failing(err))
	}
	return binary(s, &opDiv, a, b)
}

// Sub returns a - b.
func Sub[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor { return binary(s, &opSub, a, b) }

// Mul returns a * b.
func Mul[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor { return binary(s, &opMul, a, b) }

// FloorDiv returns a / b, rounded down.
func FloorDiv[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor {
	return binary(s, &opFloorDiv, a, b)
}

// Mod returns the remainder of [FloorDiv], which has the sign of b.
func Mod[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor { return binary(s, &opFloorMod, a, b) }

// Pow returns a to the power of b.
func Pow[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor { return binary(s, &opPow, a, b) }

// Maximum returns the larger of a and b.
func Maximum[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor {
	return binary(s, &opMaximum, a, b)
}

// Minimum returns the smaller of a and b.
func Minimum[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor {
	return binary(s, &opMinimum, a, b)
}

// SquaredDifference returns (a - b) * (a - b).
func SquaredDifference[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor {
	return binary(s, &opSquaredDifference, a, b)
}

// Equal returns a == b.
func Equal[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor { return binary(s, &opEqual, a, b) }

// NotEqual returns a != b.
func NotEqual[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor {
	return binary(s, &opNotEqual, a, b)
}

// Less returns a < b.
func Less[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor { return binary(s, &opLess, a, b) }

// LessEqual returns a <= b.
func LessEqual[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor {
	return binary(s, &opLessEqual, a, b)
}

// Greater returns a > b.
func Greater[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor {
	return binary(s, &opGreater, a, b)
}

// GreaterEqual returns a >= b.
func GreaterEqual[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor {
	return binary(s, &opGreaterEqual, a, b)
}

// And returns a && b.
func And[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor {
	return binary(s, &opLogicalAnd, a, b)
}

// Or returns a || b.
func Or[A, B Operand](s *runnel.Scope, a A, b B) *runnel.Tensor { return binary(s, &opLogicalOr, a, b) }

// Where returns a where the condition holds, and b elsewhere.
func Where[A, B Operand](s *runnel.Scope, condition *runnel.Tensor, a A, b B) *runnel.Tensor {
	if condition == nil {
		return invalid("the condition is nil")
	}
	return apply(s, &opSelectV2, condition, []operand{examine(a), examine(b)})
}

// Clip returns x, raised to low and lowered to high.
func Clip[A, B, C Operand](s *runnel.Scope, x A, low B, high C) *runnel.Tensor {
	if t, ok := any(&x).(**runnel.Tensor); ok && fusable(s, *t) {
		from, to := examine(low), examine(high)
		if a, b := from.quickly(dense.Float32), to.quickly(dense.Float32); a != nil && b != nil { // neither is NaN
			return issue(s, &opClip, *t, (*runnel.Tensor)(a), (*runnel.Tensor)(b))
		}
	}
	return Maximum(s, Minimum(s, x, high), low)
}

// Abs returns the magnitude of x, which is real even if x is complex.
func Abs[A Operand](s *runnel.Scope, x A) *runnel.Tensor {
	switch dtypeOf(x) {
	case dense.Complex64:
		return unary(s, &opComplexAbs, x)
	case dense.Complex128:
		return unary(s, &opComplexAbs128, x)
	}
	return unary(s, &opAbs, x)
}

// Neg returns -x.
func Neg[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opNeg, x) }

// Sign returns -1, 0 or 1, by the sign of x.
func Sign[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opSign, x) }

// Square returns x * x.
func Square[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opSquare, x) }

// Sqrt returns the square root of x.
func Sqrt[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opSqrt, x) }

// Rsqrt returns 1 / sqrt(x).
func Rsqrt[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opRsqrt, x) }

// Reciprocal returns 1 / x.
func Reciprocal[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opReciprocal, x) }

// Exp returns e to the power of x.
func Exp[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opExp, x) }

// Expm1 returns exp(x) - 1, accurately near zero.
func Expm1[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opExpm1, x) }

// Log returns the natural logarithm of x.
func Log[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opLog, x) }

// Log1p returns log(1 + x), accurately near zero.
func Log1p[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opLog1p, x) }

// Sin returns the sine of x.
func Sin[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opSin, x) }

// Cos returns the cosine of x.
func Cos[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opCos, x) }

// Tan returns the tangent of x.
func Tan[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opTan, x) }

// Tanh returns the hyperbolic tangent of x.
func Tanh[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opTanh, x) }

// Erf returns the error function of x.
func Erf[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opErf, x) }

// Floor returns x rounded down.
func Floor[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opFloor, x) }

// Ceil returns x rounded up.
func Ceil[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opCeil, x) }

// Round returns x rounded to the nearest integer, ties to even.
func Round[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opRound, x) }

// IsNaN returns whether x is not a number.
func IsNaN[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opIsNan, x) }

// IsFinite returns whether x is neither infinite nor NaN.
func IsFinite[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opIsFinite, x) }

// Not returns !x.
func Not[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opLogicalNot, x) }

// Sigmoid returns 1 / (1 + exp(-x)).
func Sigmoid[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opSigmoid, x) }

// Softplus returns log(1 + exp(x)).
func Softplus[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opSoftplus, x) }

// Relu returns max(x, 0).
func Relu[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opRelu, x) }

// Relu6 returns min(max(x, 0), 6).
func Relu6[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opRelu6, x) }

// Elu returns x where it is positive, and exp(x) - 1 elsewhere.
func Elu[A Operand](s *runnel.Scope, x A) *runnel.Tensor { return unary(s, &opElu, x) }
